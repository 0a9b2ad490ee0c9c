"""What MPS cannot do."""

from __future__ import annotations

from dataclasses import dataclass

from devfix.data.facts.base import Fact
from devfix.data.sites import Step


@dataclass(frozen=True, slots=True)
class TooWide(Fact):
    """A call would put a tensor on MPS whose dtype it lacks."""

    dtype: str
    # That of the CPU tensor which is moved, if one is.
    trail: Step | None = None


@dataclass(frozen=True, slots=True)
class MissingOperator(Fact):
    """A call on MPS reaches an ATen operator that has no kernel there."""

    operator: str


@dataclass(frozen=True, slots=True)
class TypeString(Fact):
    """`.type(...)` is given what `.type()` says of a tensor on MPS."""
