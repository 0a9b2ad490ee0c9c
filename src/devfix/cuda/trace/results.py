"""Makes a run repeatable, and reports its results: stepped parameters and printed text."""

from __future__ import annotations

import logging
import multiprocessing
import os
import random
import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from ..machine import device_at, machine
from ..patches.generators import GpuGenerator
from ..tags import storage_of
from .plan import Plan
from .seeding import seed_everything
from .tracer import Tracer

_MOST_LINES = 50_000
_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")
_LINE_END = re.compile(r"\r?\n")
# By device.
_draws: Counter[str] = Counter()


def install(tracer: Tracer) -> None:
    """For each process of the program."""
    note = cache(lambda event: tracer.plan.report(event))
    advance, enter, count = GpuGenerator.advance, torch.autocast.__enter__, torch.cuda.device_count

    def count_draw(generator: GpuGenerator, before: Tensor, after: Tensor) -> None:
        _draws[str(generator.device)] += not torch.equal(before, after)
        advance(generator, before, after)

    def enter_autocast(context: Any) -> Any:
        if context._enabled:
            note("autocast")
        return enter(context)  # type: ignore[no-untyped-call]

    def device_count() -> int:
        if sys._getframe(1).f_globals.get("__name__") not in ("torch.cuda", "torch.cuda.random"):
            note("counted")
        return count()

    ask = machine.ask_for_mps

    def ask_for_mps() -> None:
        if tracer.stacks.is_users(sys._getframe(2).f_code.co_filename):
            note("asked for mps")
        ask()

    machine.ask_for_mps = ask_for_mps  # type: ignore[method-assign]
    GpuGenerator.advance = count_draw  # type: ignore[assignment,method-assign]
    torch.autocast.__enter__ = enter_autocast  # type: ignore[method-assign]
    torch.cuda.device_count = device_count
    _follow_steps(tracer.plan)


@contextmanager
def of_main_process(tracer: Tracer) -> Iterator[None]:
    """The program's first, or one that a launcher has started."""
    seed_everything(str(machine.rank or ""))
    for name in _CLOCKS if tracer.plan.skews_clocks else ():
        setattr(time, name, _skewed(getattr(time, name), tracer))
    output = _Output(tracer)
    try:
        yield
    finally:
        output.add("\n")


def _skewed(clock: Callable[[], float], tracer: Tracer) -> Callable[[], float]:
    """Two runs may take the same time to the digits printed. This one is sure not to."""
    ahead, leaps = 0.0, random.Random(0)

    def read(*_: object) -> float:  # as a class's attribute it is given an instance
        nonlocal ahead
        if not tracer.stacks.is_users(sys._getframe(1).f_code.co_filename):
            return clock()
        ahead += leaps.uniform(1, 2)
        return clock() + ahead

    return read


class _Output:
    """Standard output, and the messages that the user's code logs."""

    def __init__(self, tracer: Tracer) -> None:
        self._plan, self._pid, self._rank = tracer.plan, os.getpid(), machine.rank or 0
        self._lines, self._unfinished, self._logging = 0, "", threading.local()
        write, handle = sys.stdout.write, logging.Logger.callHandlers

        def write_and_add(text: str) -> int:
            written: int = write(text)
            if not getattr(self._logging, "now", False):
                self.add(text)
            return written

        def handle_and_add(logger: logging.Logger, record: logging.LogRecord) -> None:
            # The message alone counts: its format may add the time, or a line's number.
            self._logging.now = True
            try:
                handle(logger, record)
            finally:
                self._logging.now = False
            if tracer.stacks.is_users(record.pathname):
                with suppress(Exception):  # logging reports a bad message, and does not raise
                    self.add(f"{record.getMessage()}\n")

        sys.stdout.write = write_and_add  # type: ignore[method-assign]
        logging.Logger.callHandlers = handle_and_add  # type: ignore[assignment,method-assign]

    def add(self, text: str) -> None:
        # What threads and workers print comes in no fixed order.
        is_main = threading.current_thread() is threading.main_thread() and os.getpid() == self._pid
        if not is_main or self._lines >= _MOST_LINES:
            return
        *lines, rest = _LINE_END.split(self._unfinished + text)
        # A progress bar overwrites its line as often as time allows.
        self._unfinished = rest[rest.rfind("\r", 0, -1) + 1 :]
        for line in filter(None, lines):
            self._lines += 1
            text = line.rpartition("\r")[2]
            self._plan.report("printed", text=text, draws=+_draws, rank=self._rank)


def _follow_steps(plan: Plan) -> None:
    steps = 0

    def report_step(optimizer: torch.optim.Optimizer, *args: Any) -> None:
        nonlocal steps
        steps += 1
        # The first 16 steps, then 8 in each doubling, and the last that is allowed.
        if steps % (1 << max(0, steps.bit_length() - 4)) and steps != plan.max_steps:
            return
        with torch._C.DisableTorchFunction(), torch.no_grad():
            stepped = [tensor for group in optimizer.param_groups for tensor in group["params"]]
            sums = [_sums(tensor) for tensor in stepped]
            devices = sorted({device_at(storage_of(tensor)._place).type for tensor in stepped})
        process = f"{multiprocessing.current_process().name} {machine.rank or 0}"
        plan.report(
            "stepped", process=process, step=steps, sums=sums, devices=devices, draws=+_draws
        )

    register_optimizer_step_post_hook(report_step)


def _sums(tensor: Tensor) -> list[float]:
    """Of the values, and of their sizes."""
    try:
        values = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        return [each.sum(dtype=torch.float64).item() for each in (values, values.abs())]
    except (RuntimeError, TypeError):  # it has no plain values: on `meta`, or quantized
        return [0.0, 0.0]
