"""Mixed precision."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from devfix.data.facts.base import Fact
from devfix.data.sites import Site


@dataclass(frozen=True, slots=True)
class BannedByAutocast(Fact):
    """The binary cross entropy of probabilities is taken under CUDA's autocast."""


@dataclass(frozen=True, slots=True)
class HalfOverflow(Fact):
    """A float16 tensor is filled with a number that it cannot hold."""


@dataclass(frozen=True, slots=True)
class HalfWrite(Fact):
    """An indexed write, which does not cast, has a source of another dtype than its target."""

    source: str
    target: str


@dataclass(frozen=True, slots=True)
class MixedOperands(Fact):
    """Outside autocast, a layer or a product has operands of two precisions."""

    operand: ast.expr | None
    dtype: str
    wanted: str
    # What has the wanted dtype: a tensor, or else the module that is called.
    partner: ast.expr | None
    is_module: bool


@dataclass(frozen=True, slots=True)
class BfloatToNumpy(Fact):
    """NumPy is to read a bfloat16 tensor."""


@dataclass(frozen=True, slots=True)
class HalfWeights(Fact):
    """A `GradScaler` unscales the gradients of float16 parameters."""

    cast: Site | None
