"""The calls for which only one of CUDA and the CPU has a kernel."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import NotEmulated, dtypes
from ..faults import Fault
from ..machine import machine
from ..precision.casts import cast
from ..tags import tensors_in

# How torch says that an operator, or its form for some dtype, does not exist on the CPU.
_NO_OPERATOR = "with arguments from the 'CPU' backend"
_NO_DTYPE = re.compile(r"not implemented for '(\w+)'")
_HALF_NAMES = {"Half": torch.float16, "BFloat16": torch.bfloat16, "ComplexHalf": torch.complex32}
_INTEGER_NAMES = {
    "Bool": torch.bool,
    "Byte": torch.uint8,
    "Char": torch.int8,
    "Short": torch.int16,
    "Int": torch.int32,
    "Long": torch.int64,
}
_NAME_OF = {dtype: name for name, dtype in {**_HALF_NAMES, **_INTEGER_NAMES}.items()}


def refuse(message: str, operand: Tensor, operation: str) -> None:
    """Fail as CUDA does where the CPU would not."""
    if not machine.is_mac:
        machine.fail(Fault("kernel", RuntimeError(message), [operand], operation=operation))


def refuse_dtype(kernel: str, operand: Tensor, operation: str) -> None:
    refuse(f"\"{kernel}\" not implemented for '{_NAME_OF[operand.dtype]}'", operand, operation)


def check_dtype(operator: str, operand: Tensor, operation: str) -> None:
    """Check the operand that leads an ATen operator on a GPU."""
    missing, kernel = dtypes.NO_CUDA_KERNEL.get(operator, ((), ""))
    if operand.dtype in missing and operand.numel():
        refuse_dtype(kernel, operand, operation)


def recover(
    error: RuntimeError, name: str, call: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    """The result of a call on a GPU that failed for want of a CPU kernel. Other errors stand."""
    text = str(error)
    match = _NO_DTYPE.search(text)
    missing = match[1] if match else ""
    if missing in _HALF_NAMES and not name.startswith(dtypes.NO_HALF_ON_CUDA):
        narrow = _HALF_NAMES[missing]
        wide = torch.complex64 if narrow.is_complex else torch.float32
    elif missing in _INTEGER_NAMES and name in dtypes.INTEGERS_ON_CUDA:
        narrow, wide = _INTEGER_NAMES[missing], torch.float64
    elif missing.startswith("Float8") or _NO_OPERATOR in text:
        raise _not_emulated(text) from error
    else:
        raise error
    if kwargs.get("out") is not None or all(t.dtype != narrow for t in tensors_in(args)):
        raise _not_emulated(text) from error
    widened = cast(args, {narrow: wide})
    result = call(*widened, **cast(kwargs, {narrow: wide}))
    if result is widened[0] and name.endswith("_"):
        return args[0].copy_(result)
    return cast(result, {wide: narrow})


def _not_emulated(text: str) -> NotEmulated:
    reason = text.partition(". ")[0]
    return NotEmulated(f"emulation computes on the CPU, which has no such kernel: {reason}")
