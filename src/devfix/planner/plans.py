"""From every way to cure each clash of a group, the few that cure them all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from devfix.data.edits import Edit
from devfix.data.facts import Clash
from devfix.data.findings import NoOtherStore, Proviso


@dataclass(frozen=True, slots=True)
class Candidate:
    title: str
    edit: Edit
    # How it could change a run that works today.
    risk: str | None = None
    provisos: tuple[Proviso, ...] = ()


# Gives the cures for one clash, nearest the cause first.
Proposer = Callable[[Clash], Iterable[Candidate]]


def choose(proposals: Sequence[Sequence[Candidate]], trusting: bool = True) -> list[Candidate]:
    """A cure for each clash that has one. Unless `trusting`, no proviso is taken to hold."""
    uncured = [
        _by_target(it if trusting else map(_with_provisos_as_risks, it)) for it in proposals if it
    ]
    chosen = []
    while uncured:
        best = min(
            uncured[0].values(),
            key=lambda it: (it.risk is not None, -sum(_target(it) in other for other in uncured)),
        )
        chosen.append(best)
        uncured = [options for options in uncured if _target(best) not in options]
    return chosen


def _by_target(candidates: Iterable[Candidate]) -> dict[object, Candidate]:
    found: dict[object, Candidate] = {}
    for candidate in candidates:
        found.setdefault(_target(candidate), candidate)
    return found


def _target(candidate: Candidate) -> object:
    """Two clashes share a cure if it changes the same thing, however each spells the device."""
    return type(candidate.edit), candidate.edit.target


def _with_provisos_as_risks(candidate: Candidate) -> Candidate:
    # Every cure that moves an attribute needs it to hold a tensor, so that one stays a proviso.
    kept = tuple(it for it in candidate.provisos if isinstance(it, NoOtherStore))
    risks = (it.risk for it in candidate.provisos if it not in kept)
    return replace(candidate, risk=candidate.risk or next(risks, None), provisos=kept)
