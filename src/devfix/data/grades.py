"""How sure a finding is. Its grade follows from the guesses behind it, here and nowhere else."""

from __future__ import annotations

from enum import IntEnum
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "possible"]
# The surest first.
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "possible")


class Strength(IntEnum):
    STRONG = 1  # use shows it
    WEAK = 2  # only a name or a habit does
    CONTRADICTED = 3  # the project shows the opposite


class Guess(NamedTuple):
    id: str
    strength: Strength


# What a fact rests on. With no guess in it, the fact is proved from the code or was seen in a run.
Basis = frozenset[Guess]
PROVED: Basis = frozenset()


def doubt(basis: Basis) -> int:
    """0 for what is proved, and else the strength of the weakest guess."""
    return max((guess.strength for guess in basis), default=0)


def grade(basis: Basis) -> Severity:
    return SEVERITIES[min(doubt(basis), Strength.WEAK)]


def stands(basis: Basis) -> bool:
    return doubt(basis) < Strength.CONTRADICTED
