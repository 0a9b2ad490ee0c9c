"""Results go to standard output; problems, progress and summaries to standard error."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from devfix.display import Paint, place, printable

if TYPE_CHECKING:
    from rich.progress import Progress

    from devfix.engine import Problem


def coloured(stream: TextIO | None = None) -> bool:
    """Whether to colour that stream, or standard output: see no-color.org and force-color.org."""
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or _is_terminal(stream or sys.stdout)


def replace_closed_streams() -> None:
    """Whoever closed one, as with `>&-`, wants only the exit status."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: SIM115


def emit(result: str | bytes) -> None:
    if isinstance(result, str):
        result = result.encode(sys.stdout.encoding, "backslashreplace")
    try:
        sys.stdout.flush()
        sys.stdout.buffer.write(result)
        sys.stdout.buffer.flush()
    except OSError as failure:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(failure, BrokenPipeError):  # as with `| head`: the reader has enough
            error(f"cannot write the output: {failure.strerror}")
            raise SystemExit(2) from None


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def error(message: str) -> None:
    say(f"{Paint(coloured(sys.stderr))('error', 'error')}: {printable(message)}")


def show_problems(problems: Iterable[Problem]) -> None:
    for problem in problems:
        message = f"{place(problem.path, problem.cell, problem.line)}: {problem.message}"
        if problem.fatal:
            error(message)
        else:
            say(f"{Paint(coloured(sys.stderr))('note', 'faint')}: {printable(message)}")


class ProgressDisplay:
    """Silent for short work. Then a bar on a terminal, and now and again a line in a log."""

    def __init__(self) -> None:
        self._terminal = _is_terminal(sys.stderr)
        self._next = time.monotonic() + (0.5 if self._terminal else 15)
        self._bar: Progress | None = None
        self._stage = ""

    def __call__(self, stage: str, done: int, total: int) -> None:
        # Verification starts by importing torch, which takes seconds with no report.
        starts_torch = self._terminal and stage == "Verifying" and self._stage != stage
        if time.monotonic() < self._next and not starts_torch:
            return
        self._stage = stage
        self._next = time.monotonic() + (0.1 if self._terminal else 15)
        if not self._terminal:
            if done < total:
                say(f"{stage}: {done} of {total}")
            return
        self._bar = self._bar or _start_bar()
        task = self._bar.task_ids[0]
        self._bar.update(task, description=stage, completed=done, total=total, refresh=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


def _start_bar() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    # Refreshing by itself takes a thread, with which workers could not be forked.
    bar = Progress(
        "{task.description}",
        BarColumn(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("")
    bar.start()
    return bar


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"
