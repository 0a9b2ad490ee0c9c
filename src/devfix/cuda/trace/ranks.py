"""This process as a rank of a job: which one it is, and how it ends."""

from __future__ import annotations

import functools
import multiprocessing.process
from typing import Any

import torch.distributed as dist

from ..machine import machine
from ..ranks import collectives, groups
from .stalls import Watch
from .tracer import Tracer


def install(tracer: Tracer) -> None:
    _report_crashes(tracer)
    if not dist.is_available():
        return
    c10d: Any = dist.distributed_c10d
    start = c10d._new_process_group_helper
    watch = Watch(tracer)
    collectives.listeners.append(watch.enter)

    def note_unchosen() -> None:
        if call := tracer.group_started_at:
            tracer.plan.report("unchosen", at=call.line())

    groups.unchosen_listeners.append(note_unchosen)

    @functools.wraps(start)
    def note_start(size: int, rank: int, ranks: Any, *args: Any, **kwargs: Any) -> Any:
        if not ranks:  # the default group
            tracer.group_started_at = tracer.stacks.here(fresh=True)
            tracer.plan.report("joined", rank=rank, size=size)
            watch.start(rank, size)
        return start(size, rank, ranks, *args, **kwargs)

    c10d._new_process_group_helper = note_start


def _report_crashes(tracer: Tracer) -> None:
    """Of a rank that `multiprocessing` has started, whose parent gets at most a text."""
    base = multiprocessing.process.BaseProcess
    run = base.run

    @functools.wraps(run)
    def run_and_report(process: Any) -> None:
        if getattr(process._target, "__module__", "") == "torch.multiprocessing.spawn":
            machine.spawned_as = process._args[1]
        try:
            run(process)
        except BaseException as error:
            cause = error.__context__ if isinstance(error, SystemExit) and error.code else error
            if isinstance(cause, Exception) and machine.rank is not None:
                tracer.crashed(cause)
            raise

    base.run = run_and_report  # type: ignore[assignment,method-assign]
