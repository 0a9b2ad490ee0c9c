"""What `run` and `test` share: their options, and how they repair and report what a run showed."""

import shutil
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

from devfix.cli import console, formats
from devfix.cli.fix import print_patch
from devfix.cli.formats import Format
from devfix.cli.session import fail
from devfix.cuda import layer
from devfix.display import counted
from devfix.engine import Problem, Report, Workspace
from devfix.run.launching import Outcome
from devfix.run.repairing import Repaired
from devfix.run.runs import Interrupted, Runs
from devfix.verify import interpreter, why_no_python

CTRL_C = 128 + signal.SIGINT
INTERRUPTED = "devfix: interrupted; each file is whole, with all of its fixes or none"

Fix = Annotated[bool, Option("--fix", help="Rewrite the bugs, and run again to check.")]
Diff = Annotated[bool, Option("--diff", help="As --fix, but print the patch.")]
OutputFile = Annotated[
    Path | None, Option(metavar="PATH", help="Write the findings here, not to standard error.")
]


def check_options(fix: bool, diff: bool, python: str | None, output_file: Path | None) -> None:
    """Fail now, and not after a long run."""
    if fix and diff:
        fail("--fix and --diff cannot be used together")
    if not shutil.which(interpreter(python)):
        fail(f"--python: {python} is not an interpreter, or an environment that has one")
    if reason := why_no_python(interpreter(python)):
        fail(reason)
    if output_file is not None:
        _write(output_file, "")


def can_hold_writes() -> bool:
    if not layer.SUPPORTED:
        console.say("devfix: on this system the program's writes cannot be held back")
    return layer.SUPPORTED


def repaired(
    repair: Callable[[], Repaired], runs: Runs, workspace: Workspace, write: bool
) -> tuple[list[Report], Outcome]:
    """The findings with what became of them, and the last run."""
    try:
        done = repair()
    except (Interrupted, KeyboardInterrupt) as stop:
        console.say("devfix: interrupted, so no file was changed")
        status = stop.status if isinstance(stop, Interrupted) else CTRL_C
        return runs.reports(), runs.first.outcome.cut_short(status)
    if write:
        done.result.write()
    else:
        for problem in print_patch(done.result.changes.values()):
            workspace.complain(problem)
    return done.reports(), done.last.outcome


def problems(workspace: Workspace) -> list[Problem]:
    """How far the code could be read has no bearing on what a run shows."""
    limits = workspace.limits()
    return [problem for problem in workspace.problems() if problem not in limits]


def show(
    reports: list[Report], problems: list[Problem], output_format: Format, file: Path | None
) -> None:
    """Standard output is the program's."""
    if file is None:
        sys.stderr.write(
            formats.render(reports, output_format, console.coloured(sys.stderr), problems)
        )
    else:
        _write(file, formats.render(reports, output_format, False, problems))
    console.show_problems(problems)


def _write(file: Path, text: str) -> None:
    try:
        file.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        fail(f"{file}: cannot write: {error.strerror}")


def notices(outcome: Outcome) -> list[str]:
    return list(dict.fromkeys(notice["message"] for notice in outcome.of("notice")))


def conclusion(
    outcome: Outcome, reports: list[Report], gpus: int, fix: bool, diff: bool, mps: bool = False
) -> str:
    machine = f"with {counted(gpus, 'emulated GPU')}" if gpus else "with no GPU"
    machine = "on emulated MPS" if mps else machine
    if not reports and outcome.faults:
        met = counted(len(outcome.faults), "device error")
        return f"{met} {machine}, suppressed or not shown as a finding"
    if not reports and outcome.of("escaped"):
        return f"nothing was found {machine}, but a part of the program was not seen"
    if not reports:
        early = " before the program stopped" if outcome.status or outcome.interrupted else ""
        return f"no device errors {machine}{early}"
    found = f"{counted(len(reports), 'finding')} {machine}"
    if fix or diff:
        fixed = sum(report.fixed for report in reports)
        return f"{'fixed' if fix else 'would fix'} {fixed} of {found}"
    fixable = sum(report.fix is not None for report in reports)
    return f"{found}; --fix would try {fixable}" if fixable else found
