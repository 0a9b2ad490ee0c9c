"""Optimizers, whose state stays where their parameters were when it was made or restored."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix import pytorch
from devfix.facts import MoveOnNonTensor, NonLeaf, StaleState
from devfix.flow.guards import feasible
from devfix.flow.meetings import operand
from devfix.flow.run import LIBRARY, METHODS, Run
from devfix.flow.state import Cells
from devfix.flow.trails import on_cpu, pin
from devfix.flow.values import (
    NONE,
    STATE,
    Argument,
    Call,
    Const,
    Map,
    Method,
    Module,
    Opaque,
    Optimizer,
    OptimizerState,
    Parameters,
    Seq,
    StateDict,
    Tensor,
    Value,
    Weight,
    home,
    members,
)
from devfix.flow.views import describe, leaves


@LIBRARY.on(*pytorch.OPTIMIZERS)
def build(run: Run, name: str, call: Call) -> Value:
    optimizer = Optimizer(name, [], Cells(run.clock))
    argument = call.get(0, "params")
    if argument is not None:
        _collect(run, argument.value, optimizer.homes, argument.node or call.node, 0)
    if name in pytorch.STATE_ONLY_WITH_MOMENTUM:
        momentum = call.value(2, "momentum")
        optimizer.stateful = momentum is not None and getattr(momentum, "value", True) != 0
    run.optimizers.append(optimizer)
    if name in pytorch.STATE_AT_CONSTRUCTION:
        _make_state(run, optimizer, call.node)
    return optimizer


def _collect(run: Run, value: Value, homes: list[Cells], node: ast.expr, depth: int) -> None:
    if isinstance(value, Parameters):
        held = leaves(value.owner) if isinstance(value.owner, Module) else []
        homes.extend([leaf.cells for leaf in held] or [value.owner.cells])
    elif isinstance(value, Weight):
        homes.append(value.cells)
    elif isinstance(value, Tensor):
        if value.copied and value.at and run.machine:
            run.report(
                NonLeaf(run.site(node), run.machine, value.copied, "optimizer", value.at.place)
            )
        elif not value.trainable:
            pin(run, value.at)
    elif isinstance(value, (Seq, Map)) and depth < 4:
        for item in members(value):
            _collect(run, item, homes, node, depth + 1)


def _make_state(run: Run, optimizer: Optimizer, node: ast.expr) -> None:
    is_on_cpu = bool(optimizer.homes) and all(on_cpu(home(cells)) for cells in optimizer.homes)
    state = OptimizerState(run.site(node), run.clock, tuple(run.path[-4:]))
    run.store(optimizer.cells, STATE, state if is_on_cpu and optimizer.stateful else Const(None))


def strand_state(run: Run, moved: Module | Opaque, node: ast.expr) -> None:
    """After a move: note each optimizer whose parameters have left its state behind."""
    for optimizer in run.optimizers:
        state = optimizer.cells.get(STATE)
        if not isinstance(state, OptimizerState):
            continue
        places = [home(cells) for cells in optimizer.homes]
        if all(on_cpu(at) for at in places):
            run.store(optimizer.cells, STATE, replace(state, move=None))
        elif state.move is None:
            left = any(at and not on_cpu(at) for at in places) and feasible(run.path, state.guards)
            busy = isinstance(moved, Module) and moved.used > state.clock
            stale = replace(state, move=run.site(node), module=moved, busy=busy)
            run.store(optimizer.cells, STATE, stale if left else None)


def report_stale(run: Run, optimizer: Optimizer, node: ast.expr | None) -> bool:
    """Report state that was left behind, at a step or, with no node, at the program's end."""
    state = optimizer.cells.get(STATE)
    if not isinstance(state, OptimizerState) or state.move is None or not run.machine:
        return False
    later = (
        run.optimizers[run.optimizers.index(optimizer) + 1 :] if optimizer in run.optimizers else []
    )
    is_step = getattr(getattr(state.site.node, "func", None), "attr", "") == "step"
    if node is None and (later or is_step):
        return False  # it may simply have been replaced
    places = [at.place for cells in optimizer.homes if (at := home(cells)) and not on_cpu(at)]
    module = replace(
        describe(state.module, run.clock), kind="module", place=next(iter(places), None)
    )
    known = describe(optimizer, run.clock)
    site = run.site(node) if node else state.move
    if module.place is not None:
        run.report(
            StaleState(
                site, run.machine, state.site, state.move, known, module, state.busy, bool(node)
            )
        )
    run.store(optimizer.cells, STATE, NONE)
    return True


def step(run: Run, optimizer: Optimizer, node: ast.expr) -> Value:
    if not report_stale(run, optimizer, node) and STATE not in optimizer.cells:
        _make_state(run, optimizer, node)
    return NONE


def note_restore(call: Call) -> Value | None:
    """The state that a `load_state_dict` call is given, noting what its checkpoint is for."""
    state = call.value(0, "state_dict")
    if isinstance(state, (Opaque, StateDict)) and state.checkpoint:
        state.checkpoint.restores = True
    return state


@METHODS.on(Optimizer)
def _method(run: Run, optimizer: Optimizer, method: Method, call: Call) -> Value:
    if method.name == "step":
        if closure := call.value(0, "closure"):
            run.call(closure, Call(call.node, [], {}))
        return step(run, optimizer, call.node)
    if method.name == "load_state_dict":
        note_restore(call)
        _make_state(run, optimizer, call.node)
    elif method.name == "state_dict":
        return StateDict(home(optimizer.homes[0]) if optimizer.homes else None, None)
    elif method.name in pytorch.MOVE_METHODS and optimizer.name in pytorch.OPTIMIZERS:
        receiver = operand(run, Argument(optimizer, method.node))
        run.report(MoveOnNonTensor(run.site(call.node), run.machine, receiver))
        run.store(optimizer.cells, STATE, NONE)
        return optimizer
    return run.opaque()
