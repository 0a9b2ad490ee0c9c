"""A tensor's place is a tag on its storage, so views and parameters carry it for free.

But for `place_of` and `is_on_gpu`, these functions expect the function mode to be off, as it is in
a handler.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction, _DisableTorchDispatch, _functorch

from .backends import CPU
from .machine import machine

_PLAIN = (Tensor, torch.nn.Parameter)
_NO_DISPATCH: Any = Tensor.__torch_dispatch__
_storage: Any = torch._C.TensorBase.untyped_storage


class _Untaggable:
    """Stands for the storage of a tensor that has none: it is anywhere, and keeps no tag."""

    _place = CPU
    _origin = None
    _pinned = False

    def __setattr__(self, name: str, value: object) -> None:
        pass


UNTAGGABLE = _Untaggable()


def install() -> None:
    for name in ("_place", "_origin", "_pinned"):
        setattr(torch.UntypedStorage, name, getattr(UNTAGGABLE, name))


def storage_of(tensor: Tensor) -> Any:
    """It holds the tensor's `_place`, `_origin` and `_pinned`. A sparse tensor's is its values'."""
    if type(tensor) in _PLAIN:
        try:
            return _storage(tensor)
        except RuntimeError:
            pass
    with DisableTorchFunction(), _DisableTorchDispatch(), torch._C._DisableFuncTorch():
        while _functorch.is_functorch_wrapped_tensor(tensor):
            tensor = _functorch.get_unwrapped(tensor)
        try:
            if tensor.is_sparse:
                tensor = tensor._values()
            elif tensor.layout not in (torch.strided, torch.jagged):
                tensor = tensor.detach().values()
            return _storage(tensor)
        except RuntimeError:
            return UNTAGGABLE


def is_wrapper(tensor: Tensor) -> bool:
    """Whether the tensor is of a class that computes for itself, on tensors that it holds."""
    return type(tensor) not in _PLAIN and type(tensor).__torch_dispatch__ is not _NO_DISPATCH


def place_of(tensor: Tensor) -> int:
    with DisableTorchFunction():
        place: int = storage_of(tensor)._place
    return place


def is_on_gpu(value: object) -> bool:
    return isinstance(value, Tensor) and place_of(value) != CPU


def tensors_in(values: Iterable[Any], found: list[Tensor] | None = None) -> list[Tensor]:
    """The tensors among `values` and in their lists and tuples, appended to `found`."""
    found = [] if found is None else found
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            tensors_in(value, found)
    return found


def tag(tensor: Tensor, place: int, origin: object = None) -> Tensor:
    """Put a tensor, and whatever shares its memory, at `place`."""
    storage = storage_of(tensor)
    storage._place = place
    storage._origin = origin
    return tensor


def tag_results(result: Any, place: int, origin: object) -> None:
    """Put the new tensors in an operation's result on GPU `place`."""
    if isinstance(result, Tensor):
        storage = storage_of(result)
        if storage._place == CPU:
            storage._place = place
            storage._origin = origin
    elif isinstance(result, (list, tuple)):
        for item in result:
            if not isinstance(item, (int, float)):
                tag_results(item, place, origin)


def copy_at(tensor: Tensor, place: int) -> Tensor:
    """The tensor if it is at `place`, else a differentiable copy that is."""
    storage = storage_of(tensor)
    if storage._place == place or storage is UNTAGGABLE:
        return tensor
    return tag(tensor.clone(), place, storage._origin)


def type_name(tensor: Tensor) -> str:
    """What `tensor.type()` says."""
    name = tensor.type()
    if storage_of(tensor)._place == CPU:
        return name
    return name.replace("torch.", f"torch.{machine.backend.name}.", 1)
