"""Reading a function for all its callers: arguments and a `self` that stand for any."""

from __future__ import annotations

import ast
import os

from devfix.analysis import guesses
from devfix.analysis.devices.devices import caller_place
from devfix.analysis.devices.instances import blank_instance
from devfix.analysis.devices.modules import relocate
from devfix.analysis.devices.run import Intent, Run
from devfix.analysis.devices.signs import has_move, minds_devices
from devfix.analysis.devices.trails import on_cpu
from devfix.analysis.devices.values import (
    CERTAIN,
    HOME,
    LIKELY,
    At,
    Device,
    Generator,
    Module,
    Opaque,
    Tensor,
)
from devfix.analysis.devices.views import leaves
from devfix.analysis.index.contents import Contents, words_of
from devfix.analysis.index.file import File
from devfix.analysis.index.syntax import (
    Definition,
    annotated_types,
    callee_name,
    decorators,
    last_name,
    parameters,
)
from devfix.analysis.python.classes import find_member, lineage
from devfix.analysis.python.functions import new_frame, run_body
from devfix.analysis.python.store import Cells
from devfix.analysis.python.values import (
    NUMBER,
    UNKNOWN,
    Class,
    Const,
    Function,
    Instance,
    Map,
    Seq,
    Union,
    Value,
    alternatives,
    is_number,
    members,
)
from devfix.libraries import pytorch

_INTENT_BASIS = {
    Intent.NONE: guesses.ANY_DEVICE,
    Intent.IMPLIED: guesses.TAKES_TENSORS,
    Intent.STATED: guesses.TAKES_A_DEVICE,
    Intent.FORWARD: guesses.FORWARD_PASS,
    Intent.MODEL: guesses.FORWARD_PASS,
}
_PLAIN_TYPES = frozenset({"int", "float", "str", "bool", "ndarray"})
# Using a module in one of these ways leaves it where it is.
_INERT_METHODS = frozenset(
    {"parameters", "train", "eval", "state_dict", "load_state_dict", "zero_grad", "append"}
)


def intent_of(function: Function) -> Intent:
    node, file = function.node, function.file
    assert not isinstance(node, ast.Lambda)
    owner = function.owner.node.name if function.owner else ""
    if node.name in pytorch.FORWARD_METHODS and isinstance(function.receiver, Module):
        if owner.startswith("_") and not (has_move(file.whole) or minds_devices(file)):
            return Intent.NONE  # only its file can use it, and that never leaves the CPU
        if leaves(function.receiver) or function.owner is None:
            return Intent.MODEL
        if not guesses.CPU_WORK.is_in(owner) and not _is_in_pipeline(file, owner):
            return Intent.FORWARD
    if node.name == "__init__":
        return Intent.NONE
    contents = file.contents(node)
    if "device" in contents.attributes or any(p.arg == "device" for p, _ in parameters(node)):
        return Intent.STATED
    # In a package, a file that never looks at a device and declares no tensors is for the CPU.
    follows_input = _declares_tensors(node) or _reads_dtype(node, contents)
    is_aware = not file.is_in_package or minds_devices(file) or follows_input
    is_general = not file.is_in_package or (is_exported(file, node) and minds_devices(file))
    folders = [] if is_general else file.code.path.split(os.sep)[-2:]
    is_cpu_work = any(map(guesses.CPU_WORK.is_in, (node.name, owner, *folders)))
    return Intent.IMPLIED if is_aware and not is_cpu_work else Intent.NONE


def _is_in_pipeline(file: File, name: str) -> bool:
    pipelines = (call for call in file.whole.calls if callee_name(call) == "Compose")
    return file.may_mention("Compose") and any(name in words_of(call) for call in pipelines)


def _reads_dtype(node: Definition, contents: Contents) -> bool:
    """Code that keeps to its input's precision is meant to keep to its device too."""
    given = {parameter.arg for parameter, _ in parameters(node)} - {"self"}
    return any(map(_takes_dtype, contents.calls)) or any(
        it.attr == "dtype" and getattr(it.value, "id", "") in given and it not in contents.compared
        for it in contents.attribute_nodes
    )


def _takes_dtype(call: ast.Call) -> bool:
    return any(
        keyword.arg == "dtype" and getattr(keyword.value, "attr", "") == "dtype"
        for keyword in call.keywords
    )


def _type_names(annotation: ast.expr | None) -> set[str]:
    """The names of the types that an annotation allows, but for None."""
    return {
        last_name(each)
        for each in annotated_types(annotation)
        if not isinstance(each, ast.Constant)
    }


def _is_tensor(annotation: ast.expr | None) -> bool:
    names = _type_names(annotation)
    return bool(names) and all(name.endswith("Tensor") for name in names)


def _declares_tensors(node: Definition) -> bool:
    return any(_is_tensor(parameter.annotation) for parameter in node.args.args)


def is_exported(file: File, node: Definition) -> bool:
    """A function of a package that declares tensors both as its inputs and as its result."""
    annotations = [node.returns, *(parameter.annotation for parameter in node.args.args[:1])]
    is_typed = all(map(_is_tensor, annotations))
    return is_typed and file.is_in_package and file.functions.get(node.name) is node


def _argument(
    run: Run, parameter: ast.arg, default: ast.expr | None, first: bool, intent: Intent
) -> Value:
    types = _type_names(parameter.annotation)
    if guesses.DEVICE_NAME.fullmatch(parameter.arg):
        return Device(At(caller_place(run), basis=guesses.GIVEN_DEVICE))
    constant = default.value if isinstance(default, ast.Constant) else None
    is_optional = len(annotated_types(parameter.annotation)) > len(types)
    if types and types <= {"int", "float"} and not is_optional:
        return NUMBER
    if not types and type(constant) in (int, float):
        return NUMBER
    value = run.opaque()
    is_data = any("dataset" in name.lower() for name in (parameter.arg, *types))
    if constant is not None or is_data or (types and types <= _PLAIN_TYPES):
        return value
    value.counts = guesses.NUMBER.is_in(parameter.arg) or _is_given_no_tensor(run, parameter.arg)
    if _is_tensor(parameter.annotation):
        value.evidence = CERTAIN
    elif first and intent >= Intent.FORWARD and not guesses.NUMBER.is_in(parameter.arg):
        value.evidence = LIKELY
    name = ast.copy_location(ast.Name(parameter.arg, ast.Load()), parameter)
    name.end_lineno = name.lineno
    name.end_col_offset = name.col_offset + len(parameter.arg.encode())
    value.at = At(caller_place(run), run.step("received", name), basis=_INTENT_BASIS[intent])
    return value


def _is_given_no_tensor(run: Run, name: str) -> bool:
    """Whether the function has calls in sight, and all give it numbers or lists for this."""
    frames = run.reading.calls.get(run.frame.function, []) if run.frame.function else []
    given = [frame.arguments[name] for frame in frames if frame.caller and name in frame.arguments]
    return bool(given) and all(is_number(value) or isinstance(value, Seq) for value in given)


def enter(run: Run, function: Function, intent: Intent | None = None) -> Value:
    """Run a function with arguments of which only the annotations are known."""
    node = function.node
    assert not isinstance(node, ast.Lambda)
    intent = run.entry.intent if intent is None else intent
    frame = new_frame(run, function, None)
    frame.statement = node
    frame.in_module |= isinstance(function.receiver, Module)
    named = parameters(node)
    if function.receiver is not None and (node.args.args or node.args.posonlyargs):
        frame.arguments[named.pop(0)[0].arg] = function.receiver
    caller, run.frame = run.frame, frame
    for position, (parameter, default) in enumerate(named):
        frame.arguments[parameter.arg] = _argument(run, parameter, default, position == 0, intent)
    run.frame = caller
    for rest in (node.args.vararg, node.args.kwarg):
        if rest is not None:
            frame.arguments[rest.arg] = run.opaque()
    frame.cells.update(frame.arguments)
    return run_body(run, frame)


def any_instance(run: Run, cls: Class) -> Instance:
    """An instance as its constructor leaves it, put wherever its user wants it."""
    run.frame.statement = cls.node
    node = ast.copy_location(ast.Name(cls.node.name, ast.Load()), cls.node)
    node.end_lineno, node.end_col_offset = node.lineno, node.col_offset + len("class")
    instance = blank_instance(run, cls, node)
    instance.symbolic = True
    constructor = find_member(run, instance, "__init__")
    if isinstance(constructor, Function):
        run.entry.constructing = True
        enter(run, constructor)
        run.entry.constructing = False
    if isinstance(instance, Module):
        at = At(caller_place(run), run.step("received", node), basis=guesses.FORWARD_PASS)
        relocate(run, instance, at)
    return instance


def pasted_receiver(run: Run, node: Definition) -> Module | None:
    """`self` for a `forward` that was pasted without its class."""
    if node.name not in pytorch.FORWARD_METHODS or [a.arg for a in node.args.args[:1]] != ["self"]:
        return None
    module = Module(None, Cells(run.clock), symbolic=True, layer=pytorch.NN + "Module")
    module.cells[HOME] = At(caller_place(run), basis=guesses.FORWARD_PASS)
    return module


def holds_stray(value: Value, depth: int = 0) -> bool:
    """Whether an attribute is, or holds, something on the CPU that a method could trip over."""
    if type(value) is Union:
        return any(holds_stray(option, depth) for option in alternatives(value))
    if isinstance(value, (Tensor, Module, Generator)):
        return on_cpu(value.at) or isinstance(value, Generator)
    return depth < 2 and any(holds_stray(item, depth + 1) for item in members(value))


def forget_changeable(run: Run, instance: Instance, method: Definition) -> None:
    """Drop what other methods, which may have run first, could have changed."""
    assert instance.cls is not None
    classes = lineage(run, instance.cls).classes
    for name, whole in list(instance.cells.items()):
        value = run.offer(whole).value
        if not isinstance(name, str) or isinstance(value, Opaque):
            continue
        stray = holds_stray(value)
        stored = _stored_later(classes, name, method if stray else None)
        mutable = isinstance(value, (Seq, Map)) and not any(
            isinstance(item, Module) for item in members(value)
        )
        handled = stray and _may_be_moved(classes, name, isinstance(instance, Module), value)
        if mutable or handled or (stored and not (isinstance(value, Module) and not stray)):
            run.escape(value)
            run.store(instance.cells, name, run.opaque())
        elif isinstance(value, Const) and value.site is None:
            run.store(
                instance.cells, name, NUMBER if type(value.value) in (int, float) else UNKNOWN
            )


def _stored_later(classes: list[Class], name: str, method: Definition | None) -> bool:
    """Whether the attribute is assigned outside constructors and `method`."""
    return any(
        store.unit is not method and store.unit not in file.constructors
        for file in dict.fromkeys(cls.file for cls in classes)
        for store in file.stores(name)
    )


def _may_be_moved(classes: list[Class], name: str, in_module: bool, value: Value) -> bool:
    """Whether some code seems to look after the device of a stray attribute."""
    for file in dict.fromkeys(cls.file for cls in classes):
        whole = file.whole
        if isinstance(value, (Tensor, Generator)):
            data = (node for node in whole.attribute_nodes if node.attr == "data")
            if name in whole.strings or any(last_name(node.value) == name for node in data):
                return True
        elif _is_moved(file, name) or (not in_module and _is_handed_on(whole, name)):
            return True
    return False


def _is_moved(file: File, name: str) -> bool:
    """The attribute, a part of it, or what a loop takes from it."""
    for unit in file.units:
        contents = file.contents(unit)
        if name not in contents.attributes or not has_move(contents):
            continue
        holders = {name}
        for loop in ast.walk(unit):
            if isinstance(loop, (ast.For, ast.comprehension)) and name in words_of(loop.iter):
                holders |= words_of(loop.target)
        for call in contents.calls:
            if isinstance(call.func, ast.Attribute) and call.func.attr in ("to", "cuda"):
                receiver = call.func.value
                if not isinstance(receiver, ast.Call) and not holders.isdisjoint(
                    words_of(receiver)
                ):
                    return True
    return False


def _is_handed_on(whole: Contents, name: str) -> bool:
    """Whether it is read for anything but a call, or a method that leaves it where it is."""
    inert = {call.func for call in whole.calls}
    inert |= {node.value for node in whole.attribute_nodes if node.attr in _INERT_METHODS}
    return any(
        node.attr == name and isinstance(node.ctx, ast.Load) and node not in inert
        for node in whole.attribute_nodes
    )


def bound_method(instance: Instance, cls: Class, node: Definition) -> Function:
    kinds = decorators(node)
    receiver = None if "staticmethod" in kinds else UNKNOWN if "classmethod" in kinds else instance
    return Function(node, cls.file, cls.closure, cls, receiver)
