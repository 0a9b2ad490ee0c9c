"""What flow knows of the one expression under an editor's cursor."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from devfix.code import Span
from devfix.flow.meetings import whereabouts
from devfix.flow.run import Run, Survey
from devfix.flow.sources import Project, Source
from devfix.flow.survey import Reader
from devfix.flow.values import At, Module, Opaque, Tensor, Value, Weight, home
from devfix.flow.views import FrameView, describe
from devfix.known import Place


@dataclass(frozen=True)
class Description:
    span: Span
    text: str
    placed_at: Span | None


def _words(place: Place) -> str:
    if place.kind == "gpu":
        return f"on GPU {place.index}" if place.index else "on the GPU"
    return "on the CPU" if place.kind == "cpu" else "on the device that the caller chooses"


def _location(value: Tensor | Weight | Module | Opaque) -> At | None:
    if isinstance(value, Opaque) and value.not_tensor:
        return home(value.cells)
    return whereabouts(value)


def describe_at(project: Project, source: Source, offset: int) -> Description | None:
    code = source.code
    chain = code.enclosing(Span(code.path, offset, offset + 1))
    if not chain or not isinstance(chain[-1], (ast.Name, ast.Attribute)):
        return None
    target = chain[-1]
    statement = [node for node in chain if isinstance(node, ast.stmt)][-1]
    is_stored = isinstance(target, ast.Attribute) and isinstance(target.ctx, ast.Store)
    assigned = getattr(statement, "value", None) if is_stored else None
    sightings: list[tuple[Value, At | None, int]] = []

    def see(value: Value, clock: int) -> None:
        if isinstance(value, (Tensor, Weight, Module, Opaque)):
            sightings.append((value, _location(value), clock))

    class Watching(Run):
        def eval(self, node: ast.expr) -> Value:
            value = super().eval(node)
            if node is target or node is assigned:
                see(value, self.clock)
            return value

        def bound(self, node: ast.Name, value: Value) -> None:
            super().bound(node, value)
            if node is target:
                see(value, self.clock)

    Reader(Survey(project, source, FrameView), Watching, chain.__contains__).read(1)
    for value, at, clock in sightings:
        known = describe(value, clock)
        if known.kind in ("tensor", "module") and known.place is not None:
            cause = at.trail.history()[0].site.span if at and at.trail else None
            return Description(code.span(target), f"{known.kind} {_words(known.place)}", cause)
    return None
