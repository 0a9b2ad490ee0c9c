"""What is forgotten of a value when code that cannot be read gets it, and may move it."""

from __future__ import annotations

import ast

from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import on_cpu, pin
from devfix.analysis.devices.values import (
    HOME,
    STATE,
    At,
    Device,
    Loader,
    Module,
    Opaque,
    Optimizer,
    Parameters,
    StateDict,
    Tensor,
    Weight,
    home,
)
from devfix.analysis.python.escapes import escape_mapping
from devfix.analysis.python.interpreter import ESCAPES
from devfix.analysis.python.values import (
    NUMBER,
    UNKNOWN,
    Call,
    Const,
    Instance,
    Items,
    Map,
    Value,
    alternatives,
    held_by,
)


@ESCAPES.on(Tensor)
def _tensor(run: Run, value: Tensor, depth: int) -> None:
    pin(run, value.at)


@ESCAPES.on(Opaque)
def _opaque(run: Run, value: Opaque, depth: int) -> None:
    pin(run, value.at)
    if value.checkpoint:
        value.checkpoint.direct = True
    if value._cells:
        if on_cpu(home(value.cells)):
            run.store(value.cells, HOME, UNKNOWN)
        if STATE in value.cells:
            run.store(value.cells, STATE, UNKNOWN)


@ESCAPES.on(Weight)
def _weight(run: Run, value: Weight, depth: int) -> None:
    if on_cpu(value.at):
        run.store(value.cells, HOME, UNKNOWN)


@ESCAPES.on(Optimizer)
def _optimizer(run: Run, value: Optimizer, depth: int) -> None:
    run.store(value.cells, STATE, UNKNOWN)


@ESCAPES.on(StateDict)
def _state(run: Run, value: StateDict, depth: int) -> None:
    value.prefixed = None


@ESCAPES.on(Loader)
def _loader(run: Run, value: Loader, depth: int) -> None:
    value.escaped = True


@ESCAPES.on(Parameters)
def _parameters(run: Run, value: Parameters, depth: int) -> None:
    run.escape(value.owner, depth + 1)


def _is_cpu_tensor(value: Value) -> bool:
    return any(isinstance(it, (Tensor, Opaque)) and on_cpu(it.at) for it in alternatives(value))


@ESCAPES.on(Map)
def _mapping(run: Run, value: Map, depth: int) -> None:
    escape_mapping(run, value, depth)
    for key, item in list(value.cells.items()):
        if _is_cpu_tensor(item):
            run.store(value.cells, key, UNKNOWN)


@ESCAPES.on(Instance)
def _instance(run: Run, value: Instance, depth: int) -> None:
    is_own_doing = not depth and value is run.frame.receiver and type(value) is Instance
    if is_own_doing and value not in run.world.shared:
        run.world.shared += (value,)
    at = home(value.cells)
    if at is not None and at.place.kind != "cpu":
        return  # libraries take a model to the accelerator, and leave one that is there
    if depth and value.cells.get(HOME) is UNKNOWN:
        return  # it has escaped before
    for key, item in list(value.cells.items()):
        if isinstance(item, At):
            pin(run, item)
        elif type(item) is Const:
            pass
        elif item is NUMBER or item is UNKNOWN:
            continue
        else:
            run.escape(item, depth + 1)
            if isinstance(item, Device) and on_cpu(item.at):
                run.store(value.cells, key, Device(None))  # unknown, yet no reason to guess a GPU
            if not _is_cpu_tensor(item):
                continue
        run.store(value.cells, key, UNKNOWN)


@ESCAPES.on(Items)
def _layers(run: Run, value: Items, depth: int) -> None:
    for item in value.members:
        run.escape(item, depth)


def call_back(run: Run, call: Call) -> None:
    """An unknown call that is made for its effect may move what a shared object has got since."""
    statement = run.frame.statement
    if not isinstance(statement, ast.Expr) or statement.value is not call.node:
        return
    for instance in run.world.shared:
        for key, item in list(instance.cells.items()):
            if any(on_cpu(getattr(it, "at", None)) for it in (item, *held_by(item))):
                run.escape(item, 1)
                if not isinstance(item, Module):
                    run.store(instance.cells, key, UNKNOWN)
