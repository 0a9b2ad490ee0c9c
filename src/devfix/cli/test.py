"""`devfix test`: run a project's CPU tests on an emulated GPU, and report or repair what fails."""

import os
from typing import Annotated, Any

import typer
from typer import Argument, Option

from devfix.cli import console, options, tracing
from devfix.cli.formats import Format
from devfix.cli.help import Command
from devfix.cli.session import Inputs, fail
from devfix.config import SettingsError
from devfix.cuda.suite.plan import SuitePlan
from devfix.engine import Workspace
from devfix.run import holding
from devfix.run.repairing import Repaired, repair_by_running
from devfix.run.runs import Runs
from devfix.sources import SourceError
from devfix.suite import summary
from devfix.suite.affected import affected, with_its_test
from devfix.suite.judging import SuiteJudge
from devfix.suite.launching import SuiteLauncher
from devfix.suite.results import why_nothing_is_known
from devfix.verify import interpreter


class _Command(Command):
    """The first argument that is no option of devfix's, and all after it, belong to pytest."""

    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        is_flag = {
            name: getattr(parameter, "is_flag", False)
            for parameter in self.get_params(context)
            for name in parameter.opts
            if name.startswith("-")
        }
        index = 0
        while index < len(args) and args[index].partition("=")[0] in is_flag:
            index += 1 if is_flag.get(args[index], True) else 2
        if index < len(args) and args[index] != "--":
            args = [*args[:index], "--", *args[index:]]
        return super().parse_args(context, args)


def register(app: typer.Typer) -> None:
    app.command(cls=_Command)(test)


def test(
    arguments: Annotated[
        list[str] | None,
        Argument(metavar="PYTEST_ARG", help="pytest's own, after devfix's.", show_default=False),
    ] = None,
    gpus: Annotated[
        int, Option(min=1, max=64, metavar="N", help="Emulated GPUs; the tests get the last.")
    ] = 1,
    fix: tracing.Fix = False,
    diff: tracing.Diff = False,
    time_limit: Annotated[
        int, Option(min=0, metavar="SECONDS", help="Stop a test after this long; 0 for never.")
    ] = 60,
    unsafe_fixes: options.UnsafeFixes = False,
    python: options.Python = None,
    output_format: options.OutputFormat = Format.full,
    output_file: tracing.OutputFile = None,
) -> None:
    """Run CPU tests on an emulated GPU, and report the library's errors.

    This executes the tests, with their tensors and modules put on the GPU. They need no change.

    With --fix or --diff they run more than once, and what they do to files is held back.
    """
    tracing.check_options(fix, diff, python, output_file)
    repairs = fix or diff
    plan = SuitePlan(
        arguments or [],
        module=True,
        gpus=gpus,
        strict=False,
        max_steps=None,
        root=os.getcwd(),
        holds_writes=repairs and tracing.can_hold_writes(),
        compared=repairs,
        time_limit=time_limit,
    )
    launcher = SuiteLauncher(interpreter(python), plan, repeats=False, keeps_stdout=not diff)

    def repair() -> Repaired:
        launcher.narrow(affected(runs, workspace))
        return repair_by_running(runs, workspace, unsafe_fixes, SuiteJudge)

    try:
        workspace = Workspace(Inputs(None).settings())
        runs = Runs(launcher, workspace, at_any_risk=unsafe_fixes)
        first = last = runs.first.outcome
        reports, obstacle = runs.reports(), why_nothing_is_known(first)
        if repairs and not obstacle:
            reports, last = tracing.repaired(repair, runs, workspace, write=fix)
    except (SettingsError, SourceError) as error:
        fail(str(error))
    except KeyboardInterrupt:
        console.say(tracing.INTERRUPTED)
        raise typer.Exit(tracing.CTRL_C) from None
    reports, problems = [with_its_test(it, runs) for it in reports], tracing.problems(workspace)
    if reports or not obstacle:
        tracing.show(reports, problems, output_format, output_file)
    lines = [*holding.describe(launcher.held), *tracing.notices(first)]
    lines += summary.describe(first, workspace, time_limit)
    lines += (
        [tracing.conclusion(first, reports, gpus, fix, diff)] if reports or not obstacle else []
    )
    for line in lines:
        console.say(f"devfix: {line}")
    if last.interrupted:
        raise typer.Exit(last.status)
    if obstacle:
        fail(obstacle)
    if any(problem.fatal for problem in problems):
        raise typer.Exit(2)
    raise typer.Exit(int(any(diff or not report.fixed for report in reports)))
