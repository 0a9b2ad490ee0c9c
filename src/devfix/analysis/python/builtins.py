"""Python's built-in functions, and the few of the standard library that carry values."""

from __future__ import annotations

import ast

from devfix.analysis.python.containers import any_member
from devfix.analysis.python.expressions import pattern_of, text
from devfix.analysis.python.interpreter import LIBRARY, Interpreter
from devfix.analysis.python.joins import join_all
from devfix.analysis.python.values import (
    NUMBER,
    REST,
    UNKNOWN,
    Argument,
    Call,
    Const,
    Instance,
    Items,
    Map,
    Partial,
    Seq,
    Super,
    Text,
    Unknown,
    Value,
    is_number_or_constant,
)


def _builtins(names: str) -> list[str]:
    return [f"builtins.{name}" for name in names.split()]


def _items(run: Interpreter, argument: Argument | None) -> Items:
    return run.iterate(argument.whole, argument.node) if argument else Items((), True)


@LIBRARY.on(*_builtins("len int float round ord hash"))
def _number(run: Interpreter, name: str, call: Call) -> Value:
    value = call.value(0)
    if name.endswith("len") and isinstance(value, Seq) and value.items.exact:
        return Const(len(value.items.members))
    is_int = isinstance(value, Const) and type(value.value) is int
    return value if value and is_int and name.endswith("int") else NUMBER


@LIBRARY.on("builtins.range")
def numbers(run: Interpreter, name: str, call: Call) -> Value:
    stop = getattr(call.value(0), "value", None) if len(call.arguments) == 1 else None
    # Short ranges are spelt out, since they may list the machine's GPUs.
    if type(stop) is int and 0 <= stop <= 2:
        return run.sequence("list", [Const(number) for number in range(stop)])
    return run.sequence("iterator", [NUMBER], False)


@LIBRARY.on(*_builtins("list tuple iter sorted reversed set"))
def collection(run: Interpreter, name: str, call: Call) -> Value:
    value = call.value(0, "iterable")
    kind = name.rpartition(".")[2]
    if value is not None and kind in getattr(value, "survives", ()):
        return value
    items = _items(run, call.get(0, "iterable"))
    ordered = kind in ("list", "tuple", "iter")
    kind = kind if kind in ("list", "tuple") else "iterator"
    return run.sequence(kind, items.members, items.exact and ordered)


@LIBRARY.on("builtins.filter")
def _filter(run: Interpreter, name: str, call: Call) -> Value:
    return run.sequence("iterator", _items(run, call.get(1, "")).members, False)


@LIBRARY.on("itertools.chain")
def _chain(run: Interpreter, name: str, call: Call) -> Value:
    held = [item for argument in call.arguments for item in _items(run, argument).members]
    return run.call_unknown(call) if call.spread else run.sequence("iterator", held, False)


@LIBRARY.on("builtins.next")
def first_item(run: Interpreter, name: str, call: Call) -> Value:
    return any_member(run, _items(run, call.get(0, "")).members)


@LIBRARY.on("builtins.enumerate")
def _enumerate(run: Interpreter, name: str, call: Call) -> Value:
    items = _items(run, call.get(0, "iterable"))
    return run.sequence(
        "iterator", [run.sequence("tuple", (NUMBER, m)) for m in items.members], items.exact
    )


@LIBRARY.on("builtins.zip")
def _zip(run: Interpreter, name: str, call: Call) -> Value:
    if call.spread:
        # `zip(*rows)` turns rows into columns.
        row = join_all(run, call.extra)
        if call.arguments or not isinstance(row, Seq) or not row.items.exact:
            return run.call_unknown(call)
        return run.sequence(
            "iterator", [run.sequence("tuple", [m], False) for m in row.items.members]
        )
    columns = [_items(run, argument) for argument in call.arguments]
    if columns and all(column.exact for column in columns):
        rows = zip(*(column.members for column in columns), strict=False)
        return run.sequence("iterator", [run.sequence("tuple", row) for row in rows])
    longest = max((len(column.members) for column in columns), default=0)
    held = [column.members or (UNKNOWN,) for column in columns]
    picks = [[members[turn % len(members)] for members in held] for turn in range(longest)]
    return run.sequence("iterator", [run.sequence("tuple", row) for row in picks], False)


@LIBRARY.on("builtins.map")
def _map(run: Interpreter, name: str, call: Call) -> Value:
    if len(call.arguments) != 2:
        return run.call_unknown(call)
    items = _items(run, call.arguments[1])
    function = call.arguments[0].value
    results = [run.call(function, Call(call.node, [run.offer(m)], {})) for m in items.members]
    return run.sequence("iterator", results, items.exact)


@LIBRARY.on(*_builtins("sum min max abs"))
def _fold(run: Interpreter, name: str, call: Call) -> Value:
    if name.endswith("abs") or len(call.arguments) > 1:
        held = [argument.value for argument in call.arguments]
    else:
        held = list(_items(run, call.get(0, "")).members)
    value = join_all(run, held)
    if is_number_or_constant(value):
        return NUMBER
    if name.endswith(("sum", "abs")):
        return run.compute(call.node, ast.Add(), run.offer(value), Argument(NUMBER, None))
    return UNKNOWN


@LIBRARY.on("builtins.dict", "collections.OrderedDict")
def _dict(run: Interpreter, name: str, call: Call) -> Value:
    result, first = run.mapping(), call.value(0)
    if isinstance(first, Map):
        result.cells.update(first.cells)
    elif first is not None:
        items = _items(run, call.get(0, ""))
        for pair in items.members:
            held = pair.items.members if isinstance(pair, Seq) else ()
            key, value = held if len(held) == 2 else (UNKNOWN, UNKNOWN)
            if isinstance(key, Const) and items.exact:
                result.cells[key.value] = value
            else:
                result.cells[REST] = join_all(run, (value, result.cells.get(REST, value)))
    result.cells.update((key, argument.whole) for key, argument in call.keywords.items())
    if call.spread:
        result.cells[REST] = UNKNOWN
    return result


@LIBRARY.on("builtins.super")
def _super(run: Interpreter, name: str, call: Call) -> Value:
    frame = run.frame
    if isinstance(frame.receiver, Instance) and frame.owner is not None:
        return Super(frame.receiver, frame.owner)
    return UNKNOWN


@LIBRARY.on("builtins.str", "builtins.open", "os.fspath", "os.path.expanduser", "os.path.abspath")
def _same_text(run: Interpreter, name: str, call: Call) -> Value:
    value = call.value(0, "file")
    if isinstance(value, (Text, Unknown)) and not name.endswith("str"):
        return value
    if spelt := getattr(value, "as_string", None):
        result: Value = spelt
        return result
    return text(pattern_of(value or UNKNOWN))


@LIBRARY.on("os.path.join", "pathlib.Path")
def _path(run: Interpreter, name: str, call: Call) -> Value:
    parts = [pattern_of(argument.value) for argument in call.arguments] + ["*"] * call.spread
    return Text("/".join(parts))


@LIBRARY.on("functools.partial")
def _partial(run: Interpreter, name: str, call: Call) -> Value:
    if not call.arguments or call.spread:
        return run.call_unknown(call)
    return Partial(call.arguments[0].value, call.arguments[1:], call.keywords)
