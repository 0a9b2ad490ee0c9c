"""The calls that make a tensor: on which device, if they name none."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch._C import _get_function_stack_at, _len_torch_function_stack
from torch.utils._device import DeviceContext

from .. import placement
from ..machine import HOST, machine
from ..tags import UNTAGGABLE, copy_at, storage_of, tag
from .handlers import Args, Kwargs, argument
from .moves import note_move
from .operations import create

_STORAGES = (torch.UntypedStorage, torch.TypedStorage)


def default_device() -> Any:
    """What `set_default_device` or `with torch.device(...)` chose in this thread, or None."""
    if _len_torch_function_stack() and isinstance(mode := _get_function_stack_at(0), DeviceContext):
        return mode.device
    return machine.backend.name if machine.cuda_by_default else None


def factory(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """`torch.zeros` and its like. Tensors among the arguments are only numbers."""
    if kwargs.get("device") is None and kwargs.get("out") is None:
        kwargs = {**kwargs, "device": default_device()}
    return create(func, args, kwargs)


def create_beside(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """`x.new_zeros` and `torch.zeros_like`."""
    source = argument(args, kwargs, 0, "input")
    if func.__name__ == "new" and len(args) == 2 and isinstance(args[1], (Tensor, *_STORAGES)):
        return func(*args, **kwargs)  # an alias
    return create(func, args, kwargs, source)


def convert(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """`torch.as_tensor` and its like, whose result may share memory with their data."""
    position, keyword = placement.CONVERTERS[func.__name__]
    data = argument(args, kwargs, position, keyword)
    source = storage_of(data) if isinstance(data, Tensor) else UNTAGGABLE
    device = kwargs.get("device")
    if device is None and (source is UNTAGGABLE or not machine.cuda_by_default):
        device = default_device()
    place = source._place if device is None else machine.place(device)
    if place is None:
        return func(*args, **{**kwargs, "device": device})
    if device is not None:
        kwargs = {**kwargs, "device": HOST}
    # A sparse tensor would share the memory of its indices.
    indices = [
        copy_at(each, place) if isinstance(each, Tensor) else each for each in args[:position]
    ]
    args = (*indices, *args[position:])
    pinned = bool(kwargs.get("pin_memory")) and machine.available()
    result = func(*args, **({**kwargs, "pin_memory": False} if pinned else kwargs))
    if place == source._place and storage_of(result) is source:
        return result
    if place != source._place and func.__name__ != "tensor":
        own_leaf = result.requires_grad and result.is_leaf and result is not data
        result = result.detach().clone().requires_grad_() if own_leaf else result.clone()
    if source is not UNTAGGABLE and place != source._place:
        assert isinstance(data, Tensor)
        return note_move(data, result, place)
    tag(result, place, machine.origin_of_new(func, place))
    storage_of(result)._pinned = pinned
    return result
