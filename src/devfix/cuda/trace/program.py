"""Starts the user's program as `python` would, and reports how it ends."""

from __future__ import annotations

import builtins
import json
import os
import pkgutil
import runpy
import signal
import sys
import warnings
from contextlib import nullcontext
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import TYPE_CHECKING

from .. import NotEmulated, emulate, untested_torch
from . import drafts
from .plan import Plan

if TYPE_CHECKING:
    from .tracer import Tracer

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep


def main(plan_file: str) -> None:
    plan = _read(plan_file)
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
    from ..mps import fallback
    from . import results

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
        if not plan.aside:
            sys.excepthook(type(error), error, _trim(error, set()))
        sys.exit(128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1)


def follow(plan_file: str) -> Tracer:
    """Trace this process, and any that it spawns."""
    from .. import install
    from ..machine import machine
    from . import hooks, results
    from .tracer import Tracer

    plan = _read(plan_file)
    install.inherited.append(install.Inheritance("trace.program", "follow", plan_file))
    machine.observer = tracer = Tracer(plan)
    if plan.compared:
        results.install(tracer)  # first, so that it sees the step that `max_steps` ends with
    hooks.install(tracer)
    drafts.serve(plan.drafts)
    drafts.watch(plan)
    return tracer


def _read(plan_file: str) -> Plan:
    with open(plan_file, encoding="utf-8") as file:
        return Plan(**json.load(file))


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
        if not step.tb_frame.f_code.co_filename.startswith(_OURS):
            kept.append(step)
        step = step.tb_next
    for step, following in zip(kept, [*kept[1:], None], strict=False):
        step.tb_next = following
    error.__traceback__ = kept[0] if kept else None
    _trim(error.__cause__, seen)
    _trim(error.__context__, seen)
    return error.__traceback__
