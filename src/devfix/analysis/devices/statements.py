"""What assignments, `with` and expression statements do to tensors and modules."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager

from devfix.analysis import guesses
from devfix.analysis.devices.batches import from_batch, is_fresh_batch, is_part_of_batch
from devfix.analysis.devices.device_expressions import request_device
from devfix.analysis.devices.dropped_moves import dropped_move
from devfix.analysis.devices.guards import tests_type
from devfix.analysis.devices.meetings import meet, operand
from devfix.analysis.devices.modules import add_items, of_one_option
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import follow, on_cpu, unknown_call
from devfix.analysis.devices.values import (
    ARRAY,
    FIRST_BOUND,
    SHAPE,
    Array,
    Device,
    Loader,
    Module,
    Opaque,
    Tensor,
    Weight,
)
from devfix.analysis.index.contents import words_of
from devfix.analysis.index.syntax import callee_name, last_name, method_name
from devfix.analysis.python.interpreter import Exit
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
)
from devfix.data.facts import MoveOnNonTensor
from devfix.libraries import pytorch
from devfix.libraries.stdlib import ENTERS_CONTEXT, EXIT_STACK


def named(run: Run, value: Value, target: ast.Name, source: ast.expr | None, looped: bool) -> Value:
    if source is not None and isinstance(value, Module) and value in run.world.pickled:
        value.assigned.setdefault(FIRST_BOUND, run.site(source))
    if looped or is_fresh_batch(value) or (source is None and is_part_of_batch(value)):
        value = from_batch(run, value, target)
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
    """Only a context that chooses a device undoes, at its end, what its body has chosen."""
    world, name = run.world, callee_name(context) or last_name(context)
    default, current_gpu = world.default, world.current_gpu
    value = run.eval(context)
    if isinstance(value, Device):
        world.default = request_device(run, value.at, context)
    elif guesses.PLACING_CONTEXT.is_in(name):
        world.default = world.default if "cuda" in words_of(context) else None
    sets_default = world.default is not default or name == EXIT_STACK
    sets_gpu = world.current_gpu != current_gpu or name == EXIT_STACK
    yield value
    if sets_default:
        world.default = default
    if sets_gpu:
        world.current_gpu = current_gpu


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
