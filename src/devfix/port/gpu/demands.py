"""The places at which code asks for CUDA."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Literal, NamedTuple

from devfix.analysis.index.syntax import callee_name, last_name, receiver
from devfix.libraries import NEVER_READ, portability, pytorch
from devfix.port.outline import Outline
from devfix.port.settings import is_about_devices
from devfix.port.snapshot import Snapshot

_DEVICE_KEYWORDS = ("device", "map_location")


class Demand(NamedTuple):
    # A `.cuda()`; a GPU's name that torch is given, or that is kept for later; a CUDA tensor type;
    # the same as the default type; or a call of `torch.cuda` that fails without it.
    kind: Literal["move", "use", "name", "type", "default", "call"]
    node: ast.expr

    @property
    def places(self) -> bool:
        return self.kind not in ("default", "call")


def demands(snapshot: Snapshot, outline: Outline) -> Iterator[Demand]:
    if not outline.file.may_mention("cuda", "device", ".to"):
        return
    for node in outline.nodes:
        if isinstance(node, ast.expr) and (demand := _demand(snapshot, outline, node)):
            yield demand


def _demand(snapshot: Snapshot, outline: Outline, node: ast.expr) -> Demand | None:
    called, parent = outline.callee(node), outline.parents[node]
    if isinstance(node, ast.Call) and callee_name(node) == "cuda" and receiver(node):
        return None if called.partition(".")[0] in NEVER_READ else Demand("move", node)
    if outline.qualified(node) == portability.UNBOUND_MOVE and _call_given(outline, node):
        return Demand("use", node)
    if cuda_type(outline, node):
        if outline.callee(parent) == portability.DEFAULT_TYPE:
            return Demand("default", node)
        return None if _is_only_compared(outline, node) else Demand("type", node)
    if _names_a_gpu(node) or called == portability.CURRENT_DEVICE:
        whole = _whole_name(outline, node)
        if kind := _role(snapshot, outline, whole):
            return Demand(kind, whole)
    elif _role_in_torch(outline, node) and _is_number(snapshot, outline, node):
        return Demand("use", node)
    is_failing = called in portability.CUDA_COMMANDS or called in portability.CUDA_QUESTIONS
    if (
        is_failing
        or waits_for_stream(outline, node)
        or called in (portability.PROPERTIES, portability.DEVICE_CONTEXT)
    ):
        return Demand("call", node)
    return None


def waits_for_stream(outline: Outline, node: ast.AST | None) -> bool:
    """`torch.cuda.current_stream().synchronize()`, which needs no stream of the program's."""
    stream = receiver(node) if isinstance(node, ast.Call) else None
    return (
        callee_name(node) == "synchronize" and outline.callee(stream) == portability.CURRENT_STREAM
    )


def cuda_type(outline: Outline, node: ast.expr) -> str | None:
    """The CPU's name for the CUDA tensor type that a node spells: `FloatTensor`, say."""
    name = str(node.value) if isinstance(node, ast.Constant) else outline.qualified(node)
    if not name.startswith(portability.CUDA) or isinstance(getattr(node, "ctx", None), ast.Store):
        return None
    kind = name.removeprefix(portability.CUDA)
    return kind if kind.removeprefix("sparse.") in pytorch.LEGACY_TYPES else None


def _is_only_compared(outline: Outline, node: ast.expr) -> bool:
    for child, parent in outline.lineage(node):
        if isinstance(parent, ast.Compare) or callee_name(parent) == "isinstance":
            return True
        if child in (getattr(parent, "annotation", None), getattr(parent, "returns", None)):
            return True
        if not isinstance(parent, (ast.Tuple, ast.List, ast.Subscript)):
            return False
    return False


def _names_a_gpu(node: ast.expr) -> bool:
    text = node.value if isinstance(node, ast.Constant) else None
    return isinstance(text, str) and text.partition(":")[0] == "cuda" and " " not in text


def _whole_name(outline: Outline, node: ast.expr) -> ast.expr:
    """The expression that builds a name such as `"cuda:" + n`."""
    match parent := outline.parents[node]:
        case ast.JoinedStr([first, *_]) | ast.BinOp(first) if first is node:
            return _whole_name(outline, parent)
        case ast.Attribute(attr="format") if isinstance(call := outline.parents[parent], ast.Call):
            return call
        case ast.Call(args=[first, *rest]) if first is node and (rest or parent.keywords):
            return parent if outline.callee(parent) == "torch.device" else node
    return node


def _role(snapshot: Snapshot, outline: Outline, name: ast.expr) -> Literal["use", "name"] | None:
    is_device = outline.callee(name) == "torch.device" or not isinstance(name, ast.Constant)
    is_device = is_device or ":" in str(getattr(name, "value", ""))
    is_device = is_device and outline.callee(name) != portability.CURRENT_DEVICE
    node = name
    for child, parent in outline.lineage(name):
        assert isinstance(child, ast.expr)
        node = child
        if outline.callee(parent) == "torch.device":
            is_device = True
        elif not isinstance(parent, (ast.IfExp, ast.BoolOp)) or child is getattr(parent, "test", 0):
            break
    holder = _call_given(outline, node)
    called = outline.callee(holder)
    if called.startswith(portability.CUDA) or called in portability.MIXED_PRECISION:
        return None
    if _role_in_torch(outline, node):
        return "use"
    parent = outline.parents[node]
    if bound := snapshot.settings.names.get(node):
        return "name" if is_device or is_about_devices(bound) else None
    if isinstance(parent, ast.Return):
        function = outline.function(node)
        return "name" if is_device or (function and is_about_devices(function.name)) else None
    if holder is not None and (is_device or _is_the_projects(snapshot, outline, holder)):
        return "name" if callee_name(holder) != "print" else None
    is_object = outline.callee(node) == "torch.device"
    return "name" if is_object and not _is_only_compared(outline, node) else None


def _is_the_projects(snapshot: Snapshot, outline: Outline, call: ast.Call) -> bool:
    name = callee_name(call)
    return name in snapshot.classes or any(
        name in it.file.functions or name in it.file.methods for it in snapshot.outlines.values()
    )


def _call_given(outline: Outline, node: ast.expr) -> ast.Call | None:
    parent = outline.parents[node]
    call = outline.parents[parent] if isinstance(parent, ast.keyword) else parent
    return call if isinstance(call, ast.Call) and call.func is not node else None


def _role_in_torch(outline: Outline, node: ast.expr) -> bool:
    """Whether torch takes it as a device."""
    call, parent = _call_given(outline, node), outline.parents[node]
    if call is None:
        return False
    called, method = outline.callee(call), callee_name(call)
    if called.startswith(portability.CUDA):
        return False
    if isinstance(parent, ast.keyword):
        is_torch = called.startswith("torch.") or method == "to" or method in pytorch.NEW_METHODS
        return is_torch and parent.arg in _DEVICE_KEYWORDS
    if called == "torch.load":
        return call.args[1:2] == [node]
    takes_one = called in ("torch.Generator", portability.DEFAULT_DEVICE)
    is_lone = called == "torch.device" and len(call.args) == 1 and not _names_a_gpu(node)
    return (method == "to" or takes_one or is_lone) and call.args[:1] == [node]


def _is_number(snapshot: Snapshot, outline: Outline, node: ast.expr) -> bool:
    """torch takes a bare number for a CUDA GPU."""
    if isinstance(node, ast.Constant):
        return type(node.value) is int
    if not last_name(node) or not snapshot.settings.is_numbered(outline, node):
        return False
    leaves = snapshot.settings.leaves(outline, node)
    return all(isinstance(it, ast.Constant) and type(it.value) is not str for it in leaves)
