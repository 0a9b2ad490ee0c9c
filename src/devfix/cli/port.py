"""`devfix port`: make a GPU-only or a CPU-only program run on any machine."""

import os
import shlex
import sys
from typing import Annotated, NoReturn

import typer
from typer import Argument, Option

from devfix.analysis.index.project import Project
from devfix.analysis.index.users import closure
from devfix.cli import console, options, tracing
from devfix.cli.fix import print_patch
from devfix.cli.help import Command
from devfix.cli.session import Inputs, fail, session
from devfix.cuda.trace.plan import Plan
from devfix.engine import Problem, Workspace
from devfix.port import summary
from devfix.port.draft import Draft
from devfix.port.porting import port as port_files
from devfix.port.result import ProgramFails, Result
from devfix.port.trials import Trials
from devfix.run import holding
from devfix.run.concluding import project_root
from devfix.run.launching import Launcher
from devfix.run.runs import Interrupted
from devfix.sources import SourceError
from devfix.sources.discovery import is_installed
from devfix.sources.writing import WriteError, write
from devfix.verify import interpreter

_STEPS = 3


def register(app: typer.Typer) -> None:
    app.command(cls=Command)(port)


def port(
    paths: Annotated[
        list[str] | None,
        Argument(
            metavar="PATH",
            help="Files or folders. The default is the working folder.",
            show_default=False,
        ),
    ] = None,
    diff: Annotated[bool, Option("--diff", help="Print the patch, and write nothing.")] = False,
    run: Annotated[
        str | None,
        Option(metavar="'SCRIPT ARG...'", help="Run this to repair the port, and to prove it."),
    ] = None,
    max_steps: Annotated[
        int | None, Option(min=1, metavar="N", help="Optimizer steps in each run; 3 by default.")
    ] = None,
    unsafe_fixes: Annotated[
        bool, Option("--unsafe-fixes", help="Also narrow float64 on MPS, and take other risks.")
    ] = False,
    python: options.Python = None,
    exclude: options.Exclude = None,
) -> None:
    """Make a GPU-only or CPU-only program run on CUDA, MPS or the CPU.

    Only --run executes your code: several times, with what it does to files held back.
    """
    if max_steps is not None and run is None:
        fail("--max-steps needs --run")
    if "-" in (paths or ()):
        fail("`port` changes files that belong together, so it cannot read standard input")
    if run is not None:
        tracing.check_options(False, diff, python, None)
    plan, script = _plan(run, max_steps or _STEPS) if run is not None else (None, None)
    launcher = plan and Launcher(interpreter(python), plan, repeats=True, keeps_stdout=False)
    with session(Inputs(paths, exclude=exclude)) as current:
        workspace = current.workspace
        if script is not None:
            _include(workspace, script, is_named=bool(paths))
        workspace.examine(list(workspace.files))
        current.progress.close()
        _stop_at_unreadable(workspace)
        draft = Draft(workspace)
        trials = Trials(launcher, draft, script) if launcher and script else None
        try:
            result = port_files(draft, unsafe_fixes, trials, only_the_run=bool(run) and not paths)
        except ProgramFails as failure:
            _fails_as_it_is(draft, failure)
        except Interrupted as stop:
            console.say("devfix: interrupted, so no file was changed")
            raise typer.Exit(stop.status) from None
        except SourceError as error:
            fail(str(error))
        current.progress.close()
        for line in holding.describe(launcher.held) if launcher else ():
            console.say(f"devfix: {line}")
        _finish(draft, result, diff, script)


def _plan(command: str, steps: int) -> tuple[Plan, str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        fail(f"--run: {str(error).lower()}")
    if words and os.path.basename(words[0]).rstrip("0123456789.") == "python":
        words = words[1:]
    is_module = words[:1] == ["-m"]
    argv = words[is_module:]
    if not argv:
        fail("--run needs a script, as in --run 'train.py --epochs 1'")
    script = _file_of(argv[0]) if is_module else argv[0]
    if not os.path.isfile(script):
        fail(f"{script}: no such file")
    if script.endswith(".ipynb"):
        fail(f"{script}: --run takes a script; a notebook is ported without it")
    root, holds = project_root(script), tracing.can_hold_writes()
    plan = Plan(argv, is_module, 1, False, steps, root, holds_writes=holds, compared=True)
    return plan, os.path.abspath(script)


def _file_of(module: str) -> str:
    path = module.replace(".", os.sep)
    return os.path.join(path, "__main__.py") if os.path.isdir(path) else f"{path}.py"


def _include(workspace: Workspace, script: str, is_named: bool) -> None:
    """The script is read even if it is not among the paths, and changed if none was given.

    So are the files of its project that it imports, which may be above the working folder.
    """
    if is_named:
        workspace.files.setdefault(script, False)
    else:
        workspace.add([script])
        files = (it.code.path for it in closure(Project(workspace.store.load), script))
        inside = os.path.join(project_root(script), "")
        workspace.add([it for it in files if it.startswith(inside) and not is_installed(it)])
    if script not in workspace.files:
        fail(f"{script}: the settings exclude it")


def _stop_at_unreadable(workspace: Workspace) -> None:
    """A path that was mistyped must not look like a project with nothing to port."""
    missing = [it for it in workspace.problems() if not os.path.exists(it.path)]
    if missing:
        console.show_problems(missing)
        raise typer.Exit(2)


def _fails_as_it_is(draft: Draft, failure: ProgramFails) -> NoReturn:
    for line in summary.listing(draft, [*failure.listed, failure.obstacle], written=False):
        console.say(line)
    console.error("the program fails as it is, so no file was changed")
    raise typer.Exit(1 if failure.is_unportable else 2)


def _finish(draft: Draft, result: Result, diff: bool, script: str | None) -> NoReturn:
    workspace = draft.workspace
    problems = [it for it in workspace.problems() if it.fatal or it.cell]
    if diff:
        problems += print_patch(draft.changes())
    else:
        try:
            write(draft.changes())
        except WriteError as error:
            console.show_problems([Problem(error.path, str(error))])
            fail("no file was changed, since a port is written whole or not at all")
    lines = summary.listing(draft, result.obstacles, written=not diff)
    lines += summary.table(result.proof) if result.proof else []
    text = "".join(f"{line}\n" for line in lines)
    if diff:
        sys.stderr.write(text)
    else:
        console.emit(text)
    console.show_problems(problems)
    console.say("\n".join(summary.outcome(draft, result, not diff, script)))
    raise typer.Exit(2 if any(it.fatal for it in problems) else 1 if result.obstacles else 0)
