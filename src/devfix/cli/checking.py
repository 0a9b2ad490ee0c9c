"""What `devfix check` does, apart from parsing its options."""

from __future__ import annotations

from collections import Counter

from devfix.cli import console, formats
from devfix.cli.formats import Format
from devfix.cli.session import Inputs, Session, session
from devfix.data.code import Span
from devfix.data.grades import SEVERITIES
from devfix.display import counted, printable, relative
from devfix.engine import Problem, Report
from devfix.suppression import add_ignores


def check(
    inputs: Inputs, output_format: Format = Format.full, adding_ignores: bool = False
) -> None:
    with session(inputs) as current:
        workspace = current.workspace
        summary = [_add_ignores(current)] if adding_ignores else []
        reports = [workspace.report(finding) for finding in workspace.findings()]
        current.progress.close()
        if not (adding_ignores and current.stdin is not None):
            colour = console.coloured()
            console.emit(formats.render(reports, output_format, colour, workspace.problems()))
        summary += _summary(reports, current) + _pointer_to_port(current)
        current.finish(summary, clean=not reports)


def _add_ignores(current: Session) -> str:
    from devfix.sources.writing import WriteError, write

    workspace = current.workspace
    findings: dict[str, list[tuple[str, Span]]] = {}
    for finding in workspace.findings():
        if workspace.files.get(finding.span.path):
            findings.setdefault(finding.span.path, []).append((finding.rule, finding.span))
    changes, silenced = [], 0
    for path, own in findings.items():
        old = workspace.store.original(path)
        new = add_ignores(old, own)
        try:
            if current.stdin is None:
                write([(old, new)])
        except WriteError as error:
            workspace.complain(Problem(path, str(error)))
            continue
        workspace.open(new)
        changes.append((old, new))
        silenced += len(own)
    if current.stdin is not None:
        console.emit(current.edited_stdin(changes))
    return f"Silenced {counted(silenced, 'finding')} in {counted(len(changes), 'file')}."


def _pointer_to_port(current: Session) -> list[str]:
    """A program that is plainly for GPUs has no bug, but its reader may have no GPU."""
    programs = current.workspace.gpu_only_programs() if current.stdin is None else []
    if len(programs) == 1:
        name = printable(relative(programs[0]))
        return [f"{name} needs a GPU; `devfix port` makes it run on any machine."]
    many = f"{len(programs):,} programs need a GPU; `devfix port` makes them run on any machine."
    return [many] if programs else []


def _summary(reports: list[Report], current: Session) -> list[str]:
    if not reports:
        return [current.nothing_found()]
    severities = Counter(report.severity for report in reports)
    names = {"possible": "possible bug"}
    counts = [counted(severities[it], names.get(it, it)) for it in SEVERITIES if severities[it]]
    found = " and ".join(filter(None, (", ".join(counts[:-1]), counts[-1])))
    lines = [f"Found {found} in {counted(current.checked(), 'file')}."]
    safety = Counter(report.fix.safety for report in reports if report.fix)
    is_guessed = any(report.fix and report.severity == "possible" for report in reports)
    options = "--possible " * is_guessed + "--unsafe-fixes"
    if safety["safe"]:
        more = f", and {safety['unsafe']} more with {options}" if safety["unsafe"] else ""
        lines.append(f"`devfix fix` has a fix for {safety['safe']}{more}.")
    elif safety["unsafe"]:
        lines.append(f"`devfix fix {options}` has a fix for {safety['unsafe']}.")
    return lines
