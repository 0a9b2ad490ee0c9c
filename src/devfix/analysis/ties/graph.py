"""The origins of a program's tensors and modules, and which must follow which."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from devfix.data.known import Known, Spelling
from devfix.data.sites import Site, Step


@dataclass(eq=False)
class Origin:
    """The place in the code from which values get their device."""

    # A new tensor; a variable that gets a batch, or a library's tensor; a module; a tensor that a
    # module keeps; a cast of data; a helper's result; or a value that the program places itself.
    kind: Literal["made", "variable", "built", "kept", "cast", "returned", "placed"]
    step: Step
    # The origins of the values that a cast or a helper's result is taken from.
    sources: set[Origin] = field(default_factory=set)
    # For a module: the calls that gave it back before its first use, innermost first.
    returns: list[Step] = field(default_factory=list)
    # What a variable holds when it gets its value.
    held: list[Known] = field(default_factory=list)
    # For an attribute of a module: the origins of what is put there.
    fillers: set[Origin] = field(default_factory=set)
    # It belongs to a data set or a transform, whose work stays on the CPU.
    is_data_work: bool = False
    # A value that it gave while a module was being built, and so before its move, is used later.
    is_early: bool = False


class DeviceSource(NamedTuple):
    """Something in scope that can say where an origin's values are."""

    name: str
    spelling: Spelling
    text: str
    origin: Origin


class Conversion(NamedTuple):
    """An expression whose tensors have to be on the CPU."""

    site: Site
    node: ast.expr
    known: Known
    # None stands for a tensor whose origin has been lost from sight.
    origins: frozenset[Origin | None]


class ForeignTensor(NamedTuple):
    """A tensor that a library or a file has given, where it meets others."""

    site: Site
    node: ast.expr
    meets: frozenset[Origin]


@dataclass
class Ties:
    origins: dict[ast.AST, Origin] = field(default_factory=dict)
    # For each origin, those that have to follow if its values move.
    followers: dict[Origin, set[Origin]] = field(default_factory=lambda: defaultdict(set))
    # The models, the tensors that are trained by themselves, and what is on the GPU already.
    seeds: set[Origin] = field(default_factory=set)
    # Tensors that have gone where they cannot be followed, and so may come to a model.
    lost: set[Origin] = field(default_factory=set)
    conversions: list[Conversion] = field(default_factory=list)
    foreign_tensors: list[ForeignTensor] = field(default_factory=list)
    # What is at hand each time that a call is made, or a variable gets a batch.
    sources_in_scope: dict[ast.AST, list[list[DeviceSource]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    # Models that could not be read, each at the `.parameters()` that its optimizer is given.
    unread_models: list[Site] = field(default_factory=list)
    # Calls that give a model to a library, which may feed it CPU tensors.
    lent_models: list[Site] = field(default_factory=list)
    # Every call that was read.
    seen: set[ast.AST] = field(default_factory=set)

    def join(self, origins: Iterable[Origin]) -> None:
        group = set(origins)
        for origin in group:
            self.followers[origin] |= group

    def moving(self) -> set[Origin]:
        """All that leaves the CPU with the models."""
        found = self.seeds | {it for it in self.lost if not it.is_data_work}
        pending = list(found)
        for origin in pending:
            new = set() if origin.is_data_work else self.followers[origin] - found
            found |= new
            pending += new
        return found
