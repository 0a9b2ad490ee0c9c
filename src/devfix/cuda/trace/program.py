"""Starts the user's program as `python` would, and reports how it ends."""

from __future__ import annotations

import builtins
import logging
import os
import pkgutil
import runpy
import shlex
import signal
import sys
import warnings
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import TYPE_CHECKING

from .. import NotEmulated, emulate, untested_torch
from ..paths import PACKAGE
from . import drafts
from .plan import Plan

if TYPE_CHECKING:
    from .tracer import Tracer

_OF_A_CHILD = ("ChildFailedError", "CalledProcessError")


def main(plan_file: str, *program: str) -> None:
    """With `program`, this process is one that the plan's program has started."""
    plan = Plan.read(plan_file)
    if program:
        is_module = program[0] == "-m"
        plan = replace(plan, argv=list(program[is_module:]), module=is_module, is_launcher=False)
    backend = "MPS" if plan.mps else "CUDA"
    try:
        if plan.holds_writes:
            from ..layer.entering import enter

            enter(os.path.dirname(plan_file), plan.argv)  # before torch takes any file function
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "emulated CUDA is tested")
            emulate(plan.gpus, plan.mps)
    except (ImportError, NotEmulated) as error:
        plan.report("notice", message=f"{sys.executable} cannot emulate {backend}: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    if caveat := untested_torch():
        plan.report("notice", message=caveat.replace("CUDA", backend))
    from ..machine import machine
    from ..mps import fallback
    from . import results

    if program:
        machine.heed_inherited_mask()
    if plan.hides_failure:
        logging.getLogger("torch.distributed.elastic.multiprocessing.api").disabled = True
    tracer = follow(plan_file)
    plan.report("started")
    try:
        with results.of_main_process(tracer) if plan.compared else nullcontext():
            if plan.mps:
                fallback.read_at_next_import()
            _execute(plan)
    except SystemExit as stop:
        if stop.code and stop.__context__ is not None:
            tracer.crashed(stop.__context__)
        raise
    except BaseException as error:
        tracer.crashed(error)
        # A launcher's own traceback adds nothing to that of the rank which failed.
        is_relayed = plan.is_launcher and type(error).__name__ in _OF_A_CHILD
        if not (plan.hides_failure or is_relayed):
            sys.excepthook(type(error), error, _trim(error, set()))
        sys.exit(128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1)


def join_late(plan_file: str) -> None:
    """For a process that the program has started, once that has imported torch."""
    plan = Plan.read(plan_file)
    try:
        emulate(plan.gpus, plan.mps)
    except (ImportError, NotEmulated):
        plan.report("escaped", command=shlex.join(sys.orig_argv))
        return
    from ..machine import machine

    machine.heed_inherited_mask()
    follow(plan_file)


def follow(plan_file: str, spawned_as: str | None = None) -> Tracer:
    """Trace this process, and any that it starts."""
    from .. import install
    from ..machine import machine
    from . import children, hooks, ranks, results, seeding
    from .tracer import Tracer

    plan = Plan.read(plan_file)
    install.calls_in_children.append(
        partial(install.CallInChild, "trace.program", "follow", plan_file)
    )
    machine.observer = tracer = Tracer(plan)
    if plan.compared:
        results.install(tracer)  # first, so that it sees the step that `max_steps` ends with
    if plan.compared and spawned_as:
        seeding.seed_everything(spawned_as)
    hooks.install(tracer)
    children.install(plan, plan_file)
    ranks.install(tracer)
    drafts.serve(plan.drafts)
    drafts.watch(plan)
    return tracer


def _execute(plan: Plan) -> None:
    target = plan.argv[0]
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    sys.argv[:] = plan.argv
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]
    if plan.module:
        sys.path.insert(0, os.getcwd())
        run_module(target)
    elif pkgutil.get_importer(target) is not None:  # a folder or an archive
        sys.path.insert(0, os.path.abspath(target))
        run_module("__main__", alter_argv=False)
    else:
        path = os.path.abspath(target)
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
        vars(main).update(
            __file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path)
        )
        with open(plan.drafts.get(path, path), "rb") as file:
            code = compile(file.read(), path, "exec", dont_inherit=True)
        exec(code, vars(main))


def _trim(error: BaseException | None, seen: set[int]) -> TracebackType | None:
    """Take emulation's own frames out of an exception and its causes."""
    if error is None or id(error) in seen:
        return None
    seen.add(id(error))
    kept = []
    step = error.__traceback__
    while step is not None:
        if not step.tb_frame.f_code.co_filename.startswith(PACKAGE):
            kept.append(step)
        step = step.tb_next
    for step, following in zip(kept, [*kept[1:], None], strict=False):
        step.tb_next = following
    error.__traceback__ = kept[0] if kept else None
    _trim(error.__cause__, seen)
    _trim(error.__context__, seen)
    return error.__traceback__
