"""Runs a command under the supervisor, and passes devfix's own signals on to it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

_SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))


@contextmanager
def supervised(
    command: list[str], folder: str, sweep: bool, **options: Any
) -> Iterator[tuple[subprocess.Popen[bytes], list[int]]]:
    """Gives the process, and the signals that devfix has got meanwhile. `options` are `Popen`'s.

    If devfix dies, the command is stopped and `folder` is removed. With `sweep`, nothing that
    the command starts outlives it.
    """
    if sys.platform == "win32":
        process = subprocess.Popen(command, **options)
        with process, _passing_on_signals(process.send_signal) as received:
            yield process, received
        return
    theirs, lifeline = os.pipe()
    with ExitStack() as stack:
        stack.callback(os.close, theirs)
        os.set_inheritable(theirs, True)
        supervisor = [sys.executable, "-I", "-S", _SUPERVISOR, str(theirs), folder]
        with open(lifeline, "wb", buffering=0) as orders:
            process = subprocess.Popen(
                [*supervisor, "sweep" if sweep else "leave", *command], **options
            )
            stack.enter_context(process)  # it is waited for after the lifeline has closed
            with _passing_on_signals(lambda number: orders.write(bytes([number]))) as received:
                yield process, received


@contextmanager
def _passing_on_signals(send: Callable[[int], object]) -> Iterator[list[int]]:
    """The program gets the signal; devfix stays to report."""
    received: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        received.append(number)
        if number != signal.SIGINT or not _in_foreground():
            send(number)

    numbers = (signal.SIGINT, signal.SIGTERM)
    previous = [signal.signal(number, pass_on) for number in numbers]
    try:
        yield received
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)


def _in_foreground() -> bool:
    """A terminal sends Ctrl-C to the program itself, which must not get it twice."""
    if sys.platform == "win32":
        return True
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
