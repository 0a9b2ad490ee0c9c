"""Storages that report their place, so that stock `torch.save` and `torch.load` honour it."""

from __future__ import annotations

import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing.reductions import reduce_tensor

from .. import versions
from ..backends import CPU
from ..dispatch.function_mode import emulating, is_on
from ..faults import Fault
from ..machine import device_at, machine
from ..tags import place_of

_Base: Any = torch._C.StorageBase
# A priority before those of torch's own devices, which start at 10.
_FIRST = 9


def _new(cls: type, *args: Any, device: Any = None, **kwargs: Any) -> Any:
    place = CPU if device is None else machine.place(device)
    if place is None:
        return _Base.__new__(cls, *args, device=device, **kwargs)
    storage = _Base.__new__(cls, *args, **kwargs)
    if place != CPU:
        storage._place = place
        storage._origin = machine.origin_of_new(UntypedStorage, place)
    return storage


def _device(storage: Any) -> Any:
    if storage._place == CPU or not is_on():
        return _Base.device.__get__(storage)
    return device_at(storage._place)


def _copy(storage: Any, *args: Any, **kwargs: Any) -> Any:
    with torch._C._DisableTorchDispatch():
        return _Base.copy_(storage, *args, **kwargs)


def _set(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    """`Tensor.set_`, which no mode sees."""
    source = args[0] if args else kwargs.get("source")
    if isinstance(source, Tensor) and is_on() and place_of(source) != place_of(tensor):
        error = RuntimeError(
            f'Attempted to set the storage of a tensor on device "{tensor.device}" to a storage '
            f'on different device "{source.device}". The devices must match.'
        )
        stray, partner = sorted((tensor, source), key=place_of)
        machine.fail(Fault("combine", error, [stray], partner, operation="set_"))
    return torch._C.TensorBase.set_(tensor, *args, **kwargs)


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


def _restore(storage: Any, location: str) -> Any:
    """Where `torch.load` puts a storage if the GPU that it was saved from is not there."""
    place = instead_of(location)
    if place is None:
        return None  # torch's own reader does the rest
    return (
        storage
        if place == CPU
        else _new(UntypedStorage, storage.size(), device=device_at(place)).copy_(storage)
    )


def instead_of(location: str) -> int | None:
    """Fail if a file names a GPU that is not there, and give the place to use for it."""
    try:
        if location.startswith("cuda"):
            versions.check_location(location)
        elif location.startswith("mps") and not machine.is_mac:
            raise RuntimeError("torch.UntypedStorage(): Storage device not recognized: mps")
    except RuntimeError as error:
        device = torch.device(location)
        machine.fail(Fault("checkpoint", error, place=device.index or 0, operation=device.type))
        return machine.instead_of_cuda()
    return None


def install() -> None:
    torch.serialization.register_package(_FIRST, lambda storage: None, _restore)
    patches = {"__new__": staticmethod(_new), "device": property(_device), "copy_": _copy}
    for name, value in patches.items():
        setattr(UntypedStorage, name, value)
    Tensor.set_ = _set  # type: ignore[assignment,method-assign]
    for kind in (Tensor, torch.nn.Parameter):
        ForkingPickler.register(kind, _send)
