"""Which calls into the user's code are worth following, and what the others give."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from devfix.analysis import guesses
from devfix.analysis.devices.default_arguments import check_default_device
from devfix.analysis.devices.guards import looks_at_device
from devfix.analysis.devices.meetings import is_tensor
from devfix.analysis.devices.modules import relocate
from devfix.analysis.devices.optimizers import note_restore
from devfix.analysis.devices.plain import is_plain_function
from devfix.analysis.devices.relevance import IRRELEVANT, PLACES, relevance
from devfix.analysis.devices.repeats import is_data, key_of, recall, remember
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.signs import handles_devices, is_main
from devfix.analysis.devices.trails import on_cpu, unknown_call
from devfix.analysis.devices.values import (
    LIKELY,
    Dataset,
    Device,
    Generator,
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
from devfix.analysis.index.contents import words_of
from devfix.analysis.index.syntax import is_main_guard
from devfix.analysis.python.classes import written_in
from devfix.analysis.python.contexts import split_at_yield
from devfix.analysis.python.functions import follow_call
from devfix.analysis.python.interpreter import CALLS, Frame, Interpreter
from devfix.analysis.python.store import Cells
from devfix.analysis.python.values import (
    Call,
    Class,
    Function,
    Instance,
    Map,
    Ref,
    Seq,
    Text,
    Union,
    Value,
    alternatives,
    held_by,
)
from devfix.data.grades import PROVED, Basis
from devfix.data.machine import ONE_GPU, TWO_GPUS
from devfix.libraries import pytorch

# With no value of known place to follow, a call matters only for what it makes.
_DEEPEST_BLIND = 4
_INERT_PACKAGES = {"torch", *sys.stdlib_module_names}


def _is_concrete(value: Value | None, depth: int = 0) -> bool:
    """Whether a callee could do something with this value that has to be seen."""
    if isinstance(value, (Tensor, Opaque, Device, Weight, Generator)):
        at = value.at
        if isinstance(value, Opaque) and (value.checkpoint or (value._cells and home(value.cells))):
            return value.checkpoint is not None or _is_placed(value.cells)
        return at is not None and at.place.kind != "caller"
    if isinstance(value, Module):
        return _is_placed(value.cells) and not value.symbolic
    if isinstance(value, Instance):
        return not value.symbolic
    if isinstance(value, (Seq, Map, Union)):
        return depth < 2 and any(_is_concrete(item, depth + 1) for item in held_by(value))
    return isinstance(value, (Optimizer, Loader, Dataset, StateDict, Parameters))


def _is_placed(cells: Cells) -> bool:
    at = home(cells)
    return at is not None and at.place.kind != "caller"


@CALLS.on(Function)
def call_function(run: Run, function: Function, call: Call, detail: str = "") -> Value:
    if (result := _instead_of(run, function, call, detail)) is not None:
        return result
    # In a large program, a function of nothing but settings is read once, whichever they are.
    is_alone = run.is_saving and function.receiver is None and function.closure.function is None
    is_alone = is_alone and not any(_is_concrete(argument.whole) for argument in call)
    is_alone = is_alone and not any(getattr(argument.value, "at", None) for argument in call)
    key = (
        (function.node, len(call.arguments), *call.keywords)
        if is_alone
        else key_of(run, function, call)
    )
    if run.machine == ONE_GPU:
        run.demands.inside.setdefault(call.node, set())
    if (result := recall(run, key, call)) is not None:
        return result
    before = run.epoch, len(run.entry.pending)
    run.calls.append(call.node)
    result = follow_call(run, function, call, detail)
    run.calls.pop()
    is_pure = before == (run.epoch, len(run.entry.pending)) and not _is_constructor(function)
    if _is_text(result) if is_alone else is_pure:
        remember(run, key, call, result)
    if run.machine == ONE_GPU and (_is_constructor(function) or not is_data(result)):
        run.demands.builds.add(call.node)
    return result


def _is_text(result: Value) -> bool:
    return all(isinstance(each, Text) and each.meaning is None for each in alternatives(result))


def _is_constructor(function: Function) -> bool:
    return getattr(function.node, "name", "") == "__init__"


def _goes_as_with_one_gpu(run: Run, function: Function, call: Call) -> bool:
    """On another machine, a call that did nothing about devices with one GPU has nothing to add."""
    inside = run.demands.inside.get(call.node)
    if run.machine == ONE_GPU or not run.is_saving or inside is None or None in inside:
        return False
    if run.machine == TWO_GPUS and (inside or run.demands.names_others or run.replica_is_split):
        return False
    if not run.machine.gpus and not inside.isdisjoint(run.demands.unguarded):
        return False
    is_part = (
        _is_constructor(function) and isinstance(function.receiver, Module) and run.frame.in_module
    )
    is_part = is_part and run.frame.receiver is not function.receiver
    if is_part and not any(
        isinstance(a.value, Device) or getattr(a.value, "site", None) for a in call
    ):
        return True
    return call.node not in run.demands.builds


def _is_another_program(run: Run, function: Function, call: Call) -> bool:
    """The main function of a script that is read in its own turn, given nothing new."""
    file, node = function.file, function.node
    if (
        file is run.reading.file
        or not is_main(file, node)
        or any(_is_concrete(a.value) for a in call)
    ):
        return False
    guards = [statement for statement in file.code.tree.body if is_main_guard(statement)]
    return any(getattr(node, "name", "") in file.contents(guard).names for guard in guards)


def _instead_of(run: Run, function: Function, call: Call, detail: str) -> Value | None:
    """The result of a call that is not worth following, or None if it is."""
    if _goes_as_with_one_gpu(run, function, call):
        run.entry.is_partial = True
        return run.opaque()
    if _is_another_program(run, function, call):
        return unknown_call(run, call)
    if getattr(function.node, "name", "") in pytorch.RESTORING_METHODS:
        note_restore(call, keeps=True)
    if not _is_needed(run, function, call):
        if _is_inherited_setup(run, function):
            return run.opaque()
        level = relevance(run, function)
        if level == IRRELEVANT:
            return _pass_through(run, call, bool(detail))
        if level != PLACES or len(run.stack) >= _DEEPEST_BLIND:
            return run.opaque() if level != PLACES else unknown_call(run, call, foreign=True)
    if not detail and _decoration(run, function) is None:
        return _unfollowed(run, function, call)
    return None


def _unfollowed(run: Run, function: Function, call: Call) -> Value:
    """Unlike a library's code, the user's own may bring a model back from the GPU."""
    contents = function.file.contents(function.node)
    if contents.mentions("cpu") or "cpu" in contents.strings:
        for value in (function.receiver, *(argument.value for argument in call)):
            if isinstance(value, Module):
                relocate(run, value, None)
    run.escape(function)
    return unknown_call(run, call, foreign=True)


def _may_clash(value: Value, depth: int = 0) -> bool:
    """Whether it holds something on the CPU, or a tensor whose place would be lost from sight."""
    if isinstance(value, (Seq, Map, Union)):
        return depth < 3 and any(_may_clash(item, depth + 1) for item in held_by(value))
    is_placed_tensor = isinstance(value, Tensor) and _is_concrete(value)
    return is_placed_tensor or on_cpu(getattr(value, "at", None))


def cut_short(run: Run, function: Function, call: Call, detail: str, limit: str) -> Value:
    is_inert = not _is_constructor(function) and not any(_may_clash(it.whole) for it in call)
    if is_inert and relevance(run, function) == IRRELEVANT and is_plain_function(run, function):
        return _pass_through(run, call, bool(detail))
    # With no GPU a call can only repeat what the run with one has said of its limit.
    if run.machine == ONE_GPU:
        return Interpreter.cut_short(run, function, call, detail, limit)
    run.escape(function)
    return unknown_call(run, call, foreign=True)


@contextmanager
def inside(run: Run, frame: Frame) -> Iterator[None]:
    node = frame.function
    assert node is not None and frame.closure is not None
    frame.in_module |= isinstance(frame.receiver, Module)
    if frame.caller and not run.machine.gpus and not any(looks_at_device(g.test) for g in run.path):
        run.demands.reached.add(node)
    tensors = (it for it in frame.arguments.values() if isinstance(it, Tensor))
    if run.machine.gpus and run.entry.node is None and any(on_cpu(it.at) for it in tensors):
        run.uses.given_cpu.add((frame.file.code.path, getattr(node, "name", "")))
    if frame.caller and run.machine == ONE_GPU:
        check_default_device(run, frame)
    outer = run.assumed
    if frame.caller and getattr(node, "decorator_list", None):
        run.assumed |= _decoration(run, Function(node, frame.file, frame.closure)) or PROVED
    yield
    run.assumed = outer
    if frame.caller and not frame.returns and frame.file.contents(node).mentions("is_available"):
        run.fatal_call = frame.caller.node


def _decoration(run: Run, function: Function) -> Basis | None:
    """The guesses by which its decorators pass its arguments on; None if one may move them."""
    basis = PROVED
    if isinstance(function.node, ast.Lambda):
        return basis
    for decorator in function.node.decorator_list:
        node = decorator.func if isinstance(decorator, ast.Call) else decorator
        name = function.file.original_name(node)
        if name in pytorch.PLAIN_DECORATORS:
            continue
        if name.startswith("singledispatch"):
            return None  # another function may be called in its place
        if name.endswith("contextmanager"):
            if split_at_yield(function.file, function.node) is None:
                return None  # it is not plain which part of it runs before the caller's body
            continue
        with written_in(run, function.closure, function.node):
            meant = run.eval(node)
        if isinstance(meant, (Function, Class)):
            if handles_devices(meant.file.contents(meant.node)):
                return None
        elif any(map(guesses.MOVING_DECORATOR.is_in, words_of(decorator))):
            return None
        elif not (isinstance(meant, Ref) and meant.name.partition(".")[0] in _INERT_PACKAGES):
            basis |= guesses.PLAIN_DECORATOR
    return basis


def _is_needed(run: Run, function: Function, call: Call) -> bool:
    is_inner = function.closure.function is not None or isinstance(function.node, ast.Lambda)
    if run.entry.eager or is_inner:
        return True
    if _is_concrete(function.receiver) or any(_is_concrete(each.value) for each in call):
        return True
    if run.world.files and "load" in function.file.contents(function.node).attributes:
        return True  # it may read back what its caller has just saved
    if _is_inherited_setup(run, function):
        return False
    # A constructor's helpers may be what sets its attributes.
    is_own = run.entry.constructing and getattr(function.receiver, "symbolic", False)
    return (is_own and _assigns(function)) or getattr(function.node, "name", "") == "__init__"


def _is_inherited_setup(run: Run, function: Function) -> bool:
    """What a base in another file does to a new instance is read with that file."""
    is_own = getattr(function.receiver, "symbolic", False)
    return run.entry.constructing and is_own and function.file is not run.reading.file


def _assigns(function: Function) -> bool:
    contents = function.file.contents(function.node)
    registers = ("append", "register_buffer", "register_parameter", "add_module", "setattr")
    return contents.mentions(*registers) or any(
        isinstance(node.ctx, ast.Store) for node in contents.attribute_nodes
    )


def _pass_through(run: Run, call: Call, is_forward: bool) -> Value:
    """The result of code that makes and moves nothing: any tensor in it is where its inputs are."""
    result = run.opaque()
    for argument in call:
        value = argument.value
        if isinstance(value, (Tensor, Opaque)) and value.at and is_tensor(value):
            result.at, result.evidence = value.at, LIKELY if is_forward else 0
            break
    return result
