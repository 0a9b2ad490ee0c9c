"""What devfix asks of one run, and the file through which the run answers."""

from __future__ import annotations

import glob
import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

P = TypeVar("P", bound="Plan")


@dataclass(frozen=True)
class Plan:
    # The module of this package whose `main` carries it out.
    runner: ClassVar[str] = "trace.program"

    # A script, or with `module` a module's name, and then its arguments.
    argv: list[str]
    module: bool
    gpus: int
    strict: bool
    max_steps: int | None
    # The folder that holds the user's own code.
    root: str
    events: str = ""
    # The program's writes go to a private layer, in the folder that holds this plan.
    holds_writes: bool = False
    # The run is seeded, and reports its results.
    compared: bool = False
    # It is made only to be compared, so its failure is not shown.
    hides_failure: bool = False
    # The program's own code finds that time passes at another rate.
    skews_clocks: bool = False
    # For a file of the project, the file to read in its place.
    drafts: dict[str, str] = field(default_factory=dict)
    # For a file of the project, the lines whose running is to be reported.
    watched: dict[str, list[int]] = field(default_factory=dict)
    # The machine is a Mac: its one GPU is `mps`, and it has no CUDA.
    mps: bool = False
    # The program is one such as `torchrun`, which only starts the user's.
    is_launcher: bool = False

    @classmethod
    def read(cls: type[P], plan_file: str) -> P:
        with open(plan_file, encoding="utf-8") as file:
            return cls(**json.load(file))

    def report(self, event: str, **details: Any) -> None:
        """One appending write, so that threads and forks do not mix and a kill loses nothing."""
        if not self.events:  # nobody is listening
            return
        file = os.open(self.events, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(file, json.dumps({"event": event, **details}).encode() + b"\n")
        except OSError:
            os._exit(2)  # the program might catch an error. devfix will find that the disk is full
        finally:
            os.close(file)


def rank_files(events: str) -> list[dict[str, Any]]:
    """What each rank of the run has last said of itself."""
    found = []
    for path in glob.glob(f"{glob.escape(events)}.rank*"):
        with open(path, encoding="utf-8") as file, suppress(ValueError):  # it is being written
            found.append(json.load(file))
    return sorted(found, key=lambda it: it["rank"])
