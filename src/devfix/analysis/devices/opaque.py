"""Things of unknown type. What is done with one is the evidence for what it is."""

from __future__ import annotations

import ast

from devfix.analysis import guesses
from devfix.analysis.devices.escapes import call_back
from devfix.analysis.devices.guards import is_about_devices
from devfix.analysis.devices.handed_over import check_arguments
from devfix.analysis.devices.indexing import part_of
from devfix.analysis.devices.meetings import meet, require_cpu, used_as_tensor
from devfix.analysis.devices.moves import destination, move_opaque
from devfix.analysis.devices.operations import tensor_method
from devfix.analysis.devices.optimizers import step
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.signs import is_all_torch
from devfix.analysis.devices.state_dicts import restore
from devfix.analysis.devices.trails import on_cpu, unknown_call
from devfix.analysis.devices.values import (
    CERTAIN,
    HOME,
    LIKELY,
    At,
    Batch,
    Module,
    Opaque,
    Optimizer,
    Parameters,
    Presumption,
    StateDict,
    Tensor,
    home,
)
from devfix.analysis.index.syntax import callee_name
from devfix.analysis.python.interpreter import CALLS, METHODS
from devfix.analysis.python.values import NONE, REST, UNKNOWN, Argument, Call, Const, Method, Value
from devfix.data.known import CPU
from devfix.libraries import pytorch, sharing, stdlib, transformers
from devfix.libraries.pytorch import SOME

_ONLY_LOOKING = pytorch.QUIET_MODULE_METHODS | stdlib.LOGGING_METHODS | {"keys", "items"}


@METHODS.on(Opaque)
def _method(run: Run, value: Opaque, method: Method, call: Call) -> Value:
    name = method.name
    if name in pytorch.MOVE_METHODS:
        is_torch = value.tensor_level() > 0
        if value.checkpoint:
            value.checkpoint.direct = True
        return move_opaque(run, value, destination(run, name, call, is_torch), call)
    if name in pytorch.MODULE_ONLY_METHODS:
        value.not_tensor = True
        _note_whole_model(value)
        return _module_method(run, value, method, call)
    if name in pytorch.TENSOR_ONLY_METHODS:
        value.evidence = CERTAIN
    elif name in pytorch.TENSOR_LIKE_METHODS or name in ("size", "numpy", "type"):
        value.measured |= name == "size"
        is_given = value.at is not None and value.at.place.kind == "caller"
        if (name != "type" or call.arguments) and (name != "numpy" or not is_given):
            used_as_tensor(value)
    elif name in pytorch.SHARED_METHODS and is_all_torch(run.frame.file, run.frame.function):
        value.measured = True
        used_as_tensor(value)
    shared = name in pytorch.SHARED_METHODS or name in ("item", "tolist")
    if shared or (value.tensor_level() and not value.not_tensor):
        evidence = value.evidence
        result = tensor_method(run, value, method, call)
        if shared:
            value.evidence = evidence  # an array has these methods too
        if isinstance(result, Tensor) and value.tensor_level() < CERTAIN:
            derived = run.opaque(result.at, value)
            derived.rank = result.rank
            if name in pytorch.SELF_METHODS:
                derived._cells = value.cells
            return derived
        if result is not None:
            return result
    return _other_method(run, value, method, call)


def _other_method(run: Run, value: Opaque, method: Method, call: Call) -> Value:
    name = method.name
    key = call.value(0)
    if name in ("step", "unscale_") and isinstance(key, Optimizer):
        return step(run, key, call.node) if name == "step" else NONE  # a gradient scaler
    if name in ("get", "pop") and isinstance(key, Const) and len(call.arguments) == 1:
        return part_of(run, value, f"[{key.value}]")
    if name in ("items", "values") and value.at is not None:
        item = part_of(run, value, "[*]", cached=False)
        held = run.sequence("tuple", (UNKNOWN, item)) if name == "items" else item
        return run.sequence("iterator", [held], False)
    if name in _ONLY_LOOKING:
        return run.opaque()
    if name in stdlib.PARSING_METHODS:
        options = unknown_call(run, call)
        options.is_option = True
        return options if name == stdlib.PARSE_ALL else run.sequence("tuple", (options, UNKNOWN))
    if name in pytorch.RESTORING_METHODS:
        return restore(run, value, call)
    if encoded := _tokenized(run, name, call):
        return encoded
    if name == "numpy":
        require_cpu(run, call.node, Argument(value, method.node), value, "numpy()", "numpy")
        return unknown_call(run, call)
    if not value.tensor_level() and name not in sharing.KEEPING:
        check_arguments(run, value, call)
    if name.endswith("_") or name == "update":
        value.at = None
    if value._cells:
        run.escape(value)
    call_back(run, call)
    if name[:1].islower() and guesses.MODULE_NAME.fullmatch(name) and not value.foreign:
        return _call(run, run.opaque(), call)
    return unknown_call(run, call, foreign=True)


def _note_whole_model(value: Opaque) -> None:
    """What comes from a checkpoint and is used as a module brings its weights along."""
    if value.checkpoint:
        value.checkpoint.restores = value.checkpoint.direct = True


def _tokenized(run: Run, name: str, call: Call) -> Value | None:
    """What a Hugging Face tokenizer gives for `return_tensors="pt"`."""
    keyword, asking = transformers.TENSORS_WANTED
    wanted = call.value(None, keyword)
    if not isinstance(wanted, Const) or wanted.value != asking or "device" in call.keywords:
        return None
    if call.spread_keywords or not on_cpu(run.world.default):
        return None
    tensor = Tensor(At(CPU, run.step("made", call.node, None, "tokenizer")), SOME)
    if name in transformers.ENCODES_ONE:
        return tensor
    callee = callee_name(call.node)
    if not guesses.TOKENIZER_NAME.fullmatch(callee) and name not in transformers.ENCODES_BATCH:
        return None
    return Batch(run.mapping([(transformers.TOKENS, tensor), (REST, tensor)]).cells)


def _module_method(run: Run, value: Opaque, method: Method, call: Call) -> Value:
    name = method.name
    if name in ("parameters", "named_parameters"):
        if value.constructed and HOME not in value.cells and on_cpu(run.world.default):
            value.cells[HOME] = At(CPU, presumed=Presumption())
        return Parameters(value) if name == "parameters" else run.opaque()
    if name == "state_dict":
        return StateDict(home(value.cells), None)
    if name == "load_state_dict":
        return restore(run, value, call)
    if name == "forward":
        return _call(run, value, call)
    if name in ("train", "eval") and all(isinstance(each.value, Const) for each in call):
        return value
    if name != "zero_grad":
        run.escape(value)
    return unknown_call(run, call)


@CALLS.on(Opaque)
def _call(run: Run, callee: Opaque, call: Call) -> Value:
    """A thing that is called on tensors is taken for a module."""
    name = callee_name(call.node)
    if encoded := _tokenized(run, "", call):
        return encoded
    _note_whole_model(callee)
    call_back(run, call)
    at = home(callee.cells) if callee._cells else None
    is_module = at is not None or guesses.MODULE_NAME.fullmatch(name) is not None
    callee.not_tensor = True
    first = next(iter(call), None)
    if name[:1].isupper() and at is None:
        result = unknown_call(run, call, callee.foreign)
        result.constructed = not any(is_about_devices(argument.node) for argument in call)
        return result
    if guesses.LOSS_NAME.fullmatch(name) and len(call.arguments) == 2 and not callee.foreign:
        for argument in call.arguments:
            used_as_tensor(argument.value)
        return Tensor(meet(run, call.node, call.arguments), None)
    statement = run.frame.statement
    feeds = is_module or not (isinstance(statement, ast.Expr) and statement.value is call.node)
    if not is_module and any(isinstance(argument.value, Optimizer) for argument in call):
        return unknown_call(run, call)
    for argument in call:
        value = argument.value
        if feeds and isinstance(value, Opaque) and value.unpacked:
            used_as_tensor(value)
        there = getattr(value, "at", None)
        if feeds and isinstance(value, Opaque) and there and _was_dropped(there):
            value.fed |= is_module or (callee.is_received and not guesses.FUNCTION.is_in(name))
        if not (feeds and there and there.trail and _was_dropped(there) and not on_cpu(at)):
            run.escape(value)
    for item in call.extra:
        run.escape(item)
    result = run.opaque()
    result.foreign = callee.foreign
    # A library's own callable may move its input, but what takes a state dict is a plain model.
    if first is None or (
        callee.foreign and not any(it is callee._cells for it in run.entry.restored)
    ):
        return result
    if not is_module:
        # A caller's own function gives tensors where the caller's other tensors are.
        given = [a.value.at for a in call if isinstance(a.value, Opaque) and a.value.tensor_level()]
        if callee.is_received:
            result.at = next((at for at in given if at and at.place.kind == "caller"), None)
        return result
    value = first.value
    sure = isinstance(value, Tensor) or (
        isinstance(value, Opaque) and value.tensor_level() == CERTAIN
    )
    if at is not None and not at.presumed and at.place.kind != "cpu" and sure:
        result.at, result.evidence = _meet_module(run, callee, at, call, first), LIKELY
    elif isinstance(value, (Tensor, Opaque)) and value.at and not on_cpu(value.at):
        result.at, result.parent = value.at, None
        result.evidence = (
            LIKELY if sure or (isinstance(value, Opaque) and value.tensor_level()) else 0
        )
    return result


def _was_dropped(at: At) -> bool:
    return at.trail is not None and any(step.event == "dropped" for step in at.trail.history())


def _meet_module(run: Run, callee: Opaque, at: At, call: Call, first: Argument) -> At | None:
    module = Module(None, callee.cells, weighted=True)
    outer, run.assumed = run.assumed, run.assumed | guesses.INPUT_MEETS_WEIGHTS
    meet(run, call.node, (Argument(module, call.callee_node), first), "layer", exact=True)
    run.assumed = outer
    return at
