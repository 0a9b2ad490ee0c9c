"""Which functions can matter. Most of a library makes and moves nothing, and is never read.

It may say yes wrongly.
"""

from __future__ import annotations

import ast
from itertools import pairwise

from devfix.analysis import guesses
from devfix.analysis.devices.run import Run
from devfix.analysis.index.contents import Contents, gather
from devfix.analysis.index.file import File, once_per_file
from devfix.analysis.index.syntax import FunctionNode, callee_name, last_name
from devfix.analysis.python.interpreter import Frame
from devfix.analysis.python.names import lookup
from devfix.analysis.python.values import Function
from devfix.libraries import effect_of, effects, pytorch, transformers

# A function is read for its own sake if it MATTERS. One that PLACES a tensor, on the CPU or on a
# GPU that it names, is also read for the sake of each caller.
IRRELEVANT, MATTERS, PLACES = 0, 1, 2

_DEEPEST = 2


def _last_parts(*names: str) -> frozenset[str]:
    return frozenset(name.rpartition(".")[2] for name in names)


_MAKERS = _last_parts(*pytorch.FACTORIES, *pytorch.CPU_RESULTS, *pytorch.LEGACY_TYPES, "normal")
# A factory's result that one of these is given is registered with a module, and is no stray.
_REGISTERING = frozenset({"Parameter", "Buffer", "register_buffer", "copy_"})
_PLACING_CALLS = _last_parts(*pytorch.CPU_ARGUMENTS) | {"cuda", "sample", "Generator"}
_RELEVANT_CALLS = _last_parts(*pytorch.OPTIMIZERS, pytorch.DATA_PARALLEL) | {
    *("numpy", "cpu", "DataLoader", "load_state_dict", "set_device"),
}
_DOWNLOADS = _last_parts(*pytorch.DOWNLOADS)
_LAYERS = _last_parts(*pytorch.WEIGHTED_LAYERS)
_TENSOR_WORDS = ("Tensor", "device", "to", "shape", "size")


@once_per_file
def _scan(file: File, node: FunctionNode) -> tuple[int, frozenset[str]]:
    """How much a function matters by itself, and the names that it calls."""
    contents = file.contents(node)
    called = frozenset({file.original_name(call.func) for call in contents.calls})
    if _places(file, contents, called):
        return PLACES, called
    return MATTERS if _matters(file, node, contents, called) else IRRELEVANT, called


def _places(file: File, contents: Contents, called: frozenset[str]) -> bool:
    if not called.isdisjoint(_PLACING_CALLS) or _is_given(contents, "cuda"):
        return True
    if "cuda" in contents.attributes and not contents.attributes.isdisjoint(pytorch.LEGACY_TYPES):
        return True
    if called.isdisjoint(_MAKERS):
        return False
    placed: set[ast.expr] = set()
    for call in contents.calls:
        name = last_name(call.func)
        if name in _REGISTERING:
            placed.update(call.args)
        elif name == "to" and call.args and guesses.DEVICE_NAME.fullmatch(last_name(call.args[0])):
            placed.add(getattr(call.func, "value", call))
    return any(
        file.original_name(call.func) in _MAKERS
        and call not in placed
        and file.qualified(call.func).startswith("torch.")
        and not any(keyword.arg in ("device", None) for keyword in call.keywords)
        for call in contents.calls
    )


def _is_given(contents: Contents, device: str) -> bool:
    """Whether the device is named, other than to compare something with."""
    return any(
        str(node.value).startswith(device) and node not in contents.compared
        for node in contents.string_nodes
    )


def _matters(file: File, node: FunctionNode, contents: Contents, called: frozenset[str]) -> bool:
    name = getattr(node, "name", "")
    if not called.isdisjoint(_RELEVANT_CALLS) or contents.mentions("is_available"):
        return True
    if transformers.TENSORS_WANTED[0] in contents.keywords or _is_given(contents, "cpu"):
        return True
    if "device" in contents.attributes and _compares_device_with_text(contents):
        return True
    if "type" in called and any(retypes(file, call) for call in contents.calls):
        return True
    if not called.isdisjoint(pytorch.LEGACY_TYPES):
        return True
    if "to" in called and _moves_matter(file, node, contents):
        return True
    if not called.isdisjoint(_DOWNLOADS):
        return True
    if ("load" in called or "save" in called) and any(
        file.qualified(call.func) in ("torch.load", "torch.save") for call in contents.calls
    ):
        return True
    if name == "__init__":
        return _lists_layers(file, contents)
    return name in pytorch.FORWARD_METHODS and (
        not called.isdisjoint(_LAYERS) or _has_effect(file, contents, effects.NeedsCpu)
    )


def _compares_device_with_text(contents: Contents) -> bool:
    pairs = pairwise(contents.compared)
    return any(getattr(a, "attr", "") == "device" and b in contents.string_nodes for a, b in pairs)


def _has_effect(file: File, contents: Contents, *kinds: type) -> bool:
    return any(isinstance(effect_of(file.qualified(call.func)), kinds) for call in contents.calls)


def retypes(file: File, call: ast.Call) -> bool:
    """`x.type(T)`, where T may be a tensor's class and so may name a device."""
    if not isinstance(call.func, ast.Attribute) or call.func.attr != "type" or not call.args:
        return False
    kind = call.args[0]
    is_dtype = isinstance(kind, ast.Attribute) and kind.attr == "dtype"
    return not is_dtype and file.qualified(kind) not in pytorch.DTYPES


def _moves_matter(file: File, node: FunctionNode, contents: Contents) -> bool:
    """A move is dropped, is made on a parameter, or stands beside a model or a loader."""
    for statement in contents.discarded:
        if any(callee_name(part) == "to" for part in getattr(statement, "elts", [statement])):
            return True
    moved = (
        getattr(call.func, "value", None) for call in contents.calls if callee_name(call) == "to"
    )
    if any(callee_name(receiver) == "Parameter" for receiver in moved):
        return True
    if any(node in methods.values() for _, methods in file.classes if "forward" in methods):
        is_constructor = getattr(node, "name", "") == "__init__"
        return not is_constructor and _has_effect(file, contents, effects.Model)
    built = (callee_name(assignment.value) for assignment in contents.assignments)
    return any(
        name[:1].isupper() or guesses.MODEL_MAKER_NAME.fullmatch(name) for name in built
    ) or any(map(guesses.LOADER_NAME.fullmatch, contents.names | contents.attributes))


def _lists_layers(file: File, contents: Contents) -> bool:
    """Whether a constructor may keep layers in a plain list or dict."""
    containers: dict[str, list[ast.expr]] = {}
    for assignment in contents.assignments:
        target, value = _target(assignment), assignment.value
        is_plain = isinstance(value, (ast.List, ast.Dict, ast.ListComp, ast.DictComp, ast.Tuple))
        is_plain = is_plain or callee_name(value) in ("list", "dict")
        if value and is_plain and isinstance(target, ast.Attribute):
            containers.setdefault(target.attr, []).append(value)
    if not containers:
        return False
    for assignment in contents.assignments:
        if isinstance(target := _target(assignment), ast.Subscript) and assignment.value:
            containers.get(last_name(target.value), []).append(assignment.value)
    for call in contents.calls:
        if isinstance(call.func, ast.Attribute) and call.func.attr in ("append", "extend"):
            containers.get(last_name(call.func.value), []).extend(call.args)
    held = gather(value for values in containers.values() for value in values)
    called = (last_name(call.func) for call in held.calls)
    return any(name[:1].isupper() for name in called) or any(
        map(guesses.LAYER.is_in, held.names | held.attributes)
    )


def _target(assignment: ast.Assign | ast.AnnAssign | ast.AugAssign) -> ast.expr:
    return assignment.targets[0] if isinstance(assignment, ast.Assign) else assignment.target


def is_irrelevant(file: File, node: FunctionNode) -> bool:
    """By itself, whatever it calls."""
    return _scan(file, node)[0] == IRRELEVANT


def relevance(run: Run, function: Function) -> int:
    if run.minds(function.file, function.node):
        return PLACES
    return _relevance(run, function.file, function.node, function.closure, _DEEPEST)


def _relevance(run: Run, file: File, node: FunctionNode, scope: Frame, depth: int) -> int:
    level, called = _scan(file, node)
    if level == PLACES or not depth:
        return level
    key = (node, depth)
    if key not in run.observed.relevance:
        names = file.binders.keys() & {getattr(c.func, "id", "") for c in file.contents(node).calls}
        # A function that only passes things on cannot make a callee's tensor meet another.
        if names and not _handles_tensors(file, node):
            names = set()
        names |= called & file.methods.keys()
        places = any(_calls_placing(run, file, name, scope, depth - 1) for name in sorted(names))
        run.observed.relevance[key] = PLACES if places else level
    return run.observed.relevance[key]


def _handles_tensors(file: File, node: FunctionNode) -> bool:
    is_forward = getattr(node, "name", "") in (*pytorch.FORWARD_METHODS, "__call__")
    return (
        is_forward
        or file.contents(node).mentions(*_TENSOR_WORDS)
        or "torch" in file.packages_in(node)
    )


def _calls_placing(run: Run, file: File, name: str, scope: Frame, depth: int) -> bool:
    if name[0].isupper() or name in ("forward", "__init__"):
        return False
    methods = file.methods.get(name, ())[:4]
    if any(_relevance(run, file, method, scope, depth) == PLACES for method in methods):
        return True
    callee = lookup(run, scope, name) if name in file.binders else None
    if not isinstance(callee, Function):
        return False
    return _relevance(run, callee.file, callee.node, callee.closure, depth) == PLACES
