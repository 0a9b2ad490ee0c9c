"""A move whose result is thrown away, which does nothing if its receiver is a tensor."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix import pytorch
from devfix.facts import DroppedMove, Fact, moved_variable
from devfix.flow.devices import last_name
from devfix.flow.names import bind
from devfix.flow.run import Run
from devfix.flow.values import (
    CERTAIN,
    HOME,
    At,
    Instance,
    Map,
    Opaque,
    Presumption,
    Tensor,
    Value,
    Weight,
)
from devfix.known import CPU


def dropped_move(run: Run, call: ast.Call, result: Value) -> None:
    node = moved_variable(call)
    value = run.frame.seen.get(node)
    if not isinstance(value, (Tensor, Weight, Opaque)) or not _is_variable(node):
        return
    source, target = value.at, getattr(result, "at", None)
    casts = _casts(run, call) or node is not getattr(call.func, "value", None)
    if source and target and target.trail is source.trail and not casts:
        return
    step = run.step("dropped", call, source.trail if source else None)
    run.survey.dropped.add(call)
    if getattr(value, "trainable", False):
        run.survey.pinned.add(call)  # its copy would not be a leaf
    at = source.then(step) if source else At(CPU, step, presumed=Presumption())
    _rebind(run, node, value, at)
    known = source.place if source and not source.presumed else None
    moved = target is not None and target.trail is not (source and source.trail)
    scope = run.frame.function or run.frame.source.code.tree
    site, machine = step.site, run.machine
    destination = target.place if target and moved else None

    def settle() -> Fact | None:
        if isinstance(value, Opaque) and not _proves_tensor(value, node):
            return None
        return DroppedMove(site, machine, step, known, destination, casts, _is_read(scope, node))

    if run.machine:
        run.report_later(settle)


def _rebind(run: Run, node: ast.expr, value: Tensor | Weight | Opaque, at: At) -> None:
    """Give the variable a trail that remembers the dropped move."""
    holder = run.frame.seen.get(getattr(node, "value", node))
    if isinstance(value, Opaque):
        value.at = at
    elif isinstance(value, Weight):
        if value.parent is None or (value.cells is not value.parent.cells and not value.trainable):
            run.store(value.cells, HOME, at)
    elif isinstance(node, ast.Name):
        bind(run, node.id, replace(value, at=at))
    elif isinstance(holder, (Instance, Map)):
        for key in [key for key, held in holder.cells.items() if held is value]:
            run.store(holder.cells, key, replace(value, at=at))


def _is_variable(node: ast.expr) -> bool:
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return isinstance(node, ast.Name)


def _casts(run: Run, call: ast.Call) -> bool:
    if len(call.args) > 1 or any(keyword.arg in ("dtype", None) for keyword in call.keywords):
        return True
    if not call.args:
        return False
    value = run.frame.seen.get(call.args[0])
    return (
        isinstance(value, (Tensor, Weight))
        or (isinstance(value, Opaque) and value.device is None and value.tensor_level() > 0)
        or getattr(value, "name", None) in pytorch.DTYPES
        or pytorch.DTYPE_NAME.fullmatch(last_name(call.args[0])) is not None
    )


def _proves_tensor(value: Opaque, node: ast.expr) -> bool:
    if value.not_tensor or pytorch.MODULE_NAME.fullmatch(last_name(node)):
        return False
    # What is made from a tensor by arithmetic or a method is one; a model's output may not be.
    return value.tensor_level() == CERTAIN


def _is_read(scope: ast.AST, variable: ast.expr) -> bool:
    """Whether the moved variable can be read again: later, or at any time from elsewhere."""
    if not isinstance(variable, ast.Name):
        return True
    position = (variable.lineno, variable.col_offset)
    for node in ast.walk(scope):
        if isinstance(node, ast.Name) and node.id == variable.id:
            if isinstance(node.ctx, ast.Load) and (node.lineno, node.col_offset) > position:
                return True
        elif isinstance(node, ast.FunctionDef) and node is not scope:
            names = [
                n for n in ast.walk(node) if getattr(n, "id", getattr(n, "arg", 0)) == variable.id
            ]
            if names and all(isinstance(getattr(n, "ctx", None), ast.Load) for n in names):
                return True
    return False
