"""A move that does nothing, cannot be made, or leaves something behind."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Literal

from devfix.data.facts.base import Fact, Operand
from devfix.data.known import Known, Place
from devfix.data.sites import Site, Step
from devfix.libraries.pytorch import CAST_METHODS


@dataclass(frozen=True, slots=True)
class DroppedMove(Fact):
    """The result of a tensor's move is thrown away."""

    step: Step
    source: Place | None
    target: Place | None
    changes_dtype: bool
    # The value is read afterwards.
    read: bool


def moved_variable(move: ast.expr) -> ast.expr:
    """What a move is applied to, looking through casts: `x` for `x.float().to(device)`."""
    node = move
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if node is not move and node.func.attr not in CAST_METHODS:
            break
        node = node.func.value
    return node


@dataclass(frozen=True, slots=True)
class StaleState(Fact):
    """An optimizer steps, at `site`, with state that its module's move left behind."""

    restore: Site
    move: Site
    optimizer: Known
    module: Known
    # Between the two, the module is called or changed, so the move cannot go earlier.
    busy: bool
    stepped: bool = True


@dataclass(frozen=True, slots=True)
class NonLeaf(Fact):
    """A trainable tensor is moved, and the copy is stored on a module or optimised."""

    move: Site
    use: Literal["attribute", "optimizer"]
    target: Place


@dataclass(frozen=True, slots=True)
class MoveOnNonTensor(Fact):
    """`.to` or `.cuda` is called on a list, a tuple, a dict, an array or an optimizer."""

    receiver: Operand
