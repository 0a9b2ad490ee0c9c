"""Copies of modules, which move on their own from then on."""

from __future__ import annotations

import ast
import copy

from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import HOME, Module, Opaque, Tensor, Weight
from devfix.analysis.python.interpreter import LIBRARY
from devfix.analysis.python.store import Cells
from devfix.analysis.python.unions import mapped
from devfix.analysis.python.values import ITEMS, UNKNOWN, Call, Const, Items, Map, Seq, Union, Value


@LIBRARY.on("copy.deepcopy", "copy.copy")
def _copy(run: Run, name: str, call: Call) -> Value:
    value = call.value(0, "x") or UNKNOWN
    if isinstance(value, Module) and name.endswith("deepcopy"):
        return _clone(run, value, None, call.node, 0)
    return value if isinstance(value, (Tensor, Const)) else run.opaque()


def _clone(run: Run, value: Value, parent: Module | None, node: ast.expr, depth: int) -> Value:
    if isinstance(value, Items):
        return Items(tuple(_clone(run, m, parent, node, depth) for m in value.members), value.exact)
    if type(value) is Union:
        return mapped(value, lambda option: _clone(run, option, parent, node, depth))
    if isinstance(value, (Seq, Map, Opaque)) or depth > 6:
        return run.opaque()
    if not isinstance(value, (Module, Weight)):
        return value
    twin = copy.copy(value)
    twin.cells, twin.parent = Cells(run.clock), parent
    at = value.at
    built = at and at.place.kind == "cpu" and at.then(run.step("built", node))
    twin.cells[HOME] = built or at or UNKNOWN
    if isinstance(twin, Module):
        twin.settings = dict(twin.settings)
        for key, item in value.cells.items():
            if key is not HOME:
                twin.cells[key] = _clone(run, item, twin, node, depth + (key is not ITEMS))
    return twin
