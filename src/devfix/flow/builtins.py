"""Python's built-in functions, and the few of the standard library that carry values."""

from __future__ import annotations

from devfix import pytorch
from devfix.flow.containers import any_member
from devfix.flow.expressions import pattern_of, text
from devfix.flow.iteration import iterate
from devfix.flow.joins import join_all
from devfix.flow.meetings import combine
from devfix.flow.run import LIBRARY, Run
from devfix.flow.trails import unknown_call
from devfix.flow.values import (
    NUMBER,
    REST,
    SHAPE,
    UNKNOWN,
    Argument,
    Call,
    Const,
    Device,
    Instance,
    Items,
    Loader,
    Map,
    Opaque,
    Parameters,
    Partial,
    Seq,
    Super,
    Tensor,
    Text,
    Value,
)


def _builtins(names: str) -> list[str]:
    return [f"builtins.{name}" for name in names.split()]


def _items(run: Run, argument: Argument | None) -> Items:
    return iterate(run, argument.value, argument.node) if argument else Items((), True)


@LIBRARY.on(*_builtins("len int float round ord hash"))
def _number(run: Run, name: str, call: Call) -> Value:
    value = call.value(0)
    if name.endswith("len") and isinstance(value, Seq) and value.items.exact:
        return Const(len(value.items.members))
    is_int = isinstance(value, Const) and type(value.value) is int
    return value if value and is_int and name.endswith("int") else NUMBER


@LIBRARY.on("builtins.range", "tqdm.trange", "tqdm.auto.trange")
def _range(run: Run, name: str, call: Call) -> Value:
    stop = getattr(call.value(0), "value", None) if len(call.arguments) == 1 else None
    # Short ranges are spelt out, since they may list the machine's GPUs.
    if type(stop) is int and 0 <= stop <= 2:
        return run.sequence("list", [Const(number) for number in range(stop)])
    return run.sequence("iterator", [NUMBER], False)


@LIBRARY.on(*_builtins("list tuple iter sorted reversed set"), *pytorch.PROGRESS_BARS)
def _collection(run: Run, name: str, call: Call) -> Value:
    value = call.value(0, "iterable")
    kind = name.rpartition(".")[2]
    if (
        value is SHAPE
        or isinstance(value, Parameters)
        or (isinstance(value, Loader) and kind != "list")
    ):
        return value
    if value is None and name in pytorch.PROGRESS_BARS:
        return run.opaque()
    items = _items(run, call.get(0, "iterable"))
    ordered = kind in ("list", "tuple", "iter", "tqdm")
    kind = kind if kind in ("list", "tuple") else "iterator"
    return run.sequence(kind, items.members, items.exact and ordered)


@LIBRARY.on("builtins.filter")
def _filter(run: Run, name: str, call: Call) -> Value:
    return run.sequence("iterator", _items(run, call.get(1, "")).members, False)


@LIBRARY.on("itertools.chain")
def _chain(run: Run, name: str, call: Call) -> Value:
    held = [item for argument in call.arguments for item in _items(run, argument).members]
    return unknown_call(run, call) if call.spread else run.sequence("iterator", held, False)


@LIBRARY.on("builtins.next")
def _next(run: Run, name: str, call: Call) -> Value:
    return any_member(run, _items(run, call.get(0, "")).members)


@LIBRARY.on("builtins.enumerate")
def _enumerate(run: Run, name: str, call: Call) -> Value:
    items = _items(run, call.get(0, "iterable"))
    return run.sequence(
        "iterator", [run.sequence("tuple", (NUMBER, m)) for m in items.members], items.exact
    )


@LIBRARY.on("builtins.zip")
def _zip(run: Run, name: str, call: Call) -> Value:
    if call.spread:
        # `zip(*rows)` turns rows into columns.
        row = join_all(run, call.extra)
        if call.arguments or not isinstance(row, Seq) or not row.items.exact:
            return unknown_call(run, call)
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
def _map(run: Run, name: str, call: Call) -> Value:
    if len(call.arguments) != 2:
        return unknown_call(run, call)
    items = _items(run, call.arguments[1])
    function = call.arguments[0].value
    results = [run.call(function, Call(call.node, [Argument(m, None)], {})) for m in items.members]
    return run.sequence("iterator", results, items.exact)


@LIBRARY.on(*_builtins("sum min max abs"))
def _fold(run: Run, name: str, call: Call) -> Value:
    if name.endswith("abs") or len(call.arguments) > 1:
        held = [argument.value for argument in call.arguments]
    else:
        held = list(_items(run, call.get(0, "")).members)
    value = join_all(run, held)
    if isinstance(value, (Tensor, Opaque)) and name.endswith(("sum", "abs")):
        return combine(run, call.node, Argument(value, None), Argument(NUMBER, None))
    return NUMBER if value is NUMBER or isinstance(value, Const) else UNKNOWN


@LIBRARY.on("builtins.dict", "collections.OrderedDict")
def _dict(run: Run, name: str, call: Call) -> Value:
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
    result.cells.update((key, argument.value) for key, argument in call.keywords.items())
    if call.spread:
        result.cells[REST] = UNKNOWN
    return result


@LIBRARY.on("builtins.super")
def _super(run: Run, name: str, call: Call) -> Value:
    frame = run.frame
    if isinstance(frame.receiver, Instance) and frame.owner is not None:
        return Super(frame.receiver, frame.owner)
    return UNKNOWN


@LIBRARY.on("builtins.str", "builtins.open", "os.fspath", "os.path.expanduser", "os.path.abspath")
def _same_text(run: Run, name: str, call: Call) -> Value:
    value = call.value(0, "file")
    if isinstance(value, (Text, Opaque)) and not name.endswith("str"):
        return value
    if isinstance(value, Device) and value.at is not None and value.at.place.kind != "caller":
        return Const("cpu") if value.at.place.kind == "cpu" else Text("cuda*", device=value)
    return text(pattern_of(value or UNKNOWN))


@LIBRARY.on("os.path.join", "pathlib.Path")
def _path(run: Run, name: str, call: Call) -> Value:
    parts = [pattern_of(argument.value) for argument in call.arguments] + ["*"] * call.spread
    return Text("/".join(parts))


@LIBRARY.on("functools.partial")
def _partial(run: Run, name: str, call: Call) -> Value:
    if not call.arguments or call.spread:
        return unknown_call(run, call)
    return Partial(call.arguments[0].value, call.arguments[1:], call.keywords)
