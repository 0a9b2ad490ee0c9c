"""Reading and writing through a subscript."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis.devices.iteration import fresh_sample
from devfix.analysis.devices.meetings import clash, is_tensor, require_cpu, whereabouts
from devfix.analysis.devices.modules import attach
from devfix.analysis.devices.operands import write_by_index
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import on_cpu, pin
from devfix.analysis.devices.values import (
    ARRAY,
    HOME,
    LIKELY,
    PART,
    SHAPE,
    TENSOR_LIKE,
    Array,
    At,
    Dataset,
    Module,
    Opaque,
    Shape,
    StateDict,
    Tensor,
    Weight,
)
from devfix.analysis.index.syntax import last_name
from devfix.analysis.python.classes import find_member
from devfix.analysis.python.containers import item_of_instance, pick
from devfix.analysis.python.interpreter import ITEMS_READ, ITEMS_WRITTEN
from devfix.analysis.python.store import Cells
from devfix.analysis.python.values import (
    NUMBER,
    UNKNOWN,
    Argument,
    Const,
    Seq,
    Text,
    Value,
    is_number,
    is_number_or_constant,
)
from devfix.libraries.pytorch import MODULE_LISTS, SOME


def _parts(run: Run, node: ast.Subscript, key: Value) -> list[Argument]:
    if isinstance(node.slice, ast.Tuple):
        return [Argument(run.seen(part), part) for part in node.slice.elts]
    return [Argument(key, node.slice)]


def _is_index_tensor(value: Value) -> bool:
    return isinstance(value, TENSOR_LIKE) and bool(value.rank)


def _picks(index: Value) -> bool:
    """Whether an index picks elements one by one, as a tensor or a list of numbers does."""
    if isinstance(index, Seq):
        held = index.items.members
        return index.kind == "list" and bool(held) and all(map(is_number, held))
    return _is_index_tensor(index) and is_tensor(index)


@ITEMS_READ.on(Shape)
def _size(run: Run, value: Shape, key: Value, node: ast.Subscript) -> Value:
    return SHAPE if isinstance(node.slice, ast.Slice) else NUMBER


@ITEMS_READ.on(Dataset)
def _sample(run: Run, value: Dataset, key: Value, node: ast.Subscript) -> Value:
    return value if isinstance(node.slice, ast.Slice) else fresh_sample(run, value.sample)


@ITEMS_READ.on(StateDict)
def _entry(run: Run, value: StateDict, key: Value, node: ast.Subscript) -> Value:
    if value.checkpoint:
        value.checkpoint.direct = True
    return Tensor(value.at, None)


@ITEMS_READ.on(Module)
def _layer(run: Run, value: Module, key: Value, node: ast.Subscript) -> Value:
    if find_member(run, value, "__getitem__") is None:
        if value.layer in MODULE_LISTS:
            return pick(run, run.iterate(value, None), "iterator", key, node.slice)
        if isinstance(key, Const) and isinstance(key.value, str):
            return run.attribute(value, key.value)
        if value.layer == PART and value.weighted:  # some of the layers of a library's model
            part = Module(None, Cells(run.clock), layer=PART, weighted=True, parent=value)
            part.cells[HOME] = value.cells[HOME]
            return part
    return item_of_instance(run, value, key, node)


@ITEMS_READ.on(Array)
def _of_array(run: Run, value: Array, key: Value, node: ast.Subscript) -> Value:
    if isinstance(key, Tensor) and key.rank:
        require_cpu(run, node, Argument(key, node.slice), key, "indexing an array", "numpy")
    return ARRAY if isinstance(node.slice, ast.Slice) else UNKNOWN


def _is_old_scalar(value: Tensor | Weight | Opaque, key: Value, node: ast.Subscript) -> bool:
    """Before torch 0.4, `loss.data[0]` was the way to get a number. Since then it raises."""
    if not isinstance(key, Const) or key.value != 0:
        return False
    is_sized = not isinstance(value, Opaque) and bool(value.rank) and value.rank != SOME
    return value.rank == 0 or (last_name(node.value) == "data" and not is_sized)


@ITEMS_READ.on(Tensor, Weight, Opaque)
def _index(run: Run, value: Tensor | Weight | Opaque, key: Value, node: ast.Subscript) -> Value:
    if _is_old_scalar(value, key, node):
        return UNKNOWN
    at = whereabouts(value)
    if isinstance(value, Opaque) and isinstance(key, (Const, Text)):
        name = key.value if isinstance(key, Const) else key.pattern
        if isinstance(name, str):
            value.not_tensor = True
            return part_of(run, value, f"[{name}]", cached=isinstance(key, Const))
    parts = _parts(run, node, key)
    run.note_lookup(value, parts)
    if isinstance(value, Opaque) and len(parts) > 1 and run.frame.in_module:
        value.evidence = value.evidence or LIKELY  # no list takes several indices
    if at is not None and on_cpu(at):
        at = _index_cpu_table(run, node, Argument(value, node.value), at, parts)
    elif at is None:
        for part in parts:
            pin(run, getattr(part.value, "at", None))
    rank = _rank_after(value.rank, parts)
    if not isinstance(value, Opaque):
        return Tensor(at, rank, value.dtype)
    result = run.opaque(at, value)
    result.foreign, result.checkpoint = value.foreign, value.checkpoint
    result.is_slice = all(isinstance(part.node, ast.Slice) for part in parts)
    result.rank = rank if not at or not at.presumed else rank or value.rank
    return result


def part_of(run: Run, value: Opaque, key: str, cached: bool = True) -> Value:
    """An attribute or a named item of an unknown thing: the same one each time it is read."""
    part = value.cells.get(key)
    if part is None:
        part = Opaque(value.born, None if value.moved else value.at, foreign=value.foreign)
        part.checkpoint, part.rank, part.is_option = value.checkpoint, value.rank, value.is_option
        part.owning_layer = value.owning_layer
        part.unpacked = value.looped and key.startswith("[")
        if cached:
            value.cells[key] = part
    return part


def _index_cpu_table(
    run: Run, node: ast.Subscript, table: Argument, at: At, parts: list[Argument]
) -> At | None:
    for part in parts:
        index = part.value
        there = whereabouts(index) if isinstance(index, TENSOR_LIKE) else None
        if there is None or not _is_index_tensor(index):
            continue
        if on_cpu(there):
            pin(run, there)
            run.note_on_cpu(node)
            continue
        clash(run, node, "index", table, at, part, there)
        if is_tensor(index) and not at.presumed:
            # A new source: moving this result says nothing about where the index was.
            return At(
                replace(there.place, source=run.tick()), None, there.guards, basis=there.basis
            )
    return at


def _rank_after(rank: int | None, parts: list[Argument]) -> int | None:
    keeps = False
    for part in parts:
        value = part.value
        if isinstance(part.node, ast.Slice):
            keeps = True
        elif isinstance(value, Const) and value.value is None:
            keeps, rank = True, SOME if rank in (None, SOME) else (rank or 0) + 1
        elif isinstance(value, Const) and value.value is ...:
            continue
        elif is_number_or_constant(value):
            rank = rank - 1 if rank and rank != SOME else None
        else:
            keeps = (
                keeps
                or isinstance(value, Seq)
                or (isinstance(value, Array) and value.is_sized)
                or (_is_index_tensor(value) and is_tensor(value))
            )
            rank = None
    return rank or (SOME if keeps else rank)


@ITEMS_WRITTEN.on(Array)
def _to_array(run: Run, target: Array, key: Value, node: ast.Subscript, argument: Argument) -> None:
    # One element is written with `float()`, which works on any device.
    rank = argument.value.rank if isinstance(argument.value, Tensor) else None
    if rank and (rank != SOME or isinstance(node.slice, ast.Slice)):
        require_cpu(run, node, argument, argument.value, "writing to an array", "numpy")


@ITEMS_WRITTEN.on(Module)
def _to_module(
    run: Run, target: Module, key: Value, node: ast.Subscript, argument: Argument
) -> None:
    attach(run, target, str(key.value) if isinstance(key, Const) else None, argument)


@ITEMS_WRITTEN.on(Tensor, Weight, Opaque)
def _to_tensor(
    run: Run, target: Tensor | Weight | Opaque, key: Value, node: ast.Subscript, argument: Argument
) -> None:
    if not isinstance(target, Opaque) or (target.tensor_level() and not target.not_tensor):
        run.note_lookup(target, _parts(run, node, key))
        # Slices copy across devices, and an index is moved; values put in by index are not.
        if any(_picks(part.value) for part in _parts(run, node, key)):
            write_by_index(run, node, Argument(target, node.value), argument)
        return
    run.note_item(node, target, argument)
    if isinstance(key, Const) and isinstance(key.value, str):
        run.store(target.cells, f"[{key.value}]", argument.whole)
    else:
        run.escape(argument.whole)
        run.escape(target)
        if not target.tensor_level():
            target.at = None  # it may be a dict whose items are being moved one by one
