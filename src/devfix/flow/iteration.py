"""What a loop over a value gets."""

from __future__ import annotations

import ast
import re

from devfix.flow.classes import find_member
from devfix.flow.devices import last_name
from devfix.flow.joins import join_all
from devfix.flow.meetings import whereabouts
from devfix.flow.run import Run
from devfix.flow.trails import escape
from devfix.flow.values import (
    ARRAY,
    ITEMS,
    NUMBER,
    REST,
    SHAPE,
    UNKNOWN,
    At,
    Call,
    Const,
    Dataset,
    Instance,
    Items,
    Loader,
    Map,
    Module,
    Opaque,
    Parameters,
    Seq,
    Tensor,
    Text,
    Value,
    Weight,
    home,
)
from devfix.flow.views import children, leaves
from devfix.known import CPU
from devfix.pytorch import MODULE_DICTS, MODULE_LISTS, SOME

_LOADER_NAME = re.compile(r"(?i).*loader|(?:.*_)?dl")
_LONGEST_UNROLLED = 8


def one_of(*values: Value) -> Items:
    return Items(values, False)


def lower_rank(rank: int | None) -> int | None:
    return rank - 1 if rank and rank != SOME else None


def iterate(run: Run, value: Value, node: ast.expr | None) -> Items:
    if isinstance(value, Seq):
        return value.items
    if isinstance(value, Opaque):
        return one_of(_opaque_item(run, value, node))
    if isinstance(value, (Tensor, Weight)):
        return one_of(Tensor(whereabouts(value), lower_rank(value.rank)))
    if isinstance(value, Map):
        keys = [Text("*") if key is REST else Const(key) for key in value.cells]
        return Items(tuple(keys), REST not in value.cells)
    if isinstance(value, Loader):
        return one_of(value.batch)
    if isinstance(value, Dataset):
        return one_of(value.sample)
    if isinstance(value, Parameters):
        return one_of(first_weight(run, value.owner))
    if isinstance(value, Module) and value.layer in MODULE_LISTS:
        held = [item for item in children(value.cells) if not isinstance(item, Const)]
        items = value.cells.get(ITEMS)
        return Items(tuple(held), isinstance(items, Items) and items.exact)
    if isinstance(value, Instance) and node is not None:
        if getattr(value, "layer", "") not in MODULE_DICTS and (
            method := find_member(run, value, "__iter__")
        ):
            result = run.call(method, Call(node, [], {}))
            if isinstance(result, Seq):
                return result.items
        escape(run, value)
    return one_of(NUMBER if value is SHAPE else ARRAY if value is ARRAY else run.opaque())


def _opaque_item(run: Run, value: Opaque, node: ast.expr | None) -> Opaque:
    if node is not None and _LOADER_NAME.fullmatch(last_name(node)):
        return run.opaque(At(CPU, run.step("batch", node), presumed=run.survey.batches))
    item = run.opaque(value.at, value)
    item.rank, item.foreign, item.checkpoint = None, value.foreign, value.checkpoint
    return item


def first_weight(run: Run, owner: Module | Opaque) -> Value:
    """One parameter that stands for all of a module's, if they are together."""
    if isinstance(owner, Opaque):
        return Weight(owner.cells, SOME, True)
    held = leaves(owner)
    places = [at and at.place for at in (home(leaf.cells) for leaf in held)]
    if not held:
        return Weight(owner.cells, SOME, True, owner)
    if any(place != places[0] for place in places):
        return UNKNOWN
    return Weight(held[0].cells, SOME, True, owner)


def each(run: Run, items: Items) -> Items:
    """The turns that flow takes: one for each member where they differ, else one for all."""
    held = items.members
    if len(held) < 2:
        return items
    if len(held) <= _LONGEST_UNROLLED and run.unrolled < 2 and not all(map(_is_plain, held)):
        return items
    if all(isinstance(item, Module) for item in held) and run.unrolled < 2 and len(held) <= 32:
        return items
    return one_of(join_all(run, held))


def _is_plain(value: Value) -> bool:
    return value is NUMBER or (isinstance(value, Const) and not isinstance(value.value, str))
