"""Making an instance of one of the user's classes."""

from __future__ import annotations

import ast
import re

from devfix import pytorch
from devfix.flow.classes import (
    decorators,
    find_member,
    is_open,
    lineage,
    members_of,
    module_base,
)
from devfix.flow.devices import last_name
from devfix.flow.layers import initialise_layer
from devfix.flow.modules import WRAPPERS, new_module
from devfix.flow.run import CALLS, METHODS, Run
from devfix.flow.state import Cells
from devfix.flow.trails import pin, unknown_call
from devfix.flow.values import (
    HOME,
    NONE,
    UNKNOWN,
    Argument,
    Call,
    Class,
    Device,
    Instance,
    Method,
    Module,
    Super,
    Value,
)

_MAKES_WEIGHTS = re.compile(r"nn\.(?:Linear|Conv|Embedding|Parameter|LSTM|GRU|\w*Norm)")


@CALLS.on(Class)
def _construct(run: Run, cls: Class, call: Call) -> Value:
    instance = blank_instance(run, cls, call.node)
    if run.sketching and isinstance(instance, Module):
        # Its class is read in its own turn; here only its place matters.
        instance.symbolic = True
        instance.weighted = _MAKES_WEIGHTS.search(cls.source.text_of(cls.node)) is not None
        placed = any(_is_placing(argument) for argument in call) or call.spread_keywords
        unknown_call(run, call)
        if placed:
            run.store(instance.cells, HOME, UNKNOWN)
    else:
        initialise(run, instance, call)
    return instance


def _is_placing(argument: Argument) -> bool:
    named = pytorch.DEVICE_NAME.fullmatch(last_name(argument.node))
    return bool(named) or isinstance(argument.value, Device)


def blank_instance(run: Run, cls: Class, node: ast.expr) -> Instance:
    base = module_base(run, cls)
    if base is None:
        return Instance(cls, Cells(run.clock))
    return new_module(run, node, "" if base in WRAPPERS else base, cls)


def initialise(run: Run, instance: Instance, call: Call) -> None:
    assert instance.cls is not None
    if method := find_member(run, instance, "__init__"):
        run.call(method, call)
    elif "dataclass" in decorators(instance.cls.node) or _is_named_tuple(instance.cls):
        _fill_fields(run, instance, instance.cls, call)
    else:
        _foreign_init(run, instance, call)


def _is_named_tuple(cls: Class) -> bool:
    return any("NamedTuple" in ast.unparse(base) for base in cls.node.bases)


def _fill_fields(run: Run, instance: Instance, cls: Class, call: Call) -> None:
    fields = dict.fromkeys(
        name
        for owner in reversed(lineage(run, cls).classes)
        for name, statement in members_of(owner).items()
        if isinstance(statement, ast.AnnAssign)
    )
    for position, name in enumerate(fields):
        argument = call.get(position, name)
        if argument is not None:
            instance.cells[name] = argument.value
            pin(run, getattr(argument.value, "at", None))
        elif call.spread:
            instance.cells[name] = run.opaque()
        elif default := find_member(run, instance, name):
            instance.cells[name] = default
    if method := find_member(run, instance, "__post_init__"):
        run.call(method, Call(call.node, [], {}))


def _foreign_init(run: Run, instance: Instance, call: Call) -> None:
    if isinstance(instance, Module) and instance.layer:
        initialise_layer(run, instance, call)
    else:
        unknown_call(run, call)


@METHODS.on(Super)
def _inherited(run: Run, receiver: Super, method: Method, call: Call) -> Value:
    instance = receiver.instance
    if method.name == "__init__":
        _foreign_init(run, instance, call)
        return NONE
    if isinstance(instance, Module) and not (instance.cls and is_open(run, instance.cls)):
        return run.call(Method(instance, method.name, None), call)
    return unknown_call(run, call, foreign=True)


@CALLS.on(Instance)
def _instance(run: Run, instance: Instance, call: Call) -> Value:
    method = find_member(run, instance, "__call__")
    return run.call(method, call) if method else unknown_call(run, call, foreign=True)
