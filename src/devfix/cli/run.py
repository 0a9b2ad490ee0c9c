"""`devfix run`: execute a program on emulated CUDA, and report or repair its device errors."""

import os
from typing import Annotated, Any

import typer
from typer import Argument, Option

from devfix.cli import console, options, tracing
from devfix.cli.formats import Format
from devfix.cli.help import Command
from devfix.cli.session import Inputs, fail
from devfix.config import SettingsError
from devfix.cuda.trace.plan import Plan
from devfix.display import counted
from devfix.engine import Workspace
from devfix.run import holding, jobs
from devfix.run.concluding import project_root
from devfix.run.launchers import launch_of
from devfix.run.launching import Launcher, Outcome
from devfix.run.repairing import repair_by_running
from devfix.run.runs import Runs
from devfix.sources import SourceError
from devfix.verify import interpreter


class _Command(Command):
    """As with `python`, all that follows the script or `-m MODULE` belongs to the program."""

    def parse_args(self, context: Any, args: list[str]) -> list[str]:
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
    script: Annotated[
        str, Argument(metavar="SCRIPT", help="A file, a module after -m, torchrun or accelerate.")
    ],
    arguments: Annotated[
        list[str] | None, Argument(metavar="ARG", help="The program's own.", show_default=False)
    ] = None,
    module: Annotated[bool, Option("-m", help="Run a module, as `python -m` does.")] = False,
    gpus: Annotated[
        int | None,
        Option(min=0, max=64, metavar="N", help="Emulated GPUs; by default 1, or 1 a rank."),
    ] = None,
    mps: Annotated[bool, Option("--mps", help="Emulate a Mac: MPS, and no CUDA.")] = False,
    strict: Annotated[
        bool, Option("--strict", help="Raise at the first error, as a GPU would.")
    ] = False,
    max_steps: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop after this many optimizer steps.")
    ] = None,
    fix: tracing.Fix = False,
    diff: tracing.Diff = False,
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
    output_file: tracing.OutputFile = None,
) -> None:
    """Run a program on an emulated GPU, and report its device errors.

    This executes the program; with --fix or --diff, more than once.

    With --fix, --diff or --max-steps, what it does to files is held back and then dropped.
    """
    if mps and gpus is not None:
        fail("--mps and --gpus cannot be used together")
    launch = launch_of(script, module, arguments or ())
    if launch:
        script, module = launch.module, True
    if gpus is None:
        gpus = launch.ranks if launch and launch.ranks and not mps else 1
    if not module and not os.path.exists(script):
        fail(f"{script}: no such file")
    if not module and script.endswith(".ipynb"):
        fail(f"{script}: `run` takes a script; for a notebook use `check` or `fix`")
    tracing.check_options(fix, diff, python, output_file)
    root = project_root(launch.script if launch else None if module else script)
    is_trial = fix or diff or max_steps is not None
    holds_writes = is_trial and not allow_writes and tracing.can_hold_writes()
    argv = [script, *(arguments or ())]
    plan = Plan(
        argv,
        module,
        gpus,
        strict,
        max_steps,
        root,
        holds_writes=holds_writes,
        compared=fix or diff,
        mps=mps,
        is_launcher=launch is not None,
    )
    launcher = Launcher(interpreter(python), plan, repeats=fix or diff, keeps_stdout=not diff)
    try:
        workspace = Workspace(Inputs(None, select, ignore, exclude).settings())
        runs = Runs(launcher, workspace)
        reports, outcome = runs.reports(), runs.first.outcome
        if fix or diff:
            reports, outcome = tracing.repaired(
                lambda: repair_by_running(runs, workspace, unsafe_fixes), runs, workspace, write=fix
            )
    except (SettingsError, SourceError) as error:
        fail(str(error))
    except KeyboardInterrupt:
        console.say(tracing.INTERRUPTED)
        raise typer.Exit(tracing.CTRL_C) from None
    problems = tracing.problems(workspace)
    tracing.show(reports, problems, output_format, output_file)
    lines = [*holding.describe(launcher.held), *tracing.notices(outcome)]
    if outcome.of("started"):
        lines += [
            *_how_it_went(outcome),
            *jobs.describe(outcome),
            tracing.conclusion(outcome, reports, gpus, fix, diff, mps),
        ]
    for line in lines:
        console.say(f"devfix: {line}")
    if outcome.interrupted:
        raise typer.Exit(outcome.status)
    if any(problem.fatal for problem in problems) or outcome.not_emulated:
        raise typer.Exit(2)
    if any(diff or not report.fixed for report in reports):
        raise typer.Exit(1)
    raise typer.Exit(outcome.status or 2 * bool(outcome.of("escaped")))


def _how_it_went(outcome: Outcome) -> list[str]:
    lines = []
    if reason := outcome.not_emulated:
        lines.append(f"the run ended early, through no fault of the program. {reason}")
    if stopped := outcome.of("stopped"):
        lines.append(f"stopped after {counted(stopped[0]['steps'], 'optimizer step')}")
    if caught := len(outcome.of("fault")) - len(outcome.faults):
        lines.append(f"the program caught {counted(caught, 'device error')} itself")
    return lines
