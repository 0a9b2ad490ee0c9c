"""Reading and writing through a subscript."""

from __future__ import annotations

import ast

from devfix.flow.classes import find_member
from devfix.flow.containers import item_of, pick, put
from devfix.flow.iteration import iterate
from devfix.flow.meetings import clash, is_tensor, meet, require_cpu, whereabouts
from devfix.flow.modules import attach
from devfix.flow.names import ref
from devfix.flow.run import EXPRESSIONS, Run
from devfix.flow.trails import escape, on_cpu, pin
from devfix.flow.values import (
    ARRAY,
    LIKELY,
    NUMBER,
    SHAPE,
    UNKNOWN,
    Argument,
    At,
    Call,
    Const,
    Dataset,
    Instance,
    Map,
    Module,
    Opaque,
    Ref,
    Seq,
    StateDict,
    Tensor,
    Text,
    Value,
    Weight,
)
from devfix.known import Place
from devfix.pytorch import MODULE_LISTS, SOME


def _parts(run: Run, node: ast.Subscript, key: Value) -> list[Argument]:
    if isinstance(node.slice, ast.Tuple):
        return [Argument(run.frame.seen.get(part, UNKNOWN), part) for part in node.slice.elts]
    return [Argument(key, node.slice)]


def _is_index_tensor(value: Value) -> bool:
    return isinstance(value, (Tensor, Weight, Opaque)) and bool(value.rank)


@EXPRESSIONS.on(ast.Subscript)
def _subscript(run: Run, node: ast.Subscript) -> Value:
    value = run.eval(node.value)
    key = run.eval(node.slice)
    if value is SHAPE:
        return SHAPE if isinstance(node.slice, ast.Slice) else NUMBER
    if isinstance(value, (Tensor, Weight, Opaque)):
        return _index(run, node, value, key)
    if isinstance(value, (Seq, Map)):
        return item_of(run, value, key, node.slice)
    if isinstance(value, Dataset):
        return value.sample
    if isinstance(value, StateDict):
        return Tensor(value.at, None)
    if isinstance(value, Instance):
        if method := find_member(run, value, "__getitem__"):
            return run.call(method, Call(node, [Argument(key, None)], {}))
        if isinstance(value, Module) and value.layer in MODULE_LISTS:
            return pick(run, iterate(run, value, None), "iterator", key, node.slice)
        if isinstance(value, Module) and isinstance(key, Const) and isinstance(key.value, str):
            return run.attribute(value, key.value)
        escape(run, value)
    if value is ARRAY:
        if isinstance(key, Tensor) and key.rank:
            require_cpu(run, node, Argument(key, node.slice), key, "indexing an array", "numpy")
        return ARRAY if isinstance(node.slice, ast.Slice) else UNKNOWN
    if isinstance(value, Ref) and value.name == "torchvision.models.__dict__":
        return ref("torchvision.models.model")
    return run.opaque()


def _index(run: Run, node: ast.Subscript, value: Tensor | Weight | Opaque, key: Value) -> Value:
    at = whereabouts(value)
    if isinstance(value, Opaque) and isinstance(key, (Const, Text)):
        name = key.value if isinstance(key, Const) else key.pattern
        if isinstance(name, str):
            value.not_tensor = True
            return part_of(run, value, f"[{name}]", cached=isinstance(key, Const))
    parts = _parts(run, node, key)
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
    result.rank = rank if not at or not at.presumed else rank or value.rank
    return result


def part_of(run: Run, value: Opaque, key: str, cached: bool = True) -> Value:
    """An attribute or a named item of an unknown thing: the same one each time it is read."""
    part = value.cells.get(key)
    if part is None:
        part = Opaque(value.born, None if value.moved else value.at, foreign=value.foreign)
        part.checkpoint, part.rank = value.checkpoint, value.rank
        part.unpacked = value.looped and key.startswith("[")
        if cached:
            value.cells[key] = part
    return part


def _index_cpu_table(
    run: Run, node: ast.Subscript, table: Argument, at: At, parts: list[Argument]
) -> At | None:
    for part in parts:
        index = part.value
        there = whereabouts(index) if isinstance(index, (Tensor, Weight, Opaque)) else None
        if there is None or not _is_index_tensor(index):
            continue
        if on_cpu(there):
            pin(run, there)
            run.survey.on_cpu.add(node)
            continue
        clash(run, node, "index", table, at, part, there)
        if is_tensor(index) and not at.presumed:
            # A new source: moving this result says nothing about where the index was.
            return At(Place(there.place.kind, there.place.index, run.tick()), None, there.guards)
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
        elif value is NUMBER or isinstance(value, Const):
            rank = rank - 1 if rank and rank != SOME else None
        else:
            keeps = (
                keeps or isinstance(value, Seq) or (_is_index_tensor(value) and is_tensor(value))
            )
            rank = None
    return rank or (SOME if keeps else rank)


def write(run: Run, node: ast.Subscript, argument: Argument) -> None:
    target = run.eval(node.value)
    key = run.eval(node.slice)
    value = argument.value
    if isinstance(target, (Seq, Map)):
        put(run, target, UNKNOWN if isinstance(node.slice, ast.Slice) else key, value)
    elif target is ARRAY:
        # One element is written with `float()`, which works on any device.
        rank = value.rank if isinstance(value, Tensor) else None
        if rank and (rank != SOME or isinstance(node.slice, ast.Slice)):
            require_cpu(run, node, argument, value, "writing to an array", "numpy")
    elif isinstance(target, Module):
        attach(run, target, str(key.value) if isinstance(key, Const) else None, argument)
    elif isinstance(target, (Tensor, Weight)) or (
        isinstance(target, Opaque) and target.tensor_level() and not target.not_tensor
    ):
        # Slices copy across devices, and an index is moved; values put in by index are not.
        parts = _parts(run, node, key)
        by_tensor = any(_is_index_tensor(part.value) and is_tensor(part.value) for part in parts)
        if by_tensor and getattr(value, "rank", None) and is_tensor(value):
            meet(run, node, (Argument(target, node.value), argument), "update")
    elif isinstance(target, Opaque) and isinstance(key, Const) and isinstance(key.value, str):
        run.store(target.cells, f"[{key.value}]", value)
    else:
        escape(run, value)
        escape(run, target)
        if isinstance(target, Opaque) and not target.tensor_level():
            target.at = None  # it may be a dict whose items are being moved one by one
