"""Runs the user's program under their interpreter, and collects its events."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from devfix.cuda import layer
from devfix.cuda.backends import HIDING_REAL_GPUS
from devfix.cuda.layer.held import Held, held_back
from devfix.cuda.paths import START
from devfix.cuda.trace.plan import Plan, rank_files
from devfix.cuda.trace.stacks import Json
from devfix.data.machine import MAC, Backend, Machine
from devfix.display import counted
from devfix.run.stdin import Replay
from devfix.run.supervisor_client import supervised
from devfix.sources.scratch import scratch_folder, writing_scratch


def machine_with(gpus: int, backend: Backend = "cuda") -> str:
    if backend == "mps":
        return "emulated MPS"
    return f"a machine with {counted(gpus, 'GPU') if gpus else 'no GPU'}"


def machine_of(plan: Plan) -> Machine:
    return MAC if plan.mps else Machine(plan.gpus)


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
    def failure(self) -> str | None:
        if not self.status:
            return None
        return (
            self.crash["error"].partition("\n")[0] if self.crash else f"exit status {self.status}"
        )

    @property
    def not_emulated(self) -> str | None:
        """What ended the run, if emulation lacks it."""
        return self.crash["not_emulated"] if self.crash else None

    @property
    def interrupted(self) -> bool:
        return self.status == 128 + signal.SIGINT or bool(self.of("interrupted"))

    def cut_short(self, status: int) -> Outcome:
        return Outcome(status, [*self.events, {"event": "interrupted"}])


class Launcher:
    def __init__(self, python: str, plan: Plan, repeats: bool, keeps_stdout: bool) -> None:
        """With `repeats`, each run gets the same input. Only the first may write to stdout."""
        self.plan = plan
        # Over all runs.
        self.held = Held()
        # Variables that the program gets unless the user has set them.
        self.defaults: dict[str, str] = {}
        self._runs = 0
        self._python = python
        self._stdin = Replay() if repeats and Replay.is_needed() else None
        self._keeps_stdout = keeps_stdout

    def run(self, drafts: Mapping[str, bytes], watched: dict[str, list[int]]) -> Outcome:
        """Run the program once, with `drafts` in place of the files at their paths."""
        outcome, held = self._launch(replace(self.plan, watched=watched), drafts, "with rewrites")
        self.held |= held
        return outcome

    def run_for_comparison(
        self, drafts: Mapping[str, bytes], gpus: int, again: bool, mps: bool = False
    ) -> Outcome:
        """A run to compare with: on another machine, or `again` to see what varies by itself."""
        plan = replace(
            self.plan,
            gpus=gpus,
            mps=mps,
            strict=self.plan.strict or (gpus, mps) != (self.plan.gpus, self.plan.mps),
            holds_writes=layer.SUPPORTED,
            hides_failure=True,
            skews_clocks=again,
        )
        return self._launch(plan, drafts, _purpose(plan, drafts))[0]

    def run_on(
        self,
        machine: Machine,
        drafts: Mapping[str, bytes],
        watched: dict[str, list[int]],
        strict: bool = False,
        again: bool = False,
    ) -> Outcome:
        """A run on any machine. Only a failure of the very first is shown."""
        plan = replace(
            self.plan,
            gpus=machine.gpus,
            mps=machine.is_mac,
            strict=strict,
            watched=watched,
            hides_failure=self._runs > 0,
            skews_clocks=again,
        )
        outcome, held = self._launch(plan, drafts, _purpose(plan, drafts))
        self.held |= held
        return outcome

    def _launch(
        self, plan: Plan, drafts: Mapping[str, bytes], purpose: str
    ) -> tuple[Outcome, Held]:
        self._runs += 1
        if self._runs > 1:
            print(f"devfix: run {self._runs}, {purpose}", file=sys.stderr, flush=True)
        with scratch_folder() as name:
            folder = Path(name).resolve()
            events, plan_file = folder / "events", folder / "plan"
            served = {path: str(folder / f"draft{n}") for n, path in enumerate(drafts)}
            plan = replace(plan, events=str(events), drafts=served)
            with writing_scratch():
                events.touch()
                for path, data in drafts.items():
                    Path(served[path]).write_bytes(data)
                plan_file.write_text(json.dumps(asdict(plan)), encoding="utf-8")
            command = [self._python, START, plan.runner, str(plan_file)]
            status, signalled = self._wait_for(command, name, plan)
            with writing_scratch():  # if there is no room, events were lost
                (folder / "room").write_text("left")
            # A kill may have cut the last line short.
            lines = events.read_text(encoding="utf-8").split("\n")[:-1]
            last_seen = [{"event": "last seen", **it} for it in rank_files(plan.events)]
            held = held_back(name) if plan.holds_writes else Held()
        seen = [_without_code_in(held.other_code, json.loads(line)) for line in lines]
        outcome = Outcome(128 - status if status < 0 else status, seen + last_seen)
        return outcome.cut_short(128 + signalled) if signalled else outcome, held

    def _wait_for(self, command: list[str], folder: str, plan: Plan) -> tuple[int, int | None]:
        """The exit status, and the signal that devfix got meanwhile."""
        to_stdout = self._keeps_stdout and self._runs == 1
        hashing = {"PYTHONHASHSEED": "0"} if plan.compared else {}
        with supervised(
            command,
            folder,
            sweep=plan.holds_writes,  # the layer is about to go
            stdin=subprocess.PIPE if self._stdin else None,
            stdout=None if to_stdout else sys.stderr,
            bufsize=0,
            close_fds=False,  # as a shell would hand them on, for `<(...)`
            env={
                **hashing,
                **self.defaults,
                **os.environ,
                "CUDA_VISIBLE_DEVICES": HIDING_REAL_GPUS,
            },
        ) as (process, received):
            if self._stdin and process.stdin:
                self._stdin.feed(process.stdin)
            return process.wait(), next(iter(received), None)


def _purpose(plan: Plan, drafts: Mapping[str, bytes]) -> str:
    text = "with rewrites" if drafts else "as it was"
    return f"{text}, {'once more ' * plan.skews_clocks}on {machine_with(*machine_of(plan))}"


def is_frame(value: Any) -> bool:
    """A scope is a dict too, and the program's variables may have any names."""
    return isinstance(value, dict) and isinstance(value.get("position"), list)


def _without_code_in(paths: Collection[str], value: Any) -> Any:
    """Code that the program wrote is gone with its layer, so it counts as a library's.

    A position in it would otherwise be looked up in whatever the disk has at that path.
    """

    def lies_there(item: Any) -> bool:
        return is_frame(item) and item["path"] in paths

    if isinstance(value, list):
        return [_without_code_in(paths, item) for item in value if not lies_there(item)]
    if lies_there(value):
        return {**value, "position": [None] * 4}
    if isinstance(value, dict):
        return {key: _without_code_in(paths, item) for key, item in value.items()}
    return value
