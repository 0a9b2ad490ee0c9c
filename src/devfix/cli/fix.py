"""`devfix diff`, `fix` and `verify`: the same passes, with three endings."""

import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from devfix.cli import console, formats, options
from devfix.cli.formats import Format
from devfix.cli.help import Command
from devfix.cli.options import Cuda
from devfix.cli.session import Inputs, Session, fail, session
from devfix.display import Paint, counted, patch, place, printable, text
from devfix.engine import Problem, Report
from devfix.engine.passes import UNSAFE, Policy, repair
from devfix.engine.policy import OUT_OF_SIGHT
from devfix.engine.result import Repair
from devfix.sources import Source, SourceError
from devfix.sources.files import read_bytes
from devfix.verify import Verifier, interpreter

_FOR_PEOPLE = (Format.full, Format.concise)


def register(app: typer.Typer) -> None:
    for name, purpose in (
        ("diff", "Print the patch that `fix` would apply. Writes nothing."),
        ("fix", "Rewrite device bugs in place, checking each rewrite first."),
    ):
        app.command(name, cls=Command, help=purpose)(rewrite)
    app.command(cls=Command)(verify)


def rewrite(
    context: typer.Context,
    paths: options.Paths = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    jobs: options.Jobs = None,
    output_format: options.OutputFormat = Format.full,
    stdin_filename: options.StdinFilename = None,
    possible: options.Possible = False,
    unsafe_fixes: options.UnsafeFixes = False,
    python: options.Python = None,
    cuda: options.CudaKind = Cuda.auto,
    no_verify: options.NoVerify = False,
    require_verified: options.RequireVerified = False,
) -> None:
    with session(Inputs(paths, select, ignore, exclude, jobs, stdin_filename, possible)) as current:
        result = _repair(current, unsafe_fixes, python, cuda, no_verify, require_verified)
        (_diff if context.info_name == "diff" else _fix)(current, result, output_format)


def _diff(current: Session, result: Repair, output_format: Format) -> None:
    reports = result.reports()
    if output_format in _FOR_PEOPLE:
        for problem in print_patch(result.changes.values(), current.data):
            current.workspace.complain(problem)
        _print(current, [r for r in reports if not r.fixed], output_format, aside=True)
    else:
        _print(current, reports, output_format)
    current.finish(_summary("Would fix", reports, current), clean=not reports)


def _fix(current: Session, result: Repair, output_format: Format) -> None:
    filtering = current.stdin is not None and output_format in _FOR_PEOPLE
    if current.stdin is None:
        result.write()
    else:
        result.deliver()
    if filtering:
        console.emit(current.edited_stdin(result.changes.values()))
    reports = result.reports()
    _print(current, reports, output_format, aside=filtering)
    clean = all(report.fixed for report in reports)
    current.finish(_summary("Fixed", reports, current), clean)


def verify(
    paths: options.Paths = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    jobs: options.Jobs = None,
    output_format: options.OutputFormat = Format.full,
    stdin_filename: options.StdinFilename = None,
    possible: options.Possible = False,
    unsafe_fixes: options.UnsafeFixes = False,
    python: options.Python = None,
    cuda: options.CudaKind = Cuda.auto,
    save: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the snippets in this folder.")
    ] = None,
) -> None:
    """Show each rewrite's snippets and their results. Changes none of your files."""
    with session(Inputs(paths, select, ignore, exclude, jobs, stdin_filename, possible)) as current:
        reports = _repair(current, unsafe_fixes, python, cuda, False, False).reports()
        if save is not None:
            try:
                _save(reports, save)
            except OSError as error:
                current.workspace.complain(Problem(str(save), f"cannot save: {error.strerror}"))
        if output_format is Format.full:
            paint = Paint(console.coloured())
            console.emit("".join(text.full(report, paint, snippets=True) for report in reports))
        else:
            _print(current, reports, output_format)
        clean = all(r.fixed and (not r.proof or r.proof.status == "verified") for r in reports)
        current.finish(_summary("Could fix", reports, current), clean)


def _repair(
    current: Session,
    unsafe: bool,
    python: str | None,
    cuda: Cuda,
    no_verify: bool,
    require_verified: bool,
) -> Repair:
    if no_verify and require_verified:
        fail("--no-verify and --require-verified cannot be used together")
    if python is not None and not shutil.which(interpreter(python)):
        fail(f"--python: {python} is not an interpreter, or an environment that has one")
    with nullcontext() if no_verify else Verifier(python, cuda.value) as verifier:
        result = repair(current.workspace, Policy(unsafe, verifier, require_verified))
    current.progress.close()
    return result


def _print(
    current: Session, reports: Sequence[Report], output_format: Format, aside: bool = False
) -> None:
    """With `aside`, standard output is taken, by a patch or by the fixed text."""
    colour = console.coloured(sys.stderr if aside else sys.stdout)
    output = formats.render(reports, output_format, colour, current.workspace.problems())
    if aside:
        sys.stderr.write(output)
    else:
        console.emit(output)


def print_patch(
    changes: Iterable[tuple[Source, Source]], data: Callable[[str], bytes] = read_bytes
) -> list[Problem]:
    problems = []
    for old, new in changes:
        try:
            if sys.stdout.isatty() or console.coloured():
                console.emit(patch.for_reader(old, new, Paint(console.coloured())))
            else:
                console.emit(patch.for_git(old, new, data(old.path)))
        except SourceError as error:
            problems.append(Problem(old.path, f"no patch: {error}"))
    return problems


def _save(reports: Sequence[Report], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shown = [(report, report.proof) for report in reports if report.proof and report.proof.before]
    for number, (report, proof) in enumerate(shown, 1):
        own = folder / f"{number:03}-{report.rule}"
        own.mkdir(exist_ok=True)
        result = [f"{place(*report.location[:4])} {report.message}", text.outcome(proof)]
        result += [f"before: {proof.before_result}", f"after: {proof.after_result}"]
        for name, content in (
            # Its bug is there on purpose, also if the folder lies in the project.
            ("before.py", f"{proof.before}\n# devfix: ignore-file\n"),
            ("after.py", f"{proof.after}\n# devfix: ignore-file\n"),
            ("result.txt", "".join(f"{printable(line)}\n" for line in result)),
        ):
            (own / name).write_text(content, encoding="utf-8", errors="backslashreplace")


def _summary(verb: str, reports: Sequence[Report], current: Session) -> list[str]:
    if not reports:
        return [current.nothing_found()]
    fixed = sum(report.fixed for report in reports)
    lines = [f"{verb} {fixed:,} of {counted(len(reports), 'finding')}."]
    if partly := sum(1 for report in reports if report.fix and report.fix.partial):
        lines[0] += f" {partly:,} more partly fixed."
    proofs = [report.proof for report in reports if report.proof]
    if verdicts := Counter(map(text.verdict, proofs)):
        lines[0] += f" Rewrites: {', '.join(f'{n} {name}' for name, n in verdicts.most_common())}."
    # A reason that stops every proof, such as a missing torch, says what to do about it.
    reasons = Counter(proof.reason for proof in proofs if proof.status == "unverified")
    lines += [f"{n} unverified: {printable(str(why))}" for why, n in reasons.most_common(3)]
    if unsafe := sum(
        1 for report in reports if report.fix and report.fix.withheld in (UNSAFE, OUT_OF_SIGHT)
    ):
        lines.append(f"--unsafe-fixes would try {unsafe} more.")
    return lines
