"""What is forgotten of Python's own values when code that cannot be read gets them."""

from __future__ import annotations

from devfix.analysis.python.interpreter import ESCAPES, Interpreter
from devfix.analysis.python.values import (
    ITEMS,
    REST,
    UNKNOWN,
    Const,
    Function,
    Instance,
    Map,
    Method,
    Seq,
    Union,
    Value,
    alternatives,
    members,
)


@ESCAPES.on(Value)
def _unchangeable(run: Interpreter, value: Value, depth: int) -> None:
    pass


@ESCAPES.on(Union)
def _either(run: Interpreter, union: Union, depth: int) -> None:
    for value in alternatives(union):
        run.escape(value, depth)


@ESCAPES.on(Seq)
def _sequence(run: Interpreter, sequence: Seq, depth: int) -> None:
    held = members(sequence)
    for item in held:
        run.escape(item, depth + 1)
    if sequence.kind == "list" and not (held and all(isinstance(v, Instance) for v in held)):
        run.store(sequence.cells, ITEMS, UNKNOWN)


@ESCAPES.on(Map)
def escape_mapping(run: Interpreter, mapping: Map, depth: int) -> None:
    for item in members(mapping):
        run.escape(item, depth + 1)
    mapping.cells.setdefault(REST, UNKNOWN)


@ESCAPES.on(Instance)
def _instance(run: Interpreter, instance: Instance, depth: int) -> None:
    for key, item in list(instance.cells.items()):
        if isinstance(item, Const):
            run.store(instance.cells, key, UNKNOWN)
        else:
            run.escape(item, depth + 1)


@ESCAPES.on(Function, Method)
def _bound(run: Interpreter, function: Function | Method, depth: int) -> None:
    if function.receiver is not None:
        run.escape(function.receiver, depth + 1)
