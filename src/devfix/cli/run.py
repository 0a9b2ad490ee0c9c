"""`devfix run`: execute a program on emulated CUDA, and report or repair its device errors."""

import os
import shutil
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from devfix.cli import console, formats, options
from devfix.cli.fix import print_patch
from devfix.cli.options import Format
from devfix.cli.session import Inputs, fail
from devfix.config import SettingsError
from devfix.cuda import layer
from devfix.cuda.trace.plan import Plan
from devfix.display import counted
from devfix.engine import Problem, Report, Workspace
from devfix.run import holding
from devfix.run.concluding import project_root
from devfix.run.launching import Launcher, Outcome
from devfix.run.repairing import repair_by_running
from devfix.run.runs import Interrupted, Runs
from devfix.sources import SourceError
from devfix.verify import interpreter

_CTRL_C = 128 + signal.SIGINT


class _Command(typer.core.TyperCommand):
    """As with `python`, all that follows the script or `-m MODULE` belongs to the program."""

    def parse_args(self, context, args):  # type: ignore[no-untyped-def]
        takes_value = {
            name
            for parameter in self.params
            if not getattr(parameter, "is_flag", True)
            for name in parameter.opts
        }
        index = 0
        while index < len(args) and args[index].startswith("-") and args[index] != "--":
            if args[index] == "-m":
                args = [*args[: index + 1], "--", *args[index + 1 :]]
                break
            index += 2 if args[index] in takes_value else 1
        return super().parse_args(context, args)


def register(app: typer.Typer) -> None:
    app.command(cls=_Command, context_settings={"allow_interspersed_args": False})(run)


def run(
    script: Annotated[str, Argument(metavar="SCRIPT", help="A file, or with -m a module.")],
    arguments: Annotated[
        list[str] | None, Argument(metavar="ARG", help="The program's own.", show_default=False)
    ] = None,
    module: Annotated[bool, Option("-m", help="Run a module, as `python -m` does.")] = False,
    gpus: Annotated[int, Option(min=0, max=64, metavar="N", help="Emulated GPUs.")] = 1,
    strict: Annotated[
        bool, Option("--strict", help="Raise at the first error, as CUDA would.")
    ] = False,
    max_steps: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop after this many optimizer steps.")
    ] = None,
    fix: Annotated[bool, Option("--fix", help="Rewrite the bugs, and run again to check.")] = False,
    diff: Annotated[bool, Option("--diff", help="As --fix, but print the patch.")] = False,
    allow_writes: Annotated[
        bool,
        Option("--allow-writes", help="Let --fix, --diff and --max-steps runs change real files."),
    ] = False,
    unsafe_fixes: options.UnsafeFixes = False,
    python: options.Python = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    output_format: options.OutputFormat = Format.full,
    output_file: Annotated[
        Path | None, Option(metavar="PATH", help="Write the findings here, not to standard error.")
    ] = None,
) -> None:
    """Run a program on emulated CUDA, and report every device error in it.

    This executes the program; with --fix or --diff, more than once.

    With --fix, --diff or --max-steps, what it does to files is held back and then dropped.
    """
    if fix and diff:
        fail("--fix and --diff cannot be used together")
    if not module and not os.path.exists(script):
        fail(f"{script}: no such file")
    if not module and script.endswith(".ipynb"):
        fail(f"{script}: `run` takes a script; for a notebook use `check` or `fix`")
    if not shutil.which(interpreter(python)):
        fail(f"--python: {python} is not an interpreter, or an environment that has one")
    if output_file is not None:
        _write(output_file, "")  # fail now, not after a long run
    root = project_root(None if module else script)
    holds_writes = (fix or diff or max_steps is not None) and not allow_writes
    if holds_writes and not layer.SUPPORTED:
        console.say("devfix: on this system the program's writes cannot be held back")
        holds_writes = False
    argv = [script, *(arguments or ())]
    plan = Plan(
        argv, module, gpus, strict, max_steps, root, holds_writes=holds_writes, compared=fix or diff
    )
    launcher = Launcher(interpreter(python), plan, repeats=fix or diff, keeps_stdout=not diff)
    try:
        workspace = Workspace(Inputs(None, select, ignore, exclude).settings())
        runs = Runs(launcher, workspace)
        reports, outcome = runs.reports(), runs.first.outcome
        if fix or diff:
            reports, outcome = _repair(runs, workspace, unsafe_fixes, write=fix)
    except (SettingsError, SourceError) as error:
        fail(str(error))
    except KeyboardInterrupt:
        console.say("devfix: interrupted; each file is whole, with all of its fixes or none")
        raise typer.Exit(_CTRL_C) from None
    problems = workspace.problems()
    _show(reports, problems, output_format, output_file)
    verb = "fixed" if fix else "would fix" if diff else ""
    for line in (*holding.describe(launcher.held), *_summary(outcome, reports, gpus, verb)):
        console.say(f"devfix: {line}")
    if outcome.interrupted:
        raise typer.Exit(outcome.status)
    if any(problem.fatal for problem in problems) or outcome.not_emulated:
        raise typer.Exit(2)
    raise typer.Exit(1 if any(diff or not report.fixed for report in reports) else outcome.status)


def _repair(
    runs: Runs, workspace: Workspace, unsafe: bool, write: bool
) -> tuple[list[Report], Outcome]:
    try:
        repaired = repair_by_running(runs, workspace, unsafe)
    except (Interrupted, KeyboardInterrupt) as stop:
        console.say("devfix: interrupted, so no file was changed")
        status = stop.status if isinstance(stop, Interrupted) else _CTRL_C
        return runs.reports(), runs.first.outcome.cut_short(status)
    if write:
        repaired.result.write()
    else:
        for problem in print_patch(repaired.result.changes.values()):
            workspace.complain(problem)
    return repaired.reports(), repaired.last.outcome


def _show(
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


def _summary(outcome: Outcome, reports: list[Report], gpus: int, verb: str) -> list[str]:
    lines = list(dict.fromkeys(notice["message"] for notice in outcome.of("notice")))
    if not outcome.of("started"):
        return lines
    if reason := outcome.not_emulated:
        lines.append(f"the run ended early, through no fault of the program. {reason}")
    if stopped := outcome.of("stopped"):
        lines.append(f"stopped after {counted(stopped[0]['steps'], 'optimizer step')}")
    if caught := len(outcome.of("fault")) - len(outcome.faults):
        lines.append(f"the program caught {counted(caught, 'device error')} itself")
    machine = f"with {counted(gpus, 'emulated GPU')}" if gpus else "with no GPU"
    if not reports and outcome.faults:
        met = counted(len(outcome.faults), "device error")
        return [*lines, f"{met} {machine}, suppressed or not shown as a finding"]
    if not reports:
        early = " before the program stopped" if outcome.status or outcome.interrupted else ""
        return [*lines, f"no device errors {machine}{early}"]
    found = f"{counted(len(reports), 'finding')} {machine}"
    if verb:
        return [*lines, f"{verb} {sum(report.fixed for report in reports)} of {found}"]
    fixable = sum(report.fix is not None for report in reports)
    return [*lines, f"{found}; --fix would try {fixable}" if fixable else found]
