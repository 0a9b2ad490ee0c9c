"""A move whose result is thrown away, which does nothing if its receiver is a tensor."""

from __future__ import annotations

import ast
import math
from dataclasses import replace

from devfix.analysis import guesses
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import (
    CERTAIN,
    HOME,
    TENSOR_LIKE,
    At,
    Opaque,
    Presumption,
    Tensor,
    Weight,
)
from devfix.analysis.index.file import File, once_per_file
from devfix.analysis.index.syntax import DEFINITIONS, last_name, parameters
from devfix.analysis.python.names import bind
from devfix.analysis.python.values import Instance, Map, Value
from devfix.data.facts import DroppedMove, Fact, moved_variable
from devfix.data.grades import PROVED, Basis
from devfix.data.known import CPU
from devfix.data.sites import Site
from devfix.libraries import pytorch


def dropped_move(run: Run, call: ast.Call, result: Value) -> None:
    node = moved_variable(call)
    value = run.seen(node)
    if not isinstance(value, TENSOR_LIKE) or not _is_variable(node):
        return
    source, target = value.at, getattr(result, "at", None)
    casts = _casts(run, call) or node is not getattr(call.func, "value", None)
    if source and target and target.trail is source.trail and not casts:
        return
    if _only_casts(run, call):
        return
    step = run.step("dropped", call, source.trail if source else None)
    run.uses.dropped.add(call)
    if getattr(value, "trainable", False):
        run.uses.pinned.add(call)  # its copy would not be a leaf
    at = source.then(step) if source else At(CPU, step, presumed=Presumption())
    _rebind(run, node, value, at)
    known = source.place if source and not source.presumed else None
    moved = target is not None and target.trail is not (source and source.trail)
    scope = run.frame.function or run.frame.file.code.tree
    file, site, machine = run.frame.file, step.site, run.machine.gpus
    destination = target.place if target and moved else None

    def settle() -> Fact | None:
        basis = _tensor_basis(value, node) if isinstance(value, Opaque) else PROVED
        if basis is None:
            return None
        read = _is_read(file, scope, node)
        basis |= guesses.MEANT_TO_MOVE if read or _outlives(site, node) else guesses.NEVER_READ
        return DroppedMove(site, machine, step, known, destination, casts, read, basis=basis)

    if run.machine.gpus:
        run.report_later(settle)


def _rebind(run: Run, node: ast.expr, value: Tensor | Weight | Opaque, at: At) -> None:
    """Give the variable a trail that remembers the dropped move."""
    holder = run.seen(getattr(node, "value", node))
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


def _only_casts(run: Run, call: ast.Call) -> bool:
    """`x.to(torch.float32)` has no effect either, but that is no matter of devices."""
    given = [*call.args, *(it.value for it in call.keywords if it.arg in ("dtype", "device", None))]
    return len(given) == 1 and (
        getattr(run.seen(given[0]), "name", None) in pytorch.DTYPES
        or guesses.DTYPE_NAME.fullmatch(last_name(given[0])) is not None
    )


def _casts(run: Run, call: ast.Call) -> bool:
    if len(call.args) > 1 or any(keyword.arg in ("dtype", None) for keyword in call.keywords):
        return True
    if not call.args:
        return False
    value = run.seen(call.args[0])
    return (
        isinstance(value, (Tensor, Weight))
        or (isinstance(value, Opaque) and value.device is None and value.tensor_level() > 0)
        or getattr(value, "name", None) in pytorch.DTYPES
        or guesses.DTYPE_NAME.fullmatch(last_name(call.args[0])) is not None
    )


def _tensor_basis(value: Opaque, node: ast.expr) -> Basis | None:
    """The guesses by which it is a tensor; None if it seems to be a module, which does move."""
    if value.not_tensor or guesses.MODULE_NAME.fullmatch(last_name(node)):
        return None
    # What is made from a tensor by arithmetic or a method is one; a model's output may not be.
    if value.tensor_level() == CERTAIN or value.fed:
        return guesses.TENSOR_BY_USE
    return guesses.MAY_BE_TENSOR if value.tensor_level() or value.unpacked else None


def _outlives(site: Site, variable: ast.expr) -> bool:
    """An argument or a loop variable, whose owner is the one that was meant to be moved."""
    name = getattr(variable, "id", "")
    return any(
        (isinstance(node, ast.arg) and node.arg == name)
        or (
            isinstance(node, ast.For)
            and name in (getattr(n, "id", 0) for n in ast.walk(node.target))
        )
        for node in ast.walk(site.function or site.code.tree)
    )


def _is_read(file: File, scope: ast.AST, variable: ast.expr) -> bool:
    """Whether the moved variable can be read again: later, or at any time from elsewhere."""
    if not isinstance(variable, ast.Name):
        return True
    return _last_reads(file, scope).get(variable.id, (0, 0)) > _position(variable)


def _position(node: ast.expr) -> tuple[float, int]:
    return node.lineno, node.col_offset


@once_per_file
def _last_reads(file: File, scope: ast.AST) -> dict[str, tuple[float, int]]:
    last: dict[str, tuple[float, int]] = {}
    for node in ast.walk(scope):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            last[node.id] = max(last.get(node.id, (0, 0)), _position(node))
        elif isinstance(node, DEFINITIONS) and node is not scope:
            own = file.assigned_in(node) | {parameter.arg for parameter, _ in parameters(node)}
            last.update(dict.fromkeys(file.contents(node).names - own, (math.inf, 0)))
    return last
