"""What the last run on each machine shows, held against the original's."""

from __future__ import annotations

from typing import Literal, NamedTuple

from devfix.data.machine import Machine
from devfix.port.trials import MACHINES, Trials, devices, failure
from devfix.run.comparing import Comparison, compare
from devfix.run.launching import Outcome

Numbers = Literal["same", "different", "other draws", "unsteady", "not compared"]


class Row(NamedTuple):
    machine: Machine
    # The original runs here.
    is_home: bool
    failure: str | None
    steps: int
    # Where the stepped parameters are.
    devices: frozenset[str]
    numbers: Numbers

    @property
    def is_on_its_device(self) -> bool:
        """With no optimizer step there is no telling."""
        return not self.machine.gpus or not self.steps or self.machine.backend in self.devices


def prove(trials: Trials, homes: list[Machine], meant_on: Machine) -> list[Row]:
    """A machine on which the original did not run is held against its run on `meant_on`."""
    rows = []
    for machine in MACHINES:
        outcome, is_home = trials.current(machine), machine in homes
        fault = failure(outcome)
        numbers = (
            "not compared" if fault else _numbers(trials, machine if is_home else meant_on, machine)
        )
        steps = max((step["step"] for step in outcome.of("stepped")), default=0)
        rows.append(Row(machine, is_home, fault, steps, frozenset(devices(outcome)), numbers))
    return rows


def _numbers(trials: Trials, meant_on: Machine, machine: Machine) -> Numbers:
    meant, got = trials.original(meant_on), trials.current(machine)
    is_moved = meant_on != machine or devices(meant) != devices(got)
    found = _compare(meant, got, is_moved)
    if found.gap:
        return "other draws" if "draws" in found.gap else "not compared"
    if not found.differences:
        return "same" if meant.of("stepped") or meant.of("printed") else "not compared"
    if is_moved and (meant.of("autocast") or _has_drawn(meant) or _has_drawn(got)):
        return "other draws" if not meant.of("autocast") else "not compared"
    noise = _compare(meant, trials.original(meant_on, again=True), is_moved=False)
    return "different" if found.beyond(noise) else "unsteady"


def _has_drawn(outcome: Outcome) -> bool:
    return any(it["draws"] for it in (*outcome.of("stepped"), *outcome.of("printed")))


def _compare(meant: Outcome, got: Outcome, is_moved: bool) -> Comparison:
    """What a program prints about its device is meant to change, so its parameters come first."""
    if meant.of("stepped"):
        meant, got = _steps_of(meant), _steps_of(got)
    return compare(meant, got, "labels", is_moved)


def _steps_of(outcome: Outcome) -> Outcome:
    return Outcome(outcome.status, [it for it in outcome.events if it["event"] != "printed"])
