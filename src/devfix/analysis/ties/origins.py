"""From an abstract value to the origins of the tensors in it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis import guesses
from devfix.analysis.devices.meetings import whereabouts
from devfix.analysis.devices.values import At, Distribution, Module, Opaque, Tensor, Weight
from devfix.analysis.index.syntax import last_name
from devfix.analysis.python.values import Value, alternatives, members
from devfix.analysis.ties.graph import Origin, Ties
from devfix.data.sites import Site, Step

# The details of the steps at which a port lets a value start afresh.
CAST, RETURNED = "cast", "returned"
_DEEPEST = 3

Placed = Tensor | Opaque | Weight | Module


def held_in(value: Value, depth: int = 0) -> Iterator[Placed]:
    """The value, or what it holds, on any path."""
    for option in alternatives(value):
        if isinstance(option, (Tensor, Opaque, Weight, Module)):
            yield option
        elif isinstance(option, Distribution):
            yield option.parameters
        elif depth < _DEEPEST:
            yield from (it for member in members(option) for it in held_in(member, depth + 1))


def is_in_constructor(site: Site) -> bool:
    """Whether a module is being built, and so has not been moved yet."""
    return any(
        it.in_module and getattr(it.function, "name", "") == "__init__" for it in site.stack()
    )


def is_data_set(cls: ast.ClassDef) -> bool:
    return any(last_name(base).endswith(("Dataset", "Sampler")) for base in cls.bases)


def _is_data_work(site: Site) -> bool:
    for call in site.stack():
        around = call.code.enclosing(call.span)
        if any(is_data_set(it) for it in around if isinstance(it, ast.ClassDef)):
            return True
        if last_name(getattr(call.node, "func", None)) == "DataLoader" and call is not site:
            return True
    names = (getattr(call.function, "name", "") for call in site.stack())
    return any(map(guesses.DATA_WORK.is_in, names))


class Origins:
    def __init__(self, ties: Ties) -> None:
        self._ties = ties

    def of(self, value: Placed) -> Origin | None:
        return self.at(whereabouts(value), isinstance(value, Tensor))

    def within(self, value: Value) -> set[Origin]:
        return {origin for it in held_in(value) if (origin := self.of(it))}

    def at(self, at: At | None, is_tensor: bool = True) -> Origin | None:
        if at is None or at.trail is None:
            return None
        steps = at.trail.history()
        first = self._starting(steps[0])
        if at.place.kind != "cpu":
            self._ties.seeds.add(first)
            return first
        kept = next(filter(_is_kept_by_a_module, reversed(steps)), None)
        if kept is None or not is_tensor or first.kind == "built":
            return first
        origin = self._ties.origins.setdefault(kept.site.statement, Origin("kept", kept))
        origin.fillers.add(first)
        self._ties.followers[first].add(origin)
        return origin

    def _starting(self, step: Step) -> Origin:
        node = step.site.node
        if node not in self._ties.origins:
            origin = self._ties.origins[node] = Origin("placed", step)
            if step.event == "made":
                origin.kind = "cast" if step.detail == CAST else "made"
                origin.kind = "returned" if step.detail == RETURNED else origin.kind
            elif step.event in ("built", "batch"):
                origin.kind = "built" if step.event == "built" else "variable"
            origin.is_data_work = origin.kind != "built" and _is_data_work(step.site)
        return self._ties.origins[node]


def _is_kept_by_a_module(step: Step) -> bool:
    match step.site.statement:
        case ast.Assign([ast.Attribute(ast.Name("self"))], value) if value is step.site.node:
            return step.event == "stored" and step.site.in_module and is_in_constructor(step.site)
    return False
