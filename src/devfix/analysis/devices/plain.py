"""Modules that can neither cause a device bug nor hide one, and so need not be looked into.

A large program builds and calls hundreds of them. All that matters of one is where it is.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.devices.guards import is_about_devices
from devfix.analysis.devices.modules import has_unreadable_base
from devfix.analysis.devices.relevance import is_irrelevant
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.signs import makes_weights
from devfix.analysis.devices.values import UNBUILT, Device, Module, Tensor, Weight
from devfix.analysis.index.file import File, once_per_file
from devfix.analysis.index.syntax import DEFINITIONS, FunctionNode, callee_name, last_name
from devfix.analysis.python.classes import lineage
from devfix.analysis.python.names import lookup
from devfix.analysis.python.values import Call, Class, Function, Package, members
from devfix.libraries import pytorch

_DEEPEST = 6


def _is_plain_class(run: Run, cls: Class) -> bool:
    classes = lineage(run, cls).classes
    return not has_unreadable_base(run, cls) and all(_is_plain(run, each, 0) for each in classes)


def is_plain_function(run: Run, function: Function) -> bool:
    return _is_plain(run, function, 0)


def _is_plain(run: Run, definition: Class | Function, depth: int) -> bool:
    known, node = run.observed.plain, definition.node
    if node not in known:
        known[node] = True  # for one that mentions itself
        file = definition.file
        parts = (
            [it for it in node.body if isinstance(it, DEFINITIONS)]
            if isinstance(node, ast.ClassDef)
            else [node]
        )
        known[node] = (
            depth < _DEEPEST
            and all(_does_nothing(file, part) for part in parts)
            and not any(run.minds(file, part) for part in parts)
            and all(_is_plain(run, used, depth + 1) for used in _used(run, definition))
        )
    return known[node]


@once_per_file
def _does_nothing(file: File, node: FunctionNode) -> bool:
    contents = file.contents(node)
    moves = (call for call in contents.calls if callee_name(call) == "to")
    follows = all(
        last_name(call.args[0]) in ("device", "dtype") and isinstance(call.args[0], ast.Attribute)
        for call in moves
        if call.args
    )
    return follows and "numpy" not in file.packages_in(node) and is_irrelevant(file, node)


def _used(run: Run, definition: Class | Function) -> Iterator[Class | Function]:
    """The project's functions and classes that it names."""
    file = definition.file
    contents = file.contents(definition.node)
    for name in sorted(contents.names & file.binders.keys()):
        value = lookup(run, definition.closure, name)
        attributes = (n.attr for n in contents.attribute_nodes if last_name(n.value) == name)
        for each in (
            (run.attribute(value, it) for it in attributes)
            if isinstance(value, Package)
            else [value]
        ):
            if isinstance(each, (Class, Function)):
                yield each


def leave_unbuilt(run: Run, module: Module, cls: Class, call: Call) -> bool:
    """Whether a part of a model is left so: it is plain, and is given nothing but settings."""
    is_part = run.frame.in_module and run.is_saving and not call.spread_keywords
    given = (each for argument in call for each in (argument.value, *members(argument.value)))
    if not is_part or any(
        isinstance(it, (Tensor, Weight, Device, Function, Class)) for it in given
    ):
        return False
    if any(isinstance(each.value, Module) and not _is_inert(each.value) for each in call):
        return False
    if any(is_about_devices(each.node) for each in call) or not _is_plain_class(run, cls):
        return False
    module.settings[UNBUILT] = module.symbolic = True
    module.weighted = _has_weights(run, cls, set())
    return True


def _is_inert(module: Module) -> bool:
    return module.layer in pytorch.PLAIN_LAYERS or UNBUILT in module.settings


def _has_weights(run: Run, maker: Class | Function, seen: set[ast.AST]) -> bool:
    makers = lineage(run, maker).classes if isinstance(maker, Class) else [maker]
    new = [each for each in makers if each.node not in seen]
    seen.update(each.node for each in new)
    if any(makes_weights(each.file, each.node) for each in new):
        return True
    return any(_has_weights(run, it, seen) for each in new for it in _used(run, each))
