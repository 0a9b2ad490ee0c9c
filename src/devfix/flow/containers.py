"""Lists, tuples and dicts."""

from __future__ import annotations

import ast

from devfix.facts import MoveOnNonTensor, Step
from devfix.flow.guards import tests_type
from devfix.flow.iteration import iterate
from devfix.flow.joins import bounded, join, join_all
from devfix.flow.meetings import operand
from devfix.flow.run import METHODS, Run
from devfix.flow.trails import escape, follow, pin, unknown_call
from devfix.flow.values import (
    ITEMS,
    NONE,
    REST,
    UNKNOWN,
    Argument,
    Call,
    Const,
    Items,
    Map,
    Method,
    Module,
    Opaque,
    Seq,
    Tensor,
    Text,
    Value,
)
from devfix.pytorch import MOVE_METHODS


def any_member(run: Run, held: tuple[Value, ...]) -> Value:
    value = join_all(run, held)
    return run.opaque() if value is UNKNOWN else value


def item_of(run: Run, container: Seq | Map, key: Value, index: ast.expr | None) -> Value:
    if isinstance(container, Map):
        if isinstance(key, Const):
            found = container.cells.get(key.value) or container.cells.get(REST, UNKNOWN)
            return run.opaque() if found is UNKNOWN else found
        return any_member(run, tuple(container.cells.values()))
    return pick(run, container.items, container.kind, key, index)


def pick(run: Run, items: Items, kind: str, key: Value, index: ast.expr | None) -> Value:
    held = items.members
    if isinstance(index, ast.Slice):
        bounds = [NONE if b is None else run.frame.seen.get(b) for b in (index.lower, index.upper)]
        numbers = [b.value for b in bounds if isinstance(b, Const)]
        if items.exact and not index.step and len(numbers) == 2:
            start, stop = (n if isinstance(n, int) else None for n in numbers)
            return run.sequence(kind, held[start:stop])
        return run.sequence(kind, (any_member(run, held),), False)
    if isinstance(key, Const) and isinstance(key.value, int) and items.exact:
        return held[key.value] if -len(held) <= key.value < len(held) else UNKNOWN
    return any_member(run, held)


def put(run: Run, container: Seq | Map, key: Value, value: Value) -> None:
    if isinstance(container, Seq):
        held = list(container.items.members)
        position = key.value if isinstance(key, Const) and container.items.exact else None
        if isinstance(position, int) and -len(held) <= position < len(held):
            held[position] = value
            run.store(container.cells, ITEMS, Items(tuple(held), True))
        else:
            run.store(container.cells, ITEMS, Items((_overwrite(run, held, value),), False))
    elif isinstance(key, Const):
        run.store(container.cells, key.value, value)
    else:
        value = _overwrite(run, list(container.cells.values()), value)
        for name in list(container.cells):
            run.store(container.cells, name, UNKNOWN)
        run.store(container.cells, REST, value)


def _overwrite(run: Run, held: list[Value], value: Value) -> Value:
    """What any item is after a write under an unknown key."""
    return join_all(run, (value, *(item for item in held if item is not NONE)))


def concatenate(run: Run, left: Value, right: Value) -> Seq:
    first, second = iterate(run, left, None), iterate(run, right, None)
    held = first.members + second.members
    kind = left.kind if isinstance(left, Seq) else right.kind if isinstance(right, Seq) else "list"
    exact = first.exact and second.exact and not run.loops and len(held) <= 16
    return run.sequence(kind, bounded(run, held), exact)


def grow(run: Run, sequence: Seq, added: Items) -> None:
    held = sequence.items.members + added.members
    exact = sequence.items.exact and added.exact and not run.loops and len(held) <= 16
    run.store(sequence.cells, ITEMS, Items(bounded(run, held), exact))


def _kept(run: Run, argument: Argument) -> Value:
    """A value as a list holds it. One on the GPU remembers where it was put in."""
    value, node = argument.value, argument.node
    at = value.at if isinstance(value, (Tensor, Opaque)) else None
    if node is None or at is None or at.place.kind == "cpu":
        return follow(run, value, "stored", node)
    at = at.then(Step("stored", run.site(node), at.trail))
    if isinstance(value, Tensor):
        return Tensor(at, value.rank, value.dtype)
    assert isinstance(value, Opaque)
    return value if value.not_tensor or value._cells else run.opaque(at, value)


def report_move(run: Run, receiver: Value, method: Method, call: Call) -> None:
    fact = MoveOnNonTensor(
        run.site(call.node), run.machine, operand(run, Argument(receiver, method.node))
    )
    # Under an undecided test the program may well have looked at the type first.
    if not any(tests_type(guard.test) for guard in run.path):
        run.report(fact)


@METHODS.on(Seq)
def _sequence_method(run: Run, sequence: Seq, method: Method, call: Call) -> Value:
    name = method.name
    if name in ("append", "add", "insert", "appendleft") and call.arguments:
        grow(run, sequence, Items((_kept(run, call.arguments[-1]),), name == "append"))
    elif name == "extend" and call.arguments:
        argument = call.arguments[0]
        grow(run, sequence, iterate(run, argument.value, argument.node))
    elif name == "copy":
        return run.sequence(sequence.kind, sequence.items.members, sequence.items.exact)
    elif name in MOVE_METHODS:
        if sequence.kind != "iterator":
            report_move(run, sequence, method, call)
        return run.opaque()
    elif name in ("pop", "sort", "reverse", "remove", "popleft"):
        run.store(sequence.cells, ITEMS, Items(sequence.items.members, False))
        return any_member(run, sequence.items.members)
    elif name == "clear":
        run.store(sequence.cells, ITEMS, Items((), True))
    else:
        return unknown_call(run, call)
    return NONE


@METHODS.on(Map)
def _mapping_method(run: Run, mapping: Map, method: Method, call: Call) -> Value:
    name, cells = method.name, mapping.cells
    key = call.value(0) or UNKNOWN
    if name in ("items", "values", "keys"):
        pairs = [(Text("*") if k is REST else Const(k), v) for k, v in cells.items()]
        held = [
            run.sequence("tuple", pair) if name == "items" else pair[name == "values"]
            for pair in pairs
        ]
        return run.sequence("iterator", held, REST not in cells)
    if name in ("get", "pop", "setdefault"):
        default = call.value(1, "default") or NONE
        if isinstance(key, Const) and key.value not in cells and REST not in cells:
            found = default
        elif isinstance(key, Const) and key.value in cells:
            found = cells[key.value]
        else:
            found = join(run, item_of(run, mapping, key, None), default)
        if name == "setdefault":
            put(run, mapping, key, found)
        elif name == "pop" and isinstance(key, Const):
            run.store(cells, key.value, None)
        return found
    if name == "copy":
        return run.mapping(cells.items())
    if name == "update" and not call.spread and (isinstance(key, Map) or not call.arguments):
        added = dict(key.cells) if isinstance(key, Map) else {}
        added.update((keyword, argument.value) for keyword, argument in call.keywords.items())
        for keyword, value in added.items():
            put(run, mapping, UNKNOWN if keyword is REST else Const(keyword), value)
        return NONE
    if name in MOVE_METHODS and mapping.movable:
        for keyword, item in list(cells.items()):
            if isinstance(item, Tensor):
                run.store(cells, keyword, run.call(Method(item, name, None), call))
        return mapping
    if name in MOVE_METHODS:
        report_move(run, mapping, method, call)
    for item in cells.values():
        if not isinstance(item, Module):
            pin(run, getattr(item, "at", None))
    escape(run, mapping)
    return unknown_call(run, call)
