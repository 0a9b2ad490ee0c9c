"""`DataParallel`, and jobs of several ranks."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from devfix.data.facts.base import Fact
from devfix.data.facts.placement import Clash
from devfix.data.known import Place
from devfix.data.sites import Site


@dataclass(frozen=True, slots=True)
class WrapperAttribute(Fact):
    """An attribute of the user's module is read from the `DataParallel` around it."""

    # None for the reverse: `.module` is read from a module that is not wrapped on this machine.
    wrapped: Site | None
    always: bool


@dataclass(frozen=True, slots=True)
class ReplicaParameters(Fact):
    """`next(module.parameters())` runs in a replica of `DataParallel`, which has none."""


@dataclass(frozen=True, slots=True)
class InCollective(Clash):
    """The stray is a CPU tensor that NCCL is given. The partner stands for the rank's GPU."""

    name: str
    # The rank has made that GPU the current one.
    has_chosen: bool
    # The variables that hold the rank's number on its machine.
    local_names: frozenset[str]
    # The `init_process_group` call.
    start: Site | None


@dataclass(frozen=True, slots=True)
class Strided(Fact):
    """NCCL is given a tensor that is not contiguous."""

    name: str
    operand: ast.expr | None
    is_written: bool


@dataclass(frozen=True, slots=True)
class SharedGpu(Fact):
    """A rank other than the first works on the first GPU, and fails for it at `site`."""

    # The move or the factory that put a value there; None for an object, which torch puts there.
    placed: Site | None
    # The `init_process_group` call.
    start: Site | None
    # The variables that hold the rank's number on its machine.
    local_names: frozenset[str]
    # The rank has made its own GPU the current one.
    has_chosen: bool
    # The value meets one on the rank's own GPU, which fails on any backend.
    meets_own_gpu: bool = False


@dataclass(frozen=True, slots=True)
class GlobalRank(Fact):
    """The GPU that is asked for at `site` has the number of a rank in the whole job."""

    local_names: frozenset[str]


@dataclass(frozen=True, slots=True)
class MisplacedReplica(Fact):
    """The module that DDP wraps, at `site`, is not on the GPU where it is needed."""

    place: Place
    wanted: Place
    # The move that put it on another GPU.
    move: Site | None = None
    # The `init_process_group` call.
    start: Site | None = None
