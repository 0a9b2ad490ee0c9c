"""Lists, tuples and dicts."""

from __future__ import annotations

import ast

from devfix.analysis.python.classes import find_member
from devfix.analysis.python.interpreter import (
    EXPRESSIONS,
    ITEMS_READ,
    ITEMS_WRITTEN,
    METHODS,
    Interpreter,
)
from devfix.analysis.python.joins import across, bounded, join, join_all
from devfix.analysis.python.values import (
    ANY_NAME,
    ITEMS,
    NONE,
    REST,
    UNKNOWN,
    Argument,
    Call,
    Const,
    Instance,
    Items,
    Map,
    Method,
    Ref,
    Seq,
    Text,
    Union,
    Value,
    alternatives,
)

# The detail of a step in which a value is put into a list.
IN_LIST = "in a list"


def any_member(run: Interpreter, held: tuple[Value, ...]) -> Value:
    value = join_all(run, held)
    return run.opaque() if value is UNKNOWN else value


def item_of(run: Interpreter, container: Seq | Map, key: Value, index: ast.expr | None) -> Value:
    if isinstance(container, Map):
        if isinstance(key, Const):
            found = container.cells.get(key.value) or container.cells.get(REST, UNKNOWN)
            return run.opaque() if found is UNKNOWN else found
        return any_member(run, tuple(container.cells.values()))
    return pick(run, container.items, container.kind, key, index)


def pick(run: Interpreter, items: Items, kind: str, key: Value, index: ast.expr | None) -> Value:
    held = items.members
    if isinstance(index, ast.Slice):
        bounds = [NONE if b is None else run.seen(b) for b in (index.lower, index.upper)]
        numbers = [b.value for b in bounds if isinstance(b, Const)]
        if items.exact and not index.step and len(numbers) == 2:
            start, stop = (n if isinstance(n, int) else None for n in numbers)
            return run.sequence(kind, held[start:stop])
        return run.sequence(kind, (any_member(run, held),), False)
    if isinstance(key, Const) and isinstance(key.value, int) and items.exact:
        return held[key.value] if -len(held) <= key.value < len(held) else UNKNOWN
    return any_member(run, held)


def put(run: Interpreter, container: Seq | Map, key: Value, value: Value) -> None:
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


def _overwrite(run: Interpreter, held: list[Value], value: Value) -> Value:
    """What any item is after a write under an unknown key."""
    return join_all(run, (value, *(item for item in held if item is not NONE)))


def concatenate(run: Interpreter, left: Value, right: Value) -> Seq:
    first, second = run.iterate(left, None), run.iterate(right, None)
    held = first.members + second.members
    kind = left.kind if isinstance(left, Seq) else right.kind if isinstance(right, Seq) else "list"
    exact = first.exact and second.exact and not run.loops and len(held) <= 16
    return run.sequence(kind, bounded(run, held), exact)


def grow(run: Interpreter, sequence: Seq, added: Items) -> None:
    held = sequence.items.members + added.members
    exact = sequence.items.exact and added.exact and not run.loops and len(held) <= 16
    run.store(sequence.cells, ITEMS, Items(bounded(run, held), exact))


@METHODS.on(Seq)
def _sequence_method(run: Interpreter, sequence: Seq, method: Method, call: Call) -> Value:
    name = method.name
    if name in ("append", "add", "insert", "appendleft") and call.arguments:
        last = call.arguments[-1]
        kept = run.follow(last.whole, "stored", last.node, IN_LIST)
        grow(run, sequence, Items((kept,), name == "append"))
    elif name == "extend" and call.arguments:
        argument = call.arguments[0]
        grow(run, sequence, run.iterate(argument.whole, argument.node))
    elif name == "copy":
        return run.sequence(sequence.kind, sequence.items.members, sequence.items.exact)
    elif name in ("pop", "sort", "reverse", "remove", "popleft"):
        run.store(sequence.cells, ITEMS, Items(sequence.items.members, False))
        return any_member(run, sequence.items.members)
    elif name == "clear":
        run.store(sequence.cells, ITEMS, Items((), True))
    else:
        return run.call_unknown_method(method, call)
    return NONE


@METHODS.on(Map)
def mapping_method(run: Interpreter, mapping: Map, method: Method, call: Call) -> Value:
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
        added.update((keyword, argument.whole) for keyword, argument in call.keywords.items())
        for keyword, value in added.items():
            put(run, mapping, UNKNOWN if keyword is REST else Const(keyword), value)
        return NONE
    return run.call_unknown_method(method, call)


@EXPRESSIONS.on(ast.Subscript)
def _subscript(run: Interpreter, node: ast.Subscript) -> Value:
    value, key = run.eval(node.value), run.eval(node.slice)
    result: Value = ITEMS_READ[type(value)](run, value, key, node)
    return result


@ITEMS_READ.on(Value)
def _item_of_anything(run: Interpreter, value: Value, key: Value, node: ast.Subscript) -> Value:
    if isinstance(value, Ref) and value.name.endswith(".__dict__"):
        return run.attribute(Ref(value.name.removesuffix(".__dict__")), ANY_NAME)
    return run.opaque()


@ITEMS_READ.on(Union)
def _item_of_either(run: Interpreter, union: Union, key: Value, node: ast.Subscript) -> Value:
    return across(run, union, lambda value: ITEMS_READ[type(value)](run, value, key, node))


@ITEMS_READ.on(Seq, Map)
def _item_of_container(
    run: Interpreter, value: Seq | Map, key: Value, node: ast.Subscript
) -> Value:
    return item_of(run, value, key, node.slice)


@ITEMS_READ.on(Instance)
def item_of_instance(run: Interpreter, value: Instance, key: Value, node: ast.Subscript) -> Value:
    if method := find_member(run, value, "__getitem__"):
        return run.call(method, Call(node, [Argument(key, None)], {}))
    run.escape(value)
    return run.opaque()


@ITEMS_WRITTEN.on(Value)
def _write_to_anything(
    run: Interpreter, target: Value, key: Value, node: ast.Subscript, argument: Argument
) -> None:
    run.escape(argument.whole)
    run.escape(target)


@ITEMS_WRITTEN.on(Union)
def _write_to_either(
    run: Interpreter, union: Union, key: Value, node: ast.Subscript, argument: Argument
) -> None:
    principal = run.principal(union)
    for target in alternatives(principal):
        ITEMS_WRITTEN[type(target)](run, target, key, node, argument)


@ITEMS_WRITTEN.on(Seq, Map)
def _write_to_container(
    run: Interpreter, target: Seq | Map, key: Value, node: ast.Subscript, argument: Argument
) -> None:
    put(run, target, UNKNOWN if isinstance(node.slice, ast.Slice) else key, argument.whole)
