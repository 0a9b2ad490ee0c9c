"""A batch that has left its loader: where the trails of its tensors start, and how it moves."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import follow, on_cpu
from devfix.analysis.devices.values import Batch, Opaque, Tensor
from devfix.analysis.python.containers import mapping_method
from devfix.analysis.python.interpreter import METHODS
from devfix.analysis.python.values import Call, Map, Method, Seq, Value, members
from devfix.data.sites import PART_OF_BATCH
from devfix.libraries import pytorch


def is_fresh_batch(value: Value) -> bool:
    trail = value.at.trail if isinstance(value, Tensor) and value.at else None
    return trail is not None and trail.event == "batch" and isinstance(trail.site.node, ast.Call)


def is_part_of_batch(value: Value) -> bool:
    trail = value.at.trail if isinstance(value, Tensor) and value.at else None
    return trail is not None and trail.detail == PART_OF_BATCH


def from_batch(run: Run, value: Value, target: ast.Name) -> Value:
    """A loader's tensor starts its trail at the loop variable, so each variable is one cause."""
    if isinstance(value, Map):
        for loader in run.world.loaders:
            if isinstance(loader.batch, Map) and loader.batch.cells == value.cells:
                loader.targets.append(run.site(target))
    if isinstance(value, (Map, Seq)) and any(map(is_fresh_batch, members(value))):
        return _whole_batch(run, value, target)
    if not isinstance(value, (Tensor, Opaque)) or value.at is None or value.at.trail is None:
        return value
    if not on_cpu(value.at):
        for loader in run.world.loaders:
            if value.at.trail.site in loader.gpu_moves:
                loader.targets.append(run.site(target))
        return value
    if value.at.trail.event != "batch":
        return follow(run, value, "batch", target)
    at = value.at.then(run.step("batch", target))
    return (
        replace(value, at=at) if isinstance(value, Tensor) else replace(value, at=at, _cells=None)
    )


def _whole_batch(run: Run, batch: Map | Seq, target: ast.Name) -> Value:
    """The tensors of a batch that is not unpacked have one cause: the variable that holds them."""
    step = run.step("batch", target, None, PART_OF_BATCH)

    def restart(item: Value) -> Value:
        if isinstance(item, Tensor) and item.at and is_fresh_batch(item):
            return replace(item, at=item.at.then(step))
        return item

    if isinstance(batch, Seq):
        return run.sequence(batch.kind, map(restart, batch.items.members), batch.items.exact)
    return type(batch)(run.mapping((key, restart(it)) for key, it in batch.cells.items()).cells)


@METHODS.on(Batch)
def _batch_method(run: Run, batch: Batch, method: Method, call: Call) -> Value:
    if method.name not in pytorch.MOVE_METHODS:
        return mapping_method(run, batch, method, call)
    for key, item in list(batch.cells.items()):
        if isinstance(item, Tensor):
            run.store(batch.cells, key, run.call(Method(item, method.name, None), call))
    return batch
