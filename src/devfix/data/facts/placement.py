"""A value is on another device than the one where it is needed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from devfix.data.facts.base import Fact, Operand
from devfix.data.known import Place
from devfix.data.sites import Site, Step

Meeting = Literal[
    "combine",  # operands of one operation
    "update",  # the same, and the stray is changed in place
    "index",  # the stray is indexed by the partner
    "layer",  # a module and its input; either can be the stray
    "state",  # the stray is a recurrent layer's state
    "weight",  # the stray is a loss's class weights, or the loss that holds them
    "replicate",  # the stray is a module that `DataParallel` needs on its first GPU
]


@dataclass(frozen=True, slots=True)
class Clash(Fact):
    """Two places meet. The stray is on the CPU, or on a GPU that a literal names."""

    meeting: Meeting
    stray: Operand
    partner: Operand


def history(clash: Clash) -> list[Step]:
    return clash.stray.trail.history() if clash.stray.trail else []


@dataclass(frozen=True, slots=True)
class HandedOver(Fact):
    """A tensor that is made on the CPU, at `site`, goes to a caller who may work on a GPU."""

    how: str


@dataclass(frozen=True, slots=True)
class NeedsCpu(Fact):
    """An accelerator tensor, or a list of them, reaches something that takes only CPU tensors."""

    sink: Literal["numpy", "argument"]
    # The function or the parameter, for the message.
    name: str
    operand: Operand


@dataclass(frozen=True, slots=True)
class GeneratorClash(Fact):
    """A random draw's generator is on another kind of device than its result."""

    generator: Operand
    target: Place
    function: str
    # The result's trail, which tells whether it is needed where it is.
    result: Step | None = None


@dataclass(frozen=True, slots=True)
class LoaderGpu(Fact):
    """A loader with workers or pinning, made at `site`, gets accelerator tensors."""

    reason: Literal["workers", "pinning"]
    moves: tuple[Site, ...]
    # The loop targets that receive those tensors; None where a consumer is out of sight.
    targets: tuple[Site, ...] | None
