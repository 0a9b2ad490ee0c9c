"""What the analysis knows of the one expression under an editor's cursor."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from devfix.analysis.devices.meetings import whereabouts
from devfix.analysis.devices.run import Observations
from devfix.analysis.devices.semantics import DeviceRun
from devfix.analysis.devices.values import At, Module, Opaque, Tensor, Weight, home
from devfix.analysis.devices.views import describe
from devfix.analysis.index.file import File
from devfix.analysis.index.project import Project
from devfix.analysis.python.interpreter import Reading
from devfix.analysis.python.values import Value
from devfix.analysis.reader import Reader
from devfix.data.code import Span
from devfix.data.known import Place
from devfix.data.machine import ONE_GPU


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


def describe_at(project: Project, file: File, offset: int) -> Description | None:
    code = file.code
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

    class Watching(DeviceRun):
        def eval_whole(self, node: ast.expr) -> Value:
            value = super().eval_whole(node)
            if node is target or node is assigned:
                see(self.offer(value).value, self.clock)
            return value

        def bound(self, node: ast.Name, value: Value) -> None:
            super().bound(node, value)
            if node is target:
                see(value, self.clock)

    Reader(Observations(Reading(project, file)), Watching, chain.__contains__).read(ONE_GPU)
    for value, at, clock in sightings:
        known = describe(value, clock)
        if known.kind in ("tensor", "module") and known.place is not None:
            cause = at.trail.history()[0].site.span if at and at.trail else None
            return Description(code.span(target), f"{known.kind} {_words(known.place)}", cause)
    return None
