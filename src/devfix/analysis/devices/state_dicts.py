"""State dicts: whether their keys fit the module that they are loaded into."""

from __future__ import annotations

import ast

from devfix.analysis import guesses
from devfix.analysis.devices.device_expressions import place_only
from devfix.analysis.devices.meetings import operand
from devfix.analysis.devices.modules import WRAPPERS, of_one_option
from devfix.analysis.devices.optimizers import note_restore, restore_unknown
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import on_cpu
from devfix.analysis.devices.values import (
    CONDITIONAL,
    HOME,
    PART,
    UNPICKLED,
    At,
    Module,
    Opaque,
    StateDict,
    Tensor,
)
from devfix.analysis.index.syntax import receiver_name
from devfix.analysis.python.classes import defines
from devfix.analysis.python.interpreter import ITEMS_WRITTEN, METHODS
from devfix.analysis.python.values import (
    UNKNOWN,
    Argument,
    Call,
    Const,
    Map,
    Method,
    Seq,
    Value,
    members,
)
from devfix.data.facts import KeyMismatch
from devfix.data.grades import PROVED
from devfix.data.known import CPU


def is_wrapped(run: Run, module: Module) -> bool | None:
    """Whether the keys of its state dict start with "module."."""
    if module.layer in WRAPPERS:
        return None if module.settings.get(CONDITIONAL) else True
    custom = module.cls is not None and defines(run, module.cls, "state_dict")
    return (
        None if custom or "module" in module.cells or module.layer in (PART, UNPICKLED) else False
    )


def restore(run: Run, receiver: Module | Opaque, call: Call) -> Value:
    name = receiver_name(call.node)
    if guesses.TENSORLESS.is_in(name):
        return run.opaque()
    run.may_differ()
    patterns = (guesses.MODULE_NAME, guesses.OPTIMIZER_NAME)
    is_named = any(pattern.fullmatch(name) for pattern in patterns)
    state = note_restore(call, keeps=not (isinstance(receiver, Module) or is_named))
    if isinstance(receiver, Opaque):
        restore_unknown(run, receiver, call)
    else:
        run.entry.restored.append(receiver.cells)
    if isinstance(state, (Map, Seq)):
        for item in members(state):
            note_restore(Call(call.node, [Argument(item, None)], {}))
    if isinstance(receiver, Module) and isinstance(state, StateDict) and state.prefixed is not None:
        saved = state.checkpoint.saved if state.checkpoint else None
        if is_wrapped(run, receiver) is (not state.prefixed):
            given = operand(run, call.get(0, "state_dict") or Argument(state, None))
            basis = state.checkpoint.basis if state.checkpoint else PROVED
            if saved is not None and saved.machine != run.machine.gpus:
                basis |= guesses.LOADED_ELSEWHERE
            fact = KeyMismatch(run.site(call.node), run.machine.gpus, saved, given, state.prefixed)
            run.report(fact, basis | of_one_option(run))
    if getattr(call.value(None, "assign"), "value", None) is True:
        run.store(receiver.cells, HOME, UNKNOWN)
        if isinstance(state, (Opaque, StateDict)) and state.checkpoint:
            state.checkpoint.direct = True
    return run.opaque()


def _overwrite(state: StateDict, tensor: Value) -> None:
    """A program that brings one entry to the CPU in a loop brings them all."""
    at = getattr(tensor, "at", None)
    if not (at and state.at and at.place == state.at.place):
        state.at = At(CPU) if on_cpu(at) else None


@ITEMS_WRITTEN.on(StateDict)
def _to_state(run: Run, state: StateDict, key: Value, node: ast.Subscript, item: Argument) -> None:
    state.prefixed = None
    _overwrite(state, UNKNOWN if isinstance(key, Const) else item.value)


@METHODS.on(StateDict)
def _state_method(run: Run, state: StateDict, method: Method, call: Call) -> Value:
    state.prefixed = None  # the program is looking at the keys, and may be changing them
    if method.name == "update":
        given = members(call.value(0) or UNKNOWN)
        _overwrite(state, given[0] if len(given) == 1 else UNKNOWN)
    if method.name in ("items", "values") and state.checkpoint is None and state.at:
        tensor = Tensor(place_only(state.at))
        item = run.sequence("tuple", (UNKNOWN, tensor)) if method.name == "items" else tensor
        return run.sequence("iterator", [item], False)
    result = run.opaque()
    result.checkpoint = state.checkpoint
    return result
