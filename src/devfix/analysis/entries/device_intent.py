"""How clearly a function is meant to work on any device."""

from __future__ import annotations

import ast
import os

from devfix import libraries
from devfix.analysis import guesses
from devfix.analysis.devices.run import Intent
from devfix.analysis.devices.signs import has_move, minds_devices
from devfix.analysis.devices.values import Module
from devfix.analysis.devices.views import leaves
from devfix.analysis.entries.annotations import is_tensor_annotation
from devfix.analysis.index.contents import Contents, words_of
from devfix.analysis.index.file import File
from devfix.analysis.index.syntax import Definition, callee_name, parameters
from devfix.analysis.python.values import Function
from devfix.libraries import effects, pytorch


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
    builders = libraries.last_names_with(effects.Pipeline)
    pipelines = (call for call in file.whole.calls if callee_name(call) in builders)
    return file.may_mention(*builders) and any(name in words_of(call) for call in pipelines)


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


def _declares_tensors(node: Definition) -> bool:
    return any(is_tensor_annotation(parameter.annotation) for parameter in node.args.args)


def is_exported(file: File, node: Definition) -> bool:
    """A function of a package that declares tensors both as its inputs and as its result."""
    annotations = [node.returns, *(parameter.annotation for parameter in node.args.args[:1])]
    is_typed = all(map(is_tensor_annotation, annotations))
    return is_typed and file.is_in_package and file.functions.get(node.name) is node
