"""The faults of mixed precision. Each is raised as on CUDA; if it is forgiven, the call goes on."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..dispatch.handlers import operands_in
from ..faults import Fault
from ..machine import machine
from .casts import cast, floats_to

_NARROW = {torch.float16, torch.bfloat16, torch.float32}
_OVERFLOW = re.compile(r"cannot be converted to type \S*Half without overflow")
_WRITE_OF_ANOTHER_DTYPE = re.compile(
    "Index put requires the source and destination dtypes match|must have the same scalar type"
    "|Expected self.dtype to be equal to src.dtype|expected self and source to have same dtypes"
    "|self and source expected to have the same dtype"
)
_OPERANDS_OF_TWO_DTYPES = re.compile(
    r"have (the )?same dtype|type \(.*\) should be the same|expected scalar type|mixed dtype"
)
_LARGEST = torch.finfo(torch.float16).max


def _within_range(value: Any) -> Any:
    is_number = type(value) in (int, float) and abs(value) != float("inf")
    return max(-_LARGEST, min(_LARGEST, value)) if is_number and abs(value) > _LARGEST else value


def recover(
    error: RuntimeError, name: str, call: Callable[..., Any], args: Any, kwargs: Any
) -> tuple[Any] | None:
    """The result, in a tuple, of a call that half precision has failed; None for other errors."""
    operands = operands_in(args, kwargs)
    if _OVERFLOW.search(str(error)):
        machine.fail(Fault("overflow", error, operands[:1], operation=name))
        named = {key: _within_range(value) for key, value in kwargs.items()}
        return (call(*map(_within_range, args), **named),)
    if _WRITE_OF_ANOTHER_DTYPE.search(str(error)):
        target, source = operands[0], operands[-1]
        pair = {target.dtype, source.dtype}
        if len(pair) == 2 and pair <= _NARROW:
            machine.fail(Fault("write", error, [source], target, operation=name))
            args, kwargs = cast((args, kwargs), floats_to(target.dtype))
            return (call(*args, **kwargs),)
    floats = [it for it in operands if it.is_floating_point()]
    dtypes = {it.dtype for it in floats}
    if _OPERANDS_OF_TWO_DTYPES.search(str(error)) and len(dtypes) == 2 and dtypes <= _NARROW:
        partner = next((it for it in floats if isinstance(it, torch.nn.Parameter)), floats[0])
        stray = next(it for it in floats if it.dtype != partner.dtype)
        # Were it cast, an operand that is changed in place would be a copy.
        if not name.endswith("_") and "out" not in kwargs:
            machine.fail(Fault("mixed", error, [stray], partner, operation=name))
            args, kwargs = cast((args, kwargs), floats_to(partner.dtype))
            return (call(*args, **kwargs),)
    return None


def for_numpy(tensor: Tensor, operation: str) -> Tensor:
    """NumPy has no bfloat16."""
    if tensor.dtype != torch.bfloat16:
        return tensor
    error = TypeError("Got unsupported ScalarType BFloat16")
    machine.fail(Fault("bfloat16", error, [tensor], operation=operation))
    return tensor.float()


def install() -> None:
    scaler: Any = torch.amp.GradScaler
    unscale = scaler._unscale_grads_

    @functools.wraps(unscale)
    def _unscale_grads_(self: Any, optimizer: Any, scale: Any, found: Any, allowed: bool) -> Any:
        stepped = (it for group in optimizer.param_groups for it in group["params"])
        half = next((it for it in stepped if getattr(it.grad, "dtype", 0) == torch.float16), None)
        if half is not None and not allowed:
            error = ValueError("Attempting to unscale FP16 gradients.")
            machine.fail(Fault("scaler", error, [half], operation="unscale_"))
        return unscale(self, optimizer, scale, found, True)

    scaler._unscale_grads_ = _unscale_grads_
