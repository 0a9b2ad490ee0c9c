"""Python's built-in functions, and the few of the standard library that carry values."""

from __future__ import annotations

import ast
import copy

from devfix import pytorch
from devfix.flow.attributes import store_attribute
from devfix.flow.classes import defines, is_open, lineage
from devfix.flow.conditions import boolean
from devfix.flow.containers import any_member
from devfix.flow.expressions import pattern_of, text
from devfix.flow.iteration import iterate
from devfix.flow.joins import join_all
from devfix.flow.meetings import combine
from devfix.flow.modules import PART, WRAPPERS, attach
from devfix.flow.run import LIBRARY, Run
from devfix.flow.state import Cells
from devfix.flow.trails import escape, unknown_call
from devfix.flow.values import (
    ARRAY,
    HOME,
    ITEMS,
    NONE,
    NUMBER,
    REST,
    SHAPE,
    UNKNOWN,
    Argument,
    Call,
    Class,
    Const,
    Device,
    Instance,
    Items,
    Loader,
    Map,
    Module,
    Opaque,
    Parameters,
    Partial,
    Ref,
    Seq,
    Super,
    Tensor,
    Text,
    Value,
    Weight,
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
    return value if name.endswith("int") and type(getattr(value, "value", None)) is int else NUMBER  # type: ignore[return-value]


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


@LIBRARY.on("builtins.getattr")
def _getattr(run: Run, name: str, call: Call) -> Value:
    owner, attribute = call.value(0) or UNKNOWN, call.value(1)
    if not isinstance(attribute, Const):
        if isinstance(owner, Ref) and owner.name == "torchvision.models":
            return Ref("torchvision.models.model")
        if isinstance(owner, Instance) and not owner.symbolic:
            escape(run, owner)
        return run.opaque()
    present = _has(run, owner, str(attribute.value))
    if len(call.arguments) < 3 or present:
        return run.attribute(owner, str(attribute.value))
    return call.arguments[2].value if present is False else run.opaque()


@LIBRARY.on("builtins.setattr")
def _setattr(run: Run, name: str, call: Call) -> Value:
    if len(call.arguments) == 3:
        owner, attribute = call.arguments[0].value, call.arguments[1].value
        if isinstance(attribute, Const) and isinstance(owner, (Instance, Opaque)):
            store_attribute(run, owner, str(attribute.value), call.arguments[2])
            return NONE
        if isinstance(owner, Module):
            attach(run, owner, None, call.arguments[2])
            return NONE
    return unknown_call(run, call)


@LIBRARY.on("builtins.hasattr")
def _hasattr(run: Run, name: str, call: Call) -> Value:
    attribute = call.value(1)
    if not isinstance(attribute, Const):
        return UNKNOWN
    return boolean(_has(run, call.value(0) or UNKNOWN, str(attribute.value)))


def _has(run: Run, owner: Value, name: str) -> bool | None:
    if isinstance(owner, (Tensor, Seq, Map)) and name in (*pytorch.MOVE_METHODS, "device"):
        return isinstance(owner, Tensor) or getattr(owner, "movable", False)
    if not isinstance(owner, Instance) or owner.symbolic:
        return None
    if isinstance(owner, Module) and owner.layer in WRAPPERS:
        return None if owner.settings.get("conditional") or name != "module" else True
    if isinstance(owner, Module) and name == "module" and name not in owner.cells:
        return None if owner.layer in (PART, "loaded") else False
    held = owner.cells.get(name)
    if (held is not None and not isinstance(held, Opaque)) or (
        owner.cls and defines(run, owner.cls, name)
    ):
        return None if (id(owner.cells), name) in run.survey.unsure else True
    return None


@LIBRARY.on("torch.is_tensor")
def _is_tensor(run: Run, name: str, call: Call) -> Value:
    return boolean(_is_instance(run, call.value(0, "obj") or UNKNOWN, Ref("torch.Tensor")))


@LIBRARY.on("builtins.isinstance")
def _isinstance(run: Run, name: str, call: Call) -> Value:
    value, kinds = call.value(0) or UNKNOWN, call.value(1) or UNKNOWN
    options = kinds.items.members if isinstance(kinds, Seq) else (kinds,)
    answers = [_is_instance(run, value, kind) for kind in options]
    return boolean(True if True in answers else None if None in answers else False)


def _type_names(run: Run, value: Value) -> set[str] | None:
    """The library classes that a value is an instance of; None where they are not all known."""
    if isinstance(value, (Tensor, Weight)):
        return {"torch.Tensor"}
    if isinstance(value, Seq) and value.kind != "iterator":
        return {f"builtins.{value.kind}"}
    if isinstance(value, Map) and not value.movable:
        return {"builtins.dict"}
    if isinstance(value, Const):
        return {f"builtins.{kind.__name__}" for kind in type(value.value).__mro__}
    if isinstance(value, Module) and value.layer.startswith(pytorch.NN):
        if not value.settings.get("conditional") and not (value.cls and is_open(run, value.cls)):
            return {value.layer, pytorch.NN + "Module"}
    return {"numpy.ndarray"} if value is ARRAY else None


def _is_instance(run: Run, value: Value, kind: Value) -> bool | None:
    if isinstance(kind, Class):
        if isinstance(value, Instance) and value.cls is not None and not value.symbolic:
            return any(cls.node is kind.node for cls in lineage(run, value.cls).classes)
        return False if isinstance(value, (Const, Seq)) else None
    names = _type_names(run, value)
    if not isinstance(kind, Ref) or names is None:
        return None
    if kind.name in names:
        return True
    concrete = kind.name.startswith("builtins.") or kind.name in _CONCRETE_CLASSES
    return False if concrete else None


_CONCRETE_CLASSES = (
    pytorch.WEIGHTED_LAYERS
    | pytorch.PLAIN_LAYERS
    | {*WRAPPERS, "torch.Tensor", "numpy.ndarray", pytorch.NN + "Module"}
)


@LIBRARY.on("copy.deepcopy", "copy.copy")
def _copy(run: Run, name: str, call: Call) -> Value:
    value = call.value(0, "x") or UNKNOWN
    if isinstance(value, Module) and name.endswith("deepcopy"):
        return _clone(run, value, None, call.node, 0)
    return value if isinstance(value, (Tensor, Const)) else run.opaque()


def _clone(run: Run, value: Value, parent: Module | None, node: ast.expr, depth: int) -> Value:
    if isinstance(value, Items):
        return Items(tuple(_clone(run, m, parent, node, depth) for m in value.members), value.exact)
    if isinstance(value, (Seq, Map, Opaque)) or depth > 6:
        return run.opaque()
    if not isinstance(value, (Module, Weight)):
        return value
    twin = copy.copy(value)
    twin.cells, twin.parent = Cells(run.clock), parent
    at = value.at
    built = at and at.place.kind == "cpu" and at.then(run.step("built", node))
    twin.cells[HOME] = built or at or UNKNOWN
    if isinstance(twin, Module):
        twin.settings = dict(twin.settings)
        for key, item in value.cells.items():
            if key is not HOME:
                twin.cells[key] = _clone(run, item, twin, node, depth + (key is not ITEMS))
    return twin
