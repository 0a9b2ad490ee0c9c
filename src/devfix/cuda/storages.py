"""Storages that report their place, so that stock `torch.save` and `torch.load` honour it."""

from __future__ import annotations

import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing.reductions import reduce_tensor
from torch.serialization import _validate_device

from .calls import emulating, is_on
from .machine import CPU, Fault, device_at, machine
from .tags import place_of

_Base: Any = torch._C.StorageBase


def _new(cls: type, *args: Any, device: Any = None, **kwargs: Any) -> Any:
    place = CPU if device is None else machine.place(device)
    if place is None:
        return _Base.__new__(cls, *args, device=device, **kwargs)
    storage = _Base.__new__(cls, *args, **kwargs)
    if place != CPU:
        storage._place = place
        storage._origin = machine.observer and machine.observer.made(UntypedStorage)
    return storage


def _device(storage: Any) -> Any:
    if storage._place == CPU or not is_on():
        return _Base.device.__get__(storage)
    return device_at(storage._place)


def _copy(storage: Any, *args: Any, **kwargs: Any) -> Any:
    with torch._C._DisableTorchDispatch():
        return _Base.copy_(storage, *args, **kwargs)


def _send(tensor: Tensor) -> Any:
    """A GPU tensor goes to another process as a copy; hardware would share it."""
    if place_of(tensor) == CPU:
        return reduce_tensor(tensor)  # type: ignore[no-untyped-call]
    parameter = isinstance(tensor, torch.nn.Parameter)
    copy = pickle.dumps(tensor.detach().cpu())
    return _receive, (copy, tensor.device, tensor.requires_grad, parameter)


def _receive(copy: bytes, device: torch.device, requires_grad: bool, parameter: bool) -> Tensor:
    with emulating():
        tensor: Tensor = pickle.loads(copy).to(device)
    return (
        torch.nn.Parameter(tensor, requires_grad)
        if parameter
        else tensor.requires_grad_(requires_grad)
    )


def _restore_device(location: Any, backend: str) -> torch.device:
    try:
        device: torch.device = _validate_device(location, backend)  # type: ignore[no-untyped-call]
    except RuntimeError as error:
        if backend != "cuda":
            raise
        machine.fail(Fault("checkpoint", error, place=torch.device(location).index or 0))
        return device_at(machine.current.index if machine.count() else CPU)
    return device


def install() -> None:
    torch.serialization._validate_device = _restore_device
    patches = {"__new__": staticmethod(_new), "device": property(_device), "copy_": _copy}
    for name, value in patches.items():
        setattr(UntypedStorage, name, value)
    for kind in (Tensor, torch.nn.Parameter):
        ForkingPickler.register(kind, _send)
