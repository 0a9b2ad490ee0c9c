"""Calls whose CUDA kernels ask more of their arguments than to be in one place."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .. import dtypes, placement
from ..faults import Fault
from ..machine import machine, name_of
from ..precision.casts import cast
from ..tags import is_on_gpu, storage_of, tag, tensors_in
from . import missing_kernels
from .handlers import Args, Kwargs, argument
from .operations import operate, operate_checked, run_on
from .operator_modes import Mode
from .sequences import pack


def with_cpu_argument(name: str, func: Any, args: Args, kwargs: Kwargs) -> Any:
    position, keyword, error_type, message = placement.CPU_ARGUMENTS[name]
    value = argument(args, kwargs, position, keyword)
    if is_on_gpu(value):
        error = error_type(message.format(device=name_of(storage_of(value)._place)))
        machine.fail(Fault("argument", error, [value], operation=keyword))
    return (pack if name in placement.PACKING else operate)(func, args, kwargs)


def on_cpu_only(name: str, func: Any, args: Args, kwargs: Kwargs) -> Any:
    operand = next(filter(is_on_gpu, tensors_in(args[:1])), None)
    if operand is not None and not machine.is_mac:
        message = f"Could not run '{name}' with arguments from the 'CUDA' backend."
        machine.fail(Fault("kernel", NotImplementedError(message), [operand], operation=name))
        source = storage_of(operand)
        result = func(*args, **kwargs)
        for tensor in tensors_in([result]):
            tag(tensor, source._place, source._origin)
        return result
    return operate(func, args, kwargs)


def with_integers_checked(func: Any, args: Args, kwargs: Kwargs) -> Any:
    operands = tensors_in(args)
    if operands and not operands[0].is_floating_point() and any(map(is_on_gpu, operands)):
        return operate_checked(func, args, kwargs, tensors_in(kwargs.values(), operands))
    return operate(func, args, kwargs)


def unscale(func: Any, args: Args, kwargs: Kwargs) -> Any:
    gradients = tensors_in(args[:1])
    is_bfloat = gradients and gradients[0].dtype == torch.bfloat16
    if is_bfloat and is_on_gpu(gradients[0]) and not machine.is_mac:
        raise RuntimeError(f"\"{dtypes.UNSCALE}cuda\" not implemented for 'BFloat16'")
    return operate(func, args, kwargs)


def least_squares(func: Any, args: Args, kwargs: Kwargs) -> Any:
    if args and is_on_gpu(args[0]) and kwargs.get("driver") not in (None, "gels"):
        message = "torch.linalg.lstsq: `driver` other than `gels` is not supported on CUDA"
        missing_kernels.refuse(message, args[0], func.__name__)
    return operate(func, args, kwargs)


def meshgrid(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """Its results are only views, so that no operator would see the clash."""
    axes = tensors_in(args)
    for lead in filter(is_on_gpu, axes):
        if strays := [axis for axis in axes if storage_of(axis)._place != storage_of(lead)._place]:
            error = RuntimeError("meshgrid expects all tensors to have the same device")
            machine.fail(Fault("combine", error, strays, lead, operation="meshgrid"))
            source = storage_of(lead)
            grids = func(*args, **kwargs)
            return tuple(tag(each.clone(), source._place, source._origin) for each in grids)
    return operate(func, args, kwargs)


class _HalfTransforms(Mode):
    def __init__(self, signal: Tensor, operation: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.signal, self.operation = signal, operation

    def operator(self, name: str, func: Any, args: Args, kwargs: Kwargs) -> Any:
        result = func(*args, **kwargs)
        if name in dtypes.TRANSFORMS:
            shape = (result if dtypes.TRANSFORMS[name] else args[0]).shape
            sizes = [shape[dim] for dim in args[1]]
            if any(size & (size - 1) for size in sizes):
                message = (
                    "cuFFT only supports dimensions whose sizes are powers of two when computing "
                    f"in half precision, but got a signal size of {sizes}"
                )
                missing_kernels.refuse(message, self.signal, self.operation)
        return result


def fourier(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """`torch.fft`, which takes float16 only on CUDA."""
    signal = argument(args, kwargs, 0, "input")
    widen = {torch.float16: torch.float32, torch.complex32: torch.complex64}
    if not is_on_gpu(signal) or signal.dtype not in widen or kwargs.get("out") is not None:
        return operate(func, args, kwargs)
    source = storage_of(signal)
    checked = _HalfTransforms(signal, func.__name__).run
    result = run_on(source._place, func, cast(args, widen), cast(kwargs, widen), checked)
    narrow = {wide: half for half, wide in widen.items()}
    return tag(cast(result, narrow), source._place, source._origin)
