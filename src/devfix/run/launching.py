"""Runs the user's program under their interpreter, and collects its events."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from devfix.cuda import trace
from devfix.cuda.trace.plan import Plan
from devfix.run.stdin import Replay

Json = dict[str, Any]

_START = str(Path(trace.__file__).with_name("start.py"))


@dataclass(frozen=True)
class Outcome:
    status: int
    events: list[Json]

    def of(self, kind: str) -> list[Json]:
        return [event for event in self.events if event["event"] == kind]

    @property
    def crash(self) -> Json | None:
        return next(iter(self.of("crash")), None)

    @property
    def faults(self) -> list[Json]:
        """The device errors, but for those that the program caught on purpose."""
        escaped = self.crash["faults"] if self.crash else ()
        return [f for f in self.of("fault") if not f["expected"] or f["id"] in escaped]

    @property
    def not_emulated(self) -> str | None:
        """What ended the run, if emulation lacks it."""
        return self.crash["not_emulated"] if self.crash else None

    @property
    def interrupted(self) -> bool:
        return self.status == 128 + signal.SIGINT or bool(self.of("interrupted"))


class Launcher:
    def __init__(self, python: str, plan: Plan, repeats: bool, keeps_stdout: bool) -> None:
        """With `repeats`, each run gets the same input. Only the first may write to stdout."""
        self.plan = plan
        self._runs = 0
        self._python = python
        self._stdin = Replay() if repeats and Replay.is_needed() else None
        self._keeps_stdout = keeps_stdout

    def run(self, drafts: Mapping[str, bytes], watched: dict[str, list[int]]) -> Outcome:
        """Run the program once, with `drafts` in place of the files at their paths."""
        with tempfile.TemporaryDirectory(prefix="devfix-run-") as name:
            folder = Path(name)
            events, plan_file = folder / "events", folder / "plan"
            events.touch()
            served = {path: str(folder / f"draft{n}") for n, path in enumerate(drafts)}
            for path, data in drafts.items():
                Path(served[path]).write_bytes(data)
            plan = replace(self.plan, events=str(events), drafts=served, watched=watched)
            plan_file.write_text(json.dumps(asdict(plan)), encoding="utf-8")
            status, signalled = self._wait_for([self._python, _START, str(plan_file)])
            # A kill may have cut the last line short.
            lines = events.read_text(encoding="utf-8").split("\n")[:-1]
        seen = [*map(json.loads, lines), *([{"event": "interrupted"}] if signalled else ())]
        return Outcome(128 - status if status < 0 else status, seen)

    def _wait_for(self, command: list[str]) -> tuple[int, bool]:
        to_stdout = self._keeps_stdout and not self._runs
        self._runs += 1
        if self._runs > 1:
            print(f"devfix: run {self._runs}, with rewrites", file=sys.stderr, flush=True)
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE if self._stdin else None,
            stdout=None if to_stdout else sys.stderr,
            bufsize=0,
            close_fds=False,  # as a shell would hand them on, for `<(...)`
            env={**os.environ, "CUDA_VISIBLE_DEVICES": ""},  # real GPUs stay out of it
        ) as process:
            if self._stdin and process.stdin:
                self._stdin.feed(process.stdin)
            with _passing_on_signals(process) as received:
                return process.wait(), bool(received)


@contextmanager
def _passing_on_signals(process: subprocess.Popen[bytes]) -> Iterator[list[int]]:
    """The program decides what a signal means; devfix stays to report."""
    received: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        received.append(number)
        if number != signal.SIGINT or not _in_foreground():
            process.send_signal(number)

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
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
