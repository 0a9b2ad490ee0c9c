"""Reading a function for all its callers: arguments and a `self` that stand for any."""

from __future__ import annotations

import ast
import os
import re

from devfix import pytorch
from devfix.flow.classes import decorators, find_member, lineage
from devfix.flow.devices import caller_place
from devfix.flow.functions import new_frame, run_body
from devfix.flow.instances import blank_instance
from devfix.flow.modules import relocate
from devfix.flow.relevance import body_text
from devfix.flow.run import Intent, Run
from devfix.flow.sources import Source
from devfix.flow.state import Cells
from devfix.flow.trails import escape, on_cpu
from devfix.flow.values import (
    CERTAIN,
    HOME,
    LIKELY,
    NUMBER,
    UNKNOWN,
    At,
    Class,
    Const,
    Device,
    Function,
    Generator,
    Instance,
    Map,
    Module,
    Opaque,
    Seq,
    Tensor,
    Value,
    members,
)
from devfix.flow.views import leaves

Definition = ast.FunctionDef | ast.AsyncFunctionDef

_TENSOR = r"(?:\w+\.)?(?:Float|Long|Bool|Int|Opt)?Tensor"
_TENSOR_ANNOTATION = re.compile(rf"(?:(?:\w+\.)?Optional\[)?{_TENSOR}\]?(?: \| None)?")
_NUMBER_ANNOTATION = re.compile(r"int|float")
_OTHER_ANNOTATION = re.compile(r"(?:Optional\[)?(?:int|float|str|bool|np\.ndarray)\]?(?: \| None)?")
_INERT_USE = r"(?:\(|\s*=|\.(?:parameters|train|eval|state_dict|load_state_dict|zero_grad)\b)"


def intent_of(function: Function) -> Intent:
    node = function.node
    assert not isinstance(node, ast.Lambda)
    if node.name in pytorch.FORWARD_METHODS and isinstance(function.receiver, Module):
        is_private = function.owner is not None and function.owner.node.name.startswith("_")
        if is_private and not re.search(r"device|\.to\(|cuda", function.source.code.text):
            return Intent.NONE  # only its file can use it, and that never leaves the CPU
        if leaves(function.receiver) or function.owner is None:
            return Intent.MODEL
        name, text = function.owner.node.name, function.source.code.text
        is_transform = pytorch.CPU_HABIT.search(name) or (
            "Compose(" in text and f"{name}(" in text.partition("Compose(")[2][:600]
        )
        if not is_transform:
            return Intent.FORWARD
    if node.name == "__init__":
        return Intent.NONE
    parameters = [parameter.arg for parameter in (*node.args.args, *node.args.kwonlyargs)]
    if "device" in parameters or ".device" in body_text(function.source, node):
        return Intent.STATED
    path = function.source.code.path
    names = (
        node.name,
        function.owner.node.name if function.owner else "",
        *path.split(os.sep)[-2:],
    )
    source = function.source
    # In a package, a file that never looks at a device and declares no tensors is for the CPU.
    follows_input = _declares_tensors(node) or re.search(r"dtype=\w+\.dtype", source.text_of(node))
    is_aware = not source.is_in_package or source.minds_devices or follows_input
    return (
        Intent.IMPLIED
        if is_aware and not any(map(pytorch.CPU_HABIT.search, names))
        else Intent.NONE
    )


def _declares_tensors(node: Definition) -> bool:
    annotations = [parameter.annotation for parameter in node.args.args]
    return any(each and _TENSOR_ANNOTATION.fullmatch(ast.unparse(each)) for each in annotations)


def is_exported(source: Source, node: Definition) -> bool:
    """A function of a package that declares tensors both as its inputs and as its result."""
    annotations = [node.returns, *(parameter.annotation for parameter in node.args.args[:1])]
    typed = all(each and _TENSOR_ANNOTATION.fullmatch(ast.unparse(each)) for each in annotations)
    return typed and source.is_in_package and source.functions.get(node.name) is node


def _argument(run: Run, parameter: ast.arg, default: ast.expr | None, first: bool) -> Value:
    annotation = ast.unparse(parameter.annotation).strip("'") if parameter.annotation else ""
    if pytorch.DEVICE_NAME.fullmatch(parameter.arg):
        return Device(At(caller_place(run)))
    constant = default.value if isinstance(default, ast.Constant) else None
    if _NUMBER_ANNOTATION.fullmatch(annotation) or (
        not annotation and type(constant) in (int, float)
    ):
        return NUMBER
    value = run.opaque()
    is_data = "dataset" in parameter.arg.lower() or "Dataset" in annotation
    if constant is not None or is_data or _OTHER_ANNOTATION.fullmatch(annotation):
        return value
    if _TENSOR_ANNOTATION.fullmatch(annotation):
        value.evidence = CERTAIN
    elif first and run.intent >= Intent.FORWARD:
        value.evidence = LIKELY
    if run.intent is not Intent.NONE:
        name = ast.copy_location(ast.Name(parameter.arg, ast.Load()), parameter)
        name.end_lineno, name.end_col_offset = (
            name.lineno,
            name.col_offset + len(parameter.arg.encode()),
        )
        value.at = At(caller_place(run), run.step("received", name))
    return value


def enter(run: Run, function: Function) -> Value:
    """Run a function with arguments of which only the annotations are known."""
    node = function.node
    assert not isinstance(node, ast.Lambda)
    frame = new_frame(run, function, None)
    frame.statement = node
    signature = node.args
    positional = [*signature.posonlyargs, *signature.args]
    defaults = [None] * (len(positional) - len(signature.defaults)) + list(signature.defaults)
    pairs = list(
        zip(positional + signature.kwonlyargs, defaults + signature.kw_defaults, strict=True)
    )
    if function.receiver is not None and positional:
        frame.arguments[pairs.pop(0)[0].arg] = function.receiver
    caller, run.frame = run.frame, frame
    for position, (parameter, default) in enumerate(pairs):
        frame.arguments[parameter.arg] = _argument(run, parameter, default, position == 0)
    run.frame = caller
    for rest in (signature.vararg, signature.kwarg):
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
        run.sketching = True
        enter(run, constructor)
        run.sketching = False
    if isinstance(instance, Module):
        relocate(run, instance, At(caller_place(run), run.step("received", node)))
    return instance


def pasted_receiver(run: Run, node: Definition) -> Module | None:
    """`self` for a `forward` that was pasted without its class."""
    if node.name not in pytorch.FORWARD_METHODS or [a.arg for a in node.args.args[:1]] != ["self"]:
        return None
    module = Module(None, Cells(run.clock), symbolic=True, layer=pytorch.NN + "Module")
    module.cells[HOME] = At(caller_place(run))
    return module


def holds_stray(value: Value, depth: int = 0) -> bool:
    """Whether an attribute is, or holds, something on the CPU that a method could trip over."""
    if isinstance(value, (Tensor, Module, Generator)):
        return on_cpu(value.at) or isinstance(value, Generator)
    return depth < 2 and any(holds_stray(item, depth + 1) for item in members(value))


def forget_changeable(run: Run, instance: Instance, method: Definition) -> None:
    """Drop what other methods, which may have run first, could have changed."""
    assert instance.cls is not None
    classes = lineage(run, instance.cls).classes
    for name, value in list(instance.cells.items()):
        if not isinstance(name, str) or isinstance(value, Opaque):
            continue
        stray = holds_stray(value)
        stored = _stored_later(run, classes, name, method if stray else None)
        mutable = isinstance(value, (Seq, Map)) and not any(
            isinstance(item, Module) for item in members(value)
        )
        handled = stray and _may_be_moved(classes, name, isinstance(instance, Module), value)
        if mutable or handled or (stored and not (isinstance(value, Module) and not stray)):
            escape(run, value)
            run.store(instance.cells, name, run.opaque())
        elif isinstance(value, Const) and value.site is None:
            run.store(
                instance.cells, name, NUMBER if type(value.value) in (int, float) else UNKNOWN
            )


def _stored_later(run: Run, classes: list[Class], name: str, method: Definition | None) -> bool:
    """Whether the attribute is assigned outside constructors and `method`."""
    for source in dict.fromkeys(cls.source for cls in classes):
        for line in source.attribute_stores.get(name, ()):
            if (
                method
                and source is run.survey.source
                and method.lineno <= line <= (method.end_lineno or 0)
            ):
                continue
            if not source.is_constructor_line(line):
                return True
    return False


def _may_be_moved(classes: list[Class], name: str, in_module: bool, value: Value) -> bool:
    """Whether some code seems to look after the device of a stray attribute."""
    for source in dict.fromkeys(cls.source for cls in classes):
        text = source.code.text
        patterns = [rf"['\"]{name}['\"]|\.{name}\.data\b"]
        if not isinstance(value, (Tensor, Generator)):
            patterns = [rf"\.{name}\b(?!\s*=|\.append)(?:[^\n(]*|[^\n]*:\n[^\n]*)\.(?:to|cuda)\("]
            patterns += [] if in_module else [rf"\.{name}\b(?!{_INERT_USE})"]
        if any(re.search(pattern, text) for pattern in patterns):
            return True
    return False


def bound_method(instance: Instance, cls: Class, node: Definition) -> Function:
    kinds = decorators(node)
    receiver = None if "staticmethod" in kinds else UNKNOWN if "classmethod" in kinds else instance
    return Function(node, cls.source, cls.closure, cls, receiver)
