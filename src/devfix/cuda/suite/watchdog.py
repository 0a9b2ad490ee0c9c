"""Stops a test that hangs. One that will not stop ends the interpreter, and devfix starts anew."""

from __future__ import annotations

import faulthandler
import os
import signal
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import pytest

from .plan import SuitePlan

# A test may swallow the exception, so it is raised again at this interval.
_AGAIN_SECONDS = 2
_GRACE_SECONDS = 10
# The first file of tests imports the whole library.
_FOR_IMPORTS = 5


class Watchdog:
    def __init__(self, plan: SuitePlan) -> None:
        self._plan, self._process = plan, os.getpid()
        self._nowhere = os.open(os.devnull, os.O_WRONLY)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        with self._watching(item.nodeid, self._plan.time_limit):
            yield

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        limit = self._plan.time_limit * _FOR_IMPORTS
        with self._watching(collector.nodeid, limit if isinstance(collector, pytest.File) else 0):
            yield

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        """Python would wait for ever for a thread that a stopped test has left behind."""
        others = (it for it in threading.enumerate() if it is not threading.current_thread())
        if not all(it.daemon for it in others):
            self._end_after(_GRACE_SECONDS)

    def _end_after(self, seconds: float) -> None:
        faulthandler.dump_traceback_later(seconds, exit=True, file=self._nowhere)

    @contextmanager
    def _watching(self, test: str, seconds: float) -> Iterator[None]:
        def stop(number: int, frame: FrameType | None) -> None:
            self._plan.report("hung", test=test)
            pytest.fail(f"devfix stopped it after {seconds:g} s")

        if not seconds or os.getpid() != self._process:
            yield
            return
        in_main_thread = threading.current_thread() is threading.main_thread()
        can_signal = in_main_thread and hasattr(signal, "setitimer")
        self._end_after(seconds + min(seconds, _GRACE_SECONDS))
        if can_signal:
            previous = signal.signal(signal.SIGALRM, stop)
            signal.setitimer(signal.ITIMER_REAL, seconds, _AGAIN_SECONDS)
        try:
            yield
        finally:
            if can_signal:
                signal.setitimer(signal.ITIMER_REAL, 0)
                signal.signal(signal.SIGALRM, previous)
            faulthandler.cancel_dump_traceback_later()
