"""Where in a run an expression was evaluated, and the steps that a value took to get there."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

from devfix.data.code import Code, Span
from devfix.data.findings import Event
from devfix.data.known import Known


class View(Protocol):
    """What is known at a site, worked out only when a rule asks."""

    def scope(self) -> Mapping[str, Known]:
        """The names that are surely bound there, and the attributes reached from them."""

    def values(self) -> Mapping[ast.expr, Known]:
        """The value of each expression that was evaluated in that function call."""


@dataclass(slots=True, eq=False)
class Site:
    """An expression, as it was evaluated in one call of its function."""

    code: Code
    node: ast.expr
    statement: ast.stmt
    function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | None
    # Equal for sites in one function call.
    activation: int
    # The call that this function was entered by.
    caller: Site | None
    view: View
    # Inside a method of an `nn.Module`.
    in_module: bool = False

    @property
    def span(self) -> Span:
        return self.code.span(self.node)

    def at(self, node: ast.expr) -> Site:
        """Another expression of the same statement."""
        return replace(self, node=node)

    def stack(self) -> Iterator[Site]:
        """This site, then the calls that led to it."""
        site: Site | None = self
        while site is not None:
            yield site
            site = site.caller


@dataclass(slots=True, eq=False)
class Step:
    """One event in a value's history. The last step leads back to the first."""

    event: Event
    site: Site
    previous: Step | None = None
    # "made", "built": the callee ("torch.zeros"). "passed": "module" for a module's input.
    # "stored": one of the reasons below, where a module's move missed the value.
    detail: str = ""
    # After this step the value has a use that may need it where it is.
    pinned: bool = False
    # A move at this step has been tried, and a run showed it to do harm.
    refuted: bool = False

    def history(self) -> list[Step]:
        """The steps since the value was made or last moved, oldest first."""
        steps = [self]
        while steps[-1].previous is not None and steps[-1].event != "moved":
            steps.append(steps[-1].previous)
        return steps[::-1]


# ---- Values of `Step.detail`

# On other paths this expression has another value, which may not be a tensor.
SOMETIMES = "sometimes"
# Of a "stored" step, why a module's move missed the value.
PLAIN_ATTRIBUTE = "plain attribute"
PLAIN_CONTAINER = "plain container"
MIXED_CONTAINER = "container that also holds other things"
AFTER_MOVE = "after the move"
# Of a "batch" step: its variable holds a dict or a list, and the tensor is one of the items.
PART_OF_BATCH = "part of a batch"
