"""What became of each test in a run of pytest."""

from __future__ import annotations

from typing import Literal, NamedTuple

from devfix.run.launching import Outcome

_RAN = ("passed", "failed", "xfailed")


class Tested(NamedTuple):
    # pytest's id of it.
    test: str
    # Where it is defined, and the file that it was collected from.
    path: str
    line: int
    file: str = ""
    # "unprepared": a fixture failed. "imported": it is a file of tests, whose import met a fault.
    outcome: Literal["passed", "failed", "xfailed", "skipped", "unprepared", "imported"] = (
        "imported"
    )
    error: str = ""
    faults: list[str] = []  # noqa: RUF012 - read only
    used_gpu: bool = False
    # For each file of the library, the first lines of its functions that worked on tensors.
    reached: dict[str, list[int]] = {}  # noqa: RUF012 - read only

    @property
    def has_run(self) -> bool:
        return self.outcome in _RAN


def tests_of(outcome: Outcome) -> dict[str, Tested]:
    events = (it for it in outcome.events if it["event"] in ("tested", "imported"))
    fields = ({key: value for key, value in it.items() if key != "event"} for it in events)
    return {it["test"]: Tested(**it) for it in fields}


def named(outcome: Outcome, event: str) -> list[str]:
    return list(dict.fromkeys(it["test"] for it in outcome.of(event)))


def unfinished(outcome: Outcome) -> list[str]:
    """The tests that ended their interpreter, or were ended with it."""
    ended = set(named(outcome, "tested"))
    return [test for test in named(outcome, "begun") if test not in ended]


def has_finished(outcome: Outcome) -> bool:
    return any(not it["is_worker"] for it in outcome.of("finished"))


def why_nothing_is_known(outcome: Outcome) -> str | None:
    """Why an absence of findings would mean nothing."""
    if broken := named(outcome, "uncollected"):
        return f"pytest could not collect {', '.join(broken[:3]) or 'the tests'}"
    tests = tests_of(outcome).values()
    if not any(it.has_run for it in tests):
        if any(it.outcome == "unprepared" for it in tests):
            return "no test ran: their fixtures failed"
        return "no test ran: all were skipped" if tests else "no test ran"
    return None if has_finished(outcome) or outcome.interrupted else "pytest ended early"
