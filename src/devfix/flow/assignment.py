"""Binding values to targets."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.flow.attributes import set_attribute
from devfix.flow.indexing import write
from devfix.flow.iteration import iterate
from devfix.flow.joins import join_all
from devfix.flow.names import bind
from devfix.flow.run import Run
from devfix.flow.trails import follow, on_cpu
from devfix.flow.values import UNKNOWN, Argument, Map, Module, Opaque, Tensor, Value


def assign(
    run: Run, target: ast.expr, value: Value, source: ast.expr | None, unpacked: bool = False
) -> None:
    """`source` is the expression that gave the value; `unpacked` is for a loop's target."""
    if source is not None and isinstance(value, Module) and value in run.pickled:
        value.assigned.setdefault("bound", run.site(source))
    if isinstance(target, ast.Name):
        if value is UNKNOWN:
            value = run.opaque()
        elif unpacked or _is_fresh_batch(value):
            value = _from_batch(run, value, target)
        elif isinstance(source, ast.Name) or not isinstance(value, Opaque):
            value = follow(run, value, "bound", source)
        if unpacked and isinstance(value, Opaque):
            value.looped = True
        run.bound(target, value)
        bind(run, target.id, value)
    elif isinstance(target, ast.Attribute):
        set_attribute(run, run.eval(target.value), target, Argument(value, source))
    elif isinstance(target, ast.Subscript):
        write(run, target, Argument(value, source))
    elif isinstance(target, (ast.Tuple, ast.List)):
        _unpack(run, target, value, source, unpacked)


def _is_fresh_batch(value: Value) -> bool:
    trail = value.at.trail if isinstance(value, Tensor) and value.at else None
    return trail is not None and trail.event == "batch" and isinstance(trail.site.node, ast.Call)


def _from_batch(run: Run, value: Value, target: ast.Name) -> Value:
    """A loader's tensor starts its trail at the loop variable, so each variable is one cause."""
    if isinstance(value, Map):
        for loader in run.loaders:
            loader.targets.extend([run.site(target)] if loader.batch is value else [])
    if not isinstance(value, (Tensor, Opaque)) or value.at is None or value.at.trail is None:
        return value
    if not on_cpu(value.at):
        for loader in run.loaders:
            if value.at.trail.site in loader.gpu_moves:
                loader.targets.append(run.site(target))
        return value
    if value.at.trail.event != "batch":
        return follow(run, value, "batch", target)
    at = value.at.then(run.step("batch", target))
    return (
        replace(value, at=at) if isinstance(value, Tensor) else replace(value, at=at, _cells=None)
    )


def _unpack(
    run: Run, target: ast.Tuple | ast.List, value: Value, source: ast.expr | None, unpacked: bool
) -> None:
    items = iterate(run, value, None)
    count = len(target.elts)
    starred = any(isinstance(element, ast.Starred) for element in target.elts)
    sources = source.elts if isinstance(source, (ast.Tuple, ast.List)) else []
    aligned = items.exact and len(items.members) == count and not starred
    for position, element in enumerate(target.elts):
        if aligned:
            item = items.members[position]
        elif isinstance(value, Opaque):
            item = run.opaque(value.at, value)
            item.foreign, item.checkpoint = value.foreign, value.checkpoint
            item.unpacked = unpacked or value.looped
            item.rank = item.rank if item.unpacked or not value.tensor_level() else None
        else:
            item = join_all(run, items.members)
        if isinstance(element, ast.Starred):
            assign(run, element.value, run.sequence("list", (item,), False), None)
        else:
            origin = sources[position] if aligned and len(sources) == count else None
            assign(run, element, item, origin, unpacked)
