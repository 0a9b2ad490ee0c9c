"""What a loop over a value gets."""

from __future__ import annotations

import ast
from collections.abc import Hashable

from devfix.analysis.python.classes import find_member
from devfix.analysis.python.interpreter import ITERATIONS, Interpreter
from devfix.analysis.python.joins import across, join_all
from devfix.analysis.python.values import (
    NUMBER,
    REST,
    UNKNOWN,
    Call,
    Const,
    Instance,
    Items,
    Map,
    Seq,
    Text,
    Union,
    Value,
)

_LONGEST_UNROLLED = 8
# Objects are not joined, since a change to the join would have to reach each of them.
_MOST_OBJECTS = 32


def one_of(*values: Value) -> Items:
    return Items(values, False)


@ITERATIONS.on(Value)
def _anything(run: Interpreter, value: Value, node: ast.expr | None) -> Items:
    return one_of(run.opaque())


@ITERATIONS.on(Seq)
def _sequence(run: Interpreter, value: Seq, node: ast.expr | None) -> Items:
    return value.items


@ITERATIONS.on(Map)
def _keys(run: Interpreter, value: Map, node: ast.expr | None) -> Items:
    keys = [Text("*") if key is REST else Const(key) for key in value.cells]
    return Items(tuple(keys), REST not in value.cells)


@ITERATIONS.on(Instance)
def iterate_instance(run: Interpreter, value: Instance, node: ast.expr | None) -> Items:
    if node is not None:
        if method := find_member(run, value, "__iter__"):
            result = run.call(method, Call(node, [], {}))
            if isinstance(result, Seq):
                return result.items
        run.escape(value)
    return one_of(run.opaque())


@ITERATIONS.on(Union)
def _either(run: Interpreter, value: Union, node: ast.expr | None) -> Items:
    items = across(run, value, lambda option: run.iterate(option, node))
    return items if isinstance(items, Items) else one_of(UNKNOWN)


def turns_over(run: Interpreter, items: Items) -> Items:
    """The turns to take: one for each member, or where there are many, for each kind of member."""
    held = items.members
    if len(held) < 2:
        return items
    if run.unrolled < 2:
        if len(held) <= _LONGEST_UNROLLED and not all(map(_is_plain, held)):
            return items
        if len(held) <= _MOST_OBJECTS and all(isinstance(item, Instance) for item in held):
            return items
        # Joined with one that is somewhere else, a member would be nowhere.
        alike: dict[Hashable, list[Value]] = {}
        for item in held:
            alike.setdefault(run.outline(item), []).append(item)
        if len(alike) <= _LONGEST_UNROLLED:
            return one_of(*(join_all(run, group) for group in alike.values()))
    return one_of(join_all(run, held))


def _is_plain(value: Value) -> bool:
    return value is NUMBER or (isinstance(value, Const) and not isinstance(value.value, str))
