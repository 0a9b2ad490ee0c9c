"""Optimizers, whose state stays where their parameters were when it was made or restored."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis import guesses
from devfix.analysis.devices.guards import together
from devfix.analysis.devices.meetings import operand
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import on_cpu, pin
from devfix.analysis.devices.values import (
    HOME,
    STATE,
    Module,
    Opaque,
    Optimizer,
    OptimizerState,
    Parameters,
    StateDict,
    Tensor,
    Weight,
    home,
)
from devfix.analysis.devices.views import describe, leaves
from devfix.analysis.index.syntax import last_name, method_name, receiver_name
from devfix.analysis.python.interpreter import LIBRARY, METHODS
from devfix.analysis.python.store import Cells
from devfix.analysis.python.values import (
    NONE,
    Argument,
    Call,
    Const,
    Map,
    Method,
    Seq,
    Union,
    Value,
    alternatives,
    members,
)
from devfix.data.facts import MoveOnNonTensor, NonLeaf, StaleState
from devfix.data.grades import PROVED
from devfix.libraries import pytorch


@LIBRARY.on(*pytorch.OPTIMIZERS)
def build(run: Run, name: str, call: Call) -> Value:
    optimizer = Optimizer(name, [], Cells(run.clock))
    argument = call.get(0, "params")
    if argument is not None:
        _collect(run, argument.value, optimizer.homes, argument.node or call.node, 0)
    if name in pytorch.STATE_ONLY_WITH_MOMENTUM:
        momentum = call.value(2, "momentum")
        optimizer.stateful = momentum is not None and getattr(momentum, "value", True) != 0
    run.world.optimizers.append(optimizer)
    if name in pytorch.STATE_AT_CONSTRUCTION:
        _make_state(run, optimizer, call.node)
    return optimizer


def _collect(run: Run, value: Value, homes: list[Cells], node: ast.expr, depth: int) -> None:
    if type(value) is Union:
        for option in alternatives(value):
            _collect(run, option, homes, node, depth)
    elif isinstance(value, Parameters):
        held = leaves(value.owner) if isinstance(value.owner, Module) else []
        homes.extend([leaf.cells for leaf in held] or [value.owner.cells])
    elif isinstance(value, Weight):
        homes.append(value.cells)
    elif isinstance(value, Tensor):
        if value.copied and value.at and run.machine.gpus:
            fact = NonLeaf(
                run.site(node), run.machine.gpus, value.copied, "optimizer", value.at.place
            )
            run.report(fact, value.at.basis)
        elif not value.trainable:
            pin(run, value.at)
    elif isinstance(value, (Seq, Map)) and depth < 4:
        for item in members(value):
            _collect(run, item, homes, node, depth + 1)


def _make_state(run: Run, optimizer: Optimizer, node: ast.expr, restored: bool = False) -> None:
    homes = optimizer.homes
    is_on_cpu = bool(homes) and all(on_cpu(home(cells)) for cells in homes)
    # Weights that nothing in sight has placed were on the CPU, if the program goes on to move them.
    is_unplaced = restored and bool(homes) and all(HOME not in cells for cells in homes)
    state = OptimizerState(run.site(node), run.clock, tuple(run.path[-4:]), basis=optimizer.basis)
    if is_unplaced or any(at and at.presumed for at in map(home, homes)):
        state.basis |= guesses.MOVED_FROM_CPU
    is_left = (is_on_cpu or is_unplaced) and optimizer.stateful
    run.store(optimizer.cells, STATE, state if is_left else Const(None))


def restore_unknown(run: Run, receiver: Opaque, call: Call) -> None:
    """`load_state_dict` of something of unknown type: a model, or the optimizer of those before."""
    given = call.get(0, "state_dict")
    names = (receiver_name(call.node), last_name(given.node if given else None))
    if not any(map(guesses.OPTIMIZER_NAME.fullmatch, names)):
        run.entry.restored.append(receiver.cells)
    elif STATE not in receiver.cells:
        homes = list(run.entry.restored)
        optimizer = Optimizer(
            pytorch.USUAL_OPTIMIZER, homes, receiver.cells, basis=guesses.OPTIMIZER_BY_USE
        )
        run.world.optimizers.append(optimizer)
        _make_state(run, optimizer, call.node, restored=True)


def note_state_left_behind(run: Run, moved: Module | Opaque, node: ast.expr) -> None:
    """After a move: note each optimizer whose parameters have left its state behind."""
    for optimizer in run.world.optimizers:
        state = optimizer.cells.get(STATE)
        if not isinstance(state, OptimizerState):
            continue
        places = [home(cells) for cells in optimizer.homes]
        if all(on_cpu(home(cells)) or HOME not in cells for cells in optimizer.homes):
            run.store(optimizer.cells, STATE, replace(state, move=None))
        elif state.move is None:
            away = next((at for at in places if at and not on_cpu(at)), None)
            basis = together(run.path, state.guards)
            stale = None
            if away is not None and basis is not None:
                busy = isinstance(moved, Module) and moved.used > state.clock
                basis = (basis - guesses.SOME_PATHS) | state.basis | away.basis
                stale = replace(state, move=run.site(node), module=moved, busy=busy, basis=basis)
            run.store(optimizer.cells, STATE, stale)


def report_stale(run: Run, optimizer: Optimizer, node: ast.expr | None) -> bool:
    """Report state that was left behind, at a step or, with no node, at the program's end."""
    state = optimizer.cells.get(STATE)
    if not isinstance(state, OptimizerState) or state.move is None or not run.machine.gpus:
        return False
    later = (
        run.world.optimizers[run.world.optimizers.index(optimizer) + 1 :]
        if optimizer in run.world.optimizers
        else []
    )
    is_step = method_name(state.site.node) == "step"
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
                site,
                run.machine.gpus,
                state.site,
                state.move,
                known,
                module,
                state.busy,
                bool(node),
            ),
            state.basis | (PROVED if node else guesses.WILL_BE_STEPPED),
        )
    run.store(optimizer.cells, STATE, NONE)
    return True


def step(run: Run, optimizer: Optimizer, node: ast.expr) -> Value:
    if not report_stale(run, optimizer, node) and STATE not in optimizer.cells:
        _make_state(run, optimizer, node)
    return NONE


def note_restore(call: Call, keeps: bool = False) -> Value | None:
    """The state that a `load_state_dict` call is given, noting what its checkpoint is for.

    Torch's own copies the tensors to where they belong; another's may keep them as they are.
    """
    state = call.value(0, "state_dict")
    if isinstance(state, (Opaque, StateDict)) and state.checkpoint:
        state.checkpoint.restores = True
        state.checkpoint.direct |= keeps
    return state


@METHODS.on(Optimizer)
def _method(run: Run, optimizer: Optimizer, method: Method, call: Call) -> Value:
    if method.name == "step":
        if closure := call.value(0, "closure"):
            run.call(closure, Call(call.node, [], {}))
        return step(run, optimizer, call.node)
    if method.name == "load_state_dict":
        note_restore(call)
        _make_state(run, optimizer, call.node, restored=True)
    elif method.name == "state_dict":
        return StateDict(home(optimizer.homes[0]) if optimizer.homes else None, None)
    elif method.name in pytorch.MOVE_METHODS and optimizer.name in pytorch.OPTIMIZERS:
        receiver = operand(run, Argument(optimizer, method.node))
        run.report(MoveOnNonTensor(run.site(call.node), run.machine.gpus, receiver))
        run.store(optimizer.cells, STATE, NONE)
        return optimizer
    return run.opaque()
