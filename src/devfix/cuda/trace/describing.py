"""Live values as plain descriptions. Nothing here runs the user's code, not even a property."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from ..backends import CPU
from ..machine import machine
from ..tags import storage_of
from .stacks import Json

_DEVICE_NAME = re.compile(r"cpu|(cuda|mps)(:\d+)?")
_MOST_ITEMS = 16
_MOST_NAMES = 600
_MOST_LOOKED_AT = 1000
_COLLECTIONS = (list, tuple, set, frozenset)
_WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel)
_MODULE_INTERNALS = frozenset(vars(nn.Module()))


def is_a(value: Any, kind: Any) -> bool:
    """`isinstance` would ask a proxy for its `__class__`."""
    return issubclass(type(value), kind)


def attributes(value: Any) -> dict[str, Any]:
    try:
        own: dict[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    if not is_a(value, nn.Module):
        return dict(own)
    if type(value) in _WRAPPERS:  # a fix must not lean on what only a wrapper has
        return dict(own.get("_modules", {}))
    plain = {name: item for name, item in list(own.items()) if name not in _MODULE_INTERNALS}
    return {
        **own.get("_parameters", {}),
        **own.get("_buffers", {}),
        **own.get("_modules", {}),
        **plain,
    }


def items_of(value: Any) -> list[Any] | None:
    """What a plain collection holds, or the first of it. None for any other value."""
    if is_a(value, dict):
        return list(islice(dict.values(value), _MOST_LOOKED_AT))
    kind: Any = next((kind for kind in _COLLECTIONS if is_a(value, kind)), None)
    return kind and list(islice(kind.__iter__(value), _MOST_LOOKED_AT))


def moves_more_than_weights(module: nn.Module) -> bool:
    return type(module)._apply is not nn.Module._apply


def weights(module: nn.Module, seen: set[int] | None = None) -> Iterator[Tensor]:
    """The parameters and buffers, also of a module that is still being built."""
    seen = seen or set()
    seen.add(id(module))
    own = vars(module)
    for group in ("_parameters", "_buffers"):
        yield from (tensor for tensor in list(own.get(group, {}).values()) if tensor is not None)
    for child in list(own.get("_modules", {}).values()):
        if child is not None and id(child) not in seen:
            yield from weights(child, seen)


def _place(device: torch.device) -> int | None:
    if device.type == "cpu":
        return CPU
    index = machine.current.index if device.index is None else device.index
    return index if device.type == machine.backend.name else None


def torch_name(kind: type) -> str | None:
    for module in (torch.nn, torch.optim):
        if vars(module).get(kind.__name__) is kind:
            return f"{module.__name__}.{kind.__name__}"
    return None


def describe(value: Any, depth: int = 0) -> Json:
    """The fields of a `Known`, with a place as a number, and a tensor's origin."""
    if is_a(value, Tensor):
        storage = storage_of(value)
        return {
            "kind": "tensor",
            "place": storage._place if value.is_cpu else None,
            "rank": value.dim(),
            "dtype": str(value.dtype).removeprefix("torch."),
            "parameter": is_a(value, nn.Parameter),
            "origin": storage._origin and storage._origin.first().number,
        }
    if is_a(value, nn.Module):
        held = list(weights(value))
        places = {storage_of(tensor)._place for tensor in held}
        inner = attributes(value) if depth < 2 and torch_name(type(value)) else {}
        return {
            "kind": "module",
            "place": places.pop() if len(places) == 1 else None,
            "name": torch_name(type(value)),
            "parameter": any(is_a(tensor, nn.Parameter) for tensor in held),
            "identity": id(value),
            "items": [
                (name, describe(inner[name], depth + 1))
                for name in ("module", "weight", "pos_weight")
                if inner.get(name) is not None
            ],
        }
    if is_a(value, torch.device):
        return {"kind": "device", "place": _place(value)}
    if type(value) is str and _DEVICE_NAME.fullmatch(value):
        kind, _, index = value.partition(":")
        place = int(index or machine.current.index) if kind == machine.backend.name else None
        return {"kind": "device", "place": CPU if value == "cpu" else place, "value": value}
    if is_a(value, torch._C.Generator):
        return {"kind": "generator", "place": _place(value.device), "origin": id(value)}
    if is_a(value, torch.optim.Optimizer):
        return {"kind": "optimizer", "name": torch_name(type(value)), "identity": id(value)}
    if is_a(value, torch.utils.data.DataLoader):
        return {"kind": "loader"}
    if is_a(value, (list, tuple, dict)):
        return _describe_container(value, depth)
    return _describe_plain(value)


def _describe_container(value: Any, depth: int) -> Json:
    kind: Any = next(kind for kind in (list, tuple, dict) if is_a(value, kind))
    pairs = dict.items(value) if kind is dict else enumerate(kind.__iter__(value))
    some = list(islice(pairs, _MOST_ITEMS if depth < 2 else 0))
    items = [(key, describe(item, depth + 1)) for key, item in some if type(key) in (str, int)]
    if items and kind is not dict and kind.__len__(value) > _MOST_ITEMS:
        items = [("*", items[-1][1])]
    elif kind.__len__(value) > len(items) and some:
        items.append(("*", {"kind": "unknown"}))
    return {
        "kind": "mapping" if kind is dict else "sequence",
        "name": type(value).__name__,
        "items": items,
    }


def _describe_plain(value: Any) -> Json:
    if value is None or type(value) in (bool, str):
        return {"kind": "constant", "value": value[:200] if type(value) is str else value}
    if type(value) in (int, float):
        return {"kind": "number", "is_index": type(value) is int and value >= 0}
    if is_a(value, ModuleType):
        return {"kind": "import", "name": attributes(value).get("__name__")}
    if is_a(value, (type, FunctionType, BuiltinFunctionType)):
        name = value.__name__
        for module in (torch, torch.nn, torch.nn.functional, torch.optim, torch.utils.data):
            if vars(module).get(name) is value:
                return {"kind": "import", "name": f"{module.__name__}.{name}"}
        return {"kind": "function"}
    if type(value).__name__ == "ndarray":
        return {"kind": "array"}
    name = f"{type(value).__module__}.{type(value).__name__}"
    return {"kind": "object", "class": name, "current": machine.current.index}


def describe_scope(frame: FrameType) -> Json:
    """The names that a frame can see, and the attributes reached from them."""
    scope: Json = {}
    hidden = {*frame.f_code.co_varnames, *frame.f_code.co_cellvars}
    visible = {name: value for name, value in list(frame.f_globals.items()) if name not in hidden}
    level: Mapping[str, Any] = {**visible, **frame.f_locals}
    with torch._C.DisableTorchFunction():
        for depth in range(3):
            deeper = {}
            for name, value in level.items():
                if not isinstance(name, str) or name.startswith(("__", ".")):
                    continue
                if depth and len(scope) >= _MOST_NAMES:
                    break
                try:
                    scope[name] = described = describe(value)
                    has_parts = described["kind"] in ("module", "object")
                    inner = attributes(value).items() if has_parts else ()
                except Exception:  # it is half built, or another thread is changing it
                    continue
                deeper.update({f"{name}.{k}": v for k, v in inner if str(k).isidentifier()})
            level = deeper
    return scope
