"""A `self` that stands for any instance of its class."""

from __future__ import annotations

import ast

from devfix.analysis import guesses
from devfix.analysis.devices.device_expressions import caller_place
from devfix.analysis.devices.instances import blank_instance
from devfix.analysis.devices.modules import relocate
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.signs import has_move
from devfix.analysis.devices.trails import on_cpu
from devfix.analysis.devices.values import HOME, At, Generator, Module, Opaque, Tensor
from devfix.analysis.entries.arguments import enter
from devfix.analysis.index.contents import Contents, words_of
from devfix.analysis.index.file import File
from devfix.analysis.index.syntax import Definition, decorators, last_name
from devfix.analysis.python.classes import find_member, lineage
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
    members,
)
from devfix.libraries import pytorch

# Using a module in one of these ways leaves it where it is.
_INERT_METHODS = frozenset(
    {"parameters", "train", "eval", "state_dict", "load_state_dict", "zero_grad", "append"}
)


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
