"""What `devfix test` asks of one run of pytest."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar

from ..trace.plan import Plan

# The plugin's module, in `startup/`, and the variable through which each worker finds the plan.
PLUGIN, VARIABLE = "devfix_suite", "DEVFIX_SUITE"


@dataclass(frozen=True)
class SuitePlan(Plan):
    """`argv` holds pytest's arguments. With no GPU nothing is emulated: it is the plain run."""

    runner: ClassVar[str] = "suite.program"

    # In seconds, for each phase of a test.
    time_limit: float = 0
    # The tests to run, each with its file; None for all.
    only: dict[str, str] | None = None
    # Those that ran before one of them ended the interpreter.
    done: list[str] = field(default_factory=list)
