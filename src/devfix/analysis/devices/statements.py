"""What assignments, `with` and expression statements do to tensors and modules."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from devfix.analysis import guesses
from devfix.analysis.devices.devices import request
from devfix.analysis.devices.dropped import dropped_move
from devfix.analysis.devices.guards import tests_type
from devfix.analysis.devices.meetings import meet, operand
from devfix.analysis.devices.modules import add_items, of_one_option
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import follow, on_cpu, unknown_call
from devfix.analysis.devices.values import (
    ARRAY,
    SHAPE,
    Array,
    Batch,
    Device,
    Loader,
    Module,
    Opaque,
    Tensor,
    Weight,
)
from devfix.analysis.index.contents import words_of
from devfix.analysis.index.syntax import callee_name, last_name, method_name
from devfix.analysis.python.containers import mapping_method
from devfix.analysis.python.interpreter import METHODS, Exit
from devfix.analysis.python.names import bind
from devfix.analysis.python.values import (
    NUMBER,
    UNKNOWN,
    Argument,
    Call,
    Map,
    Method,
    Seq,
    Unknown,
    Value,
    members,
)
from devfix.data.facts import MoveOnNonTensor
from devfix.data.sites import PART_OF_BATCH
from devfix.libraries import pytorch
from devfix.libraries.stdlib import ENTERS_CONTEXT


def named(run: Run, value: Value, target: ast.Name, source: ast.expr | None, looped: bool) -> Value:
    if source is not None and isinstance(value, Module) and value in run.world.pickled:
        value.assigned.setdefault("bound", run.site(source))
    if looped or _is_fresh_batch(value) or (source is None and _is_part_of_batch(value)):
        value = _from_batch(run, value, target)
    elif isinstance(source, ast.Name) or not isinstance(value, Opaque):
        value = follow(run, value, "bound", source)
    if looped and isinstance(value, Opaque):
        value.looped = True
    return value


def unpacked(run: Run, whole: Unknown, looped: bool) -> Value:
    assert isinstance(whole, Opaque)
    item = run.opaque(whole.at, whole)
    item.foreign, item.checkpoint = whole.foreign, whole.checkpoint
    item.unpacked = looped or whole.looped
    item.rank = item.rank if item.unpacked or not whole.tensor_level() else None
    return item


def _is_fresh_batch(value: Value) -> bool:
    trail = value.at.trail if isinstance(value, Tensor) and value.at else None
    return trail is not None and trail.event == "batch" and isinstance(trail.site.node, ast.Call)


def _is_part_of_batch(value: Value) -> bool:
    trail = value.at.trail if isinstance(value, Tensor) and value.at else None
    return trail is not None and trail.detail == PART_OF_BATCH


def _from_batch(run: Run, value: Value, target: ast.Name) -> Value:
    """A loader's tensor starts its trail at the loop variable, so each variable is one cause."""
    if isinstance(value, Map):
        for loader in run.world.loaders:
            if isinstance(loader.batch, Map) and loader.batch.cells == value.cells:
                loader.targets.append(run.site(target))
    if isinstance(value, (Map, Seq)) and any(map(_is_fresh_batch, members(value))):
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
        if isinstance(item, Tensor) and item.at and _is_fresh_batch(item):
            return replace(item, at=item.at.then(step))
        return item

    if isinstance(batch, Seq):
        return run.sequence(batch.kind, map(restart, batch.items.members), batch.items.exact)
    return type(batch)(run.mapping((key, restart(it)) for key, it in batch.cells.items()).cells)


def update(run: Run, node: ast.AugAssign, target: Argument, operand: Argument) -> bool:
    if isinstance(target.value, Module):
        add_items(run, target.value, run.iterate(operand.whole, node.value), node.value)
        return True
    if not isinstance(target.value, (Tensor, Weight)):
        return False
    at = meet(run, node.target, (target, operand), "update")
    if on_cpu(target.value.at) and at and not on_cpu(at) and isinstance(node.target, ast.Name):
        bind(run, node.target.id, Tensor(None))  # reported; one bug is one finding
    return True


def discard(run: Run, node: ast.expr) -> Exit | None:
    for part in node.elts if isinstance(node, ast.Tuple) else [node]:
        if isinstance(part, ast.Call) and method_name(part) in pytorch.MOVE_METHODS:
            dropped_move(run, part, run.seen(part))
    entered = (
        node.args if isinstance(node, ast.Call) and callee_name(node) == ENTERS_CONTEXT else ()
    )
    if any(isinstance(run.seen(context), Device) for context in entered):
        run.world.default = None  # until the `with` statement of its `ExitStack` ends
    return Exit.RAISE if run.fatal_call is node and not run.machine.cuda_gpus else None


@contextmanager
def within(run: Run, context: ast.expr) -> Iterator[Value]:
    world = run.world
    saved = world.default, world.current_gpu
    value = run.eval(context)
    if isinstance(value, Device):
        world.default = request(run, value.at, context)
    elif guesses.PLACING_CONTEXT.is_in(callee_name(context) or last_name(context)):
        world.default = world.default if "cuda" in words_of(context) else None
    yield value
    world.default, world.current_gpu = saved


def call_unknown_method(run: Run, method: Method, call: Call) -> Value:
    receiver, name = method.receiver, method.name
    if name in pytorch.MOVE_METHODS and isinstance(receiver, (Seq, Map, Array, Loader)):
        is_known = getattr(receiver, "kind", "") != "iterator"
        # Under an undecided test the program may well have looked at the type first.
        if is_known and not any(tests_type(guard.test) for guard in run.path):
            moved = operand(run, Argument(receiver, method.node))
            run.report(
                MoveOnNonTensor(run.site(call.node), run.machine.gpus, moved), of_one_option(run)
            )
        if isinstance(receiver, Seq):
            return run.opaque()
    elif isinstance(receiver, Array):
        return ARRAY if name in ("astype", "reshape", "copy", "transpose") else UNKNOWN
    if receiver is SHAPE and name == "numel":
        return NUMBER
    run.escape(receiver)
    return unknown_call(run, call, foreign=True)


@METHODS.on(Batch)
def _batch_method(run: Run, batch: Batch, method: Method, call: Call) -> Value:
    if method.name not in pytorch.MOVE_METHODS:
        return mapping_method(run, batch, method, call)
    for key, item in list(batch.cells.items()):
        if isinstance(item, Tensor):
            run.store(batch.cells, key, run.call(Method(item, method.name, None), call))
    return batch
