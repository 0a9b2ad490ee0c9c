"""The old ways to make a tensor, such as `torch.cuda.FloatTensor`, which no mode sees."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction

from ..backends import CPU
from ..dispatch.factories import factory
from ..faults import Fault
from ..machine import machine
from ..tags import place_of, storage_of, tag

_RANGE = torch.range
_KINDS = ("Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double", "BFloat16", "Bool")


class TensorType(type):
    original: Any
    dtype: torch.dtype
    is_cuda: bool
    is_sparse: bool

    def __instancecheck__(cls, value: object) -> bool:
        if not isinstance(value, cls.original) or (cls.is_cuda and machine.is_mac):
            return False
        return (place_of(value) != CPU) == cls.is_cuda

    def __call__(cls, *args: Any, device: Any = None, **kwargs: Any) -> Tensor:
        wanted = "cuda" if cls.is_cuda else "cpu"
        place = machine.place(wanted if device is None else device)
        if cls.is_sparse and len(args) > 1 and isinstance(args[1], Tensor):  # indices and values
            place = place if place_of(args[1]) == CPU else place_of(args[1])
        data = args[0] if len(args) == 1 and isinstance(args[0], Tensor) else None
        error: Exception
        if place is None or (device is not None and torch.device(device).type != wanted):
            error = RuntimeError(
                f"legacy constructor expects device type: {wanted} "
                f"but device type: {torch.device(device).type} was passed"
            )
            machine.fail(Fault("legacy", error, operation=f"{cls.__module__}.{cls.__name__}"))
        elif (
            data is not None and (place_of(data) != CPU) != cls.is_cuda and place_of(data) != place
        ):
            error = TypeError(
                f"expected TensorOptions(dtype={cls.dtype}, device={wanted}) "
                f"(got TensorOptions(dtype={data.dtype}, device={data.device}))"
            )
            machine.fail(
                Fault("legacy", error, [data], operation=f"{cls.__module__}.{cls.__name__}")
            )
        with DisableTorchFunction():
            made: Tensor = cls.original(*args, **kwargs)
            if data is not None:
                return made
            if place not in (CPU, None):
                made = made.clone()  # it may share an array's memory
            place = CPU if place is None else place
            return tag(made, place, machine.origin_of_new(cls, place))


def _stand_in(module: Any, name: str, original: Any) -> TensorType:
    attributes = {
        "__module__": module.__name__,
        "original": original,
        "is_cuda": module is not torch,
        "dtype": original.dtype,
        "layout": original.layout,
        "is_sparse": original.is_sparse,
    }
    return TensorType(name, (), attributes)


def _set_default_tensor_type(kind: Any) -> None:
    if isinstance(kind, str):
        kind = torch._utils._import_dotted_name(kind)  # type: ignore[no-untyped-call]
    if kind is not Tensor:
        machine.cuda_by_default = kind.is_cuda and machine.claim() != CPU
        torch.set_default_dtype(kind.dtype)


def _after_construction(tensor: Tensor, *args: Any, **kwargs: Any) -> None:
    """`torch.Tensor(...)`, which is on the default tensor type's device."""
    if type(tensor) is Tensor and not (args and isinstance(args[0], Tensor)):
        with DisableTorchFunction():
            if storage_of(tensor)._place == CPU:
                place = machine.claim_own() if machine.cuda_by_default else CPU
                tag(tensor, place, machine.origin_of_new(Tensor, place))


def _range(*args: Any, **kwargs: Any) -> Any:
    with DisableTorchFunction():
        return factory(_RANGE, args, kwargs)


def install() -> None:
    torch.range = _range
    for kind in _KINDS:
        name = f"{kind}Tensor"
        original = getattr(torch, name)
        for module in (torch, torch.cuda):
            setattr(module, name, _stand_in(module, name, original))
        if sparse := getattr(torch.sparse, name, None):
            setattr(torch.cuda.sparse, name, _stand_in(torch.cuda.sparse, name, sparse))
    torch.set_default_tensor_type = _set_default_tensor_type
    Tensor.__init__ = _after_construction  # type: ignore[assignment,method-assign]
