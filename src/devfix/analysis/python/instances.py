"""Making and calling an instance of one of the user's classes."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import decorators, last_name
from devfix.analysis.python.classes import find_member, lineage, members_of
from devfix.analysis.python.interpreter import CALLS, METHODS, Interpreter
from devfix.analysis.python.store import Cells
from devfix.analysis.python.values import Call, Class, Instance, Method, Super, Value


@CALLS.on(Class)
def _construct(run: Interpreter, cls: Class, call: Call) -> Value:
    instance = run.instantiate(cls, call)
    if instance is None:
        instance = Instance(cls, Cells(run.clock))
        initialise(run, instance, cls, call)
    return instance


def initialise(run: Interpreter, instance: Instance, cls: Class, call: Call) -> None:
    if method := find_member(run, instance, "__init__"):
        run.call(method, call)
    elif "dataclass" in decorators(cls.node) or "NamedTuple" in map(last_name, cls.node.bases):
        _fill_fields(run, instance, cls, call)
    else:
        run.call(Method(Super(instance, cls), "__init__", None), call)


def _fill_fields(run: Interpreter, instance: Instance, cls: Class, call: Call) -> None:
    fields = dict.fromkeys(
        name
        for owner in reversed(lineage(run, cls).classes)
        for name, statement in members_of(owner).items()
        if isinstance(statement, ast.AnnAssign)
    )
    for position, name in enumerate(fields):
        argument = call.get(position, name)
        if argument is not None:
            instance.cells[name] = argument.whole
            run.keep_in_place(argument.value)
        elif call.spread:
            instance.cells[name] = run.opaque()
        elif default := find_member(run, instance, name):
            instance.cells[name] = default
    if method := find_member(run, instance, "__post_init__"):
        run.call(method, Call(call.node, [], {}))


@METHODS.on(Super)
def _inherited(run: Interpreter, receiver: Super, method: Method, call: Call) -> Value:
    return run.call_unknown(call, foreign=True)


@CALLS.on(Instance)
def _instance(run: Interpreter, instance: Instance, call: Call) -> Value:
    method = find_member(run, instance, "__call__")
    return run.call(method, call) if method else run.call_unknown(call, foreign=True)
