"""Packed sequences, recurrent layers and attention, which have checks of their own."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .. import dtypes
from ..backends import CPU
from ..faults import Fault, FaultKind
from ..machine import machine, name_of
from ..precision import autocast
from ..tags import storage_of, tag, tag_results, tensors_in
from . import missing_kernels
from .handlers import Args, Kwargs, argument
from .operations import operate, run_on


def pack(func: Any, args: Args, kwargs: Kwargs) -> Any:
    data, sizes = func(*args, **kwargs)
    source = storage_of(args[0])
    tag_results(data, source._place, source._origin)
    return data, sizes


def recurrent_layer(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """The kernel of `nn.LSTM`, `nn.GRU` and `nn.RNN`."""
    packed = len(args) > 3 and isinstance(args[3], (list, tuple))
    if len(args) < 7 + packed:
        return operate(func, args, kwargs)
    lead = _check_together(func.__name__, args[0], args[1 + packed], args[2 + packed])
    source = storage_of(lead)
    by_cudnn = source._place != CPU and torch.backends.cudnn.enabled and not machine.is_mac
    if source._place != CPU and autocast.is_enabled():
        # cuDNN's layers run in float16 whichever dtype autocast was given.
        dtype = torch.float16 if by_cudnn else autocast.dtype_in_use()
        result = run_on(source._place, func, args, kwargs, partial(autocast.lowered, dtype))
    else:
        result = run_on(source._place, func, args, kwargs)
    tag_results(result, source._place, source._origin)
    training = args[6 + packed]
    if by_cudnn and not training and result[0].dtype != torch.bfloat16:
        _forbid_backward(result, lead)
    return result


def _check_together(operation: str, data: Tensor, state: Any, weights: list[Tensor]) -> Tensor:
    """Fail as CUDA would; give the operand whose place the results take."""
    here = storage_of(data)._place
    for what, tensors in (("hidden", tensors_in([state])), ("parameter", weights)):
        apart = [tensor for tensor in tensors if storage_of(tensor)._place != here]
        if not apart:
            continue
        error = RuntimeError(
            f"Input and {what} tensors are not at the same device, found input tensor at "
            f"{name_of(here)} and {what} tensor at {name_of(storage_of(apart[0])._place)}"
        )
        if here == CPU:
            machine.fail(Fault("combine", error, [data], apart[0], operation=operation))
            return apart[0]
        kind: FaultKind = "state" if what == "hidden" else "combine"
        machine.fail(Fault(kind, error, apart, data, operation=operation))
    return data


def _forbid_backward(results: tuple[Tensor, ...], lead: Tensor) -> None:
    operand = lead.detach()

    def refuse(gradients: Any) -> None:
        missing_kernels.refuse(
            "cudnn RNN backward can only be called in training mode", operand, "backward"
        )

    for result in results:
        if result.grad_fn is not None:
            result.grad_fn.register_prehook(refuse)


def attention(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """`scaled_dot_product_attention`."""
    tensors = [argument(args, kwargs, *each) for each in enumerate(("query", "key", "value"))]
    strays = [t for t in tensors if isinstance(t, Tensor) and storage_of(t)._place == CPU]
    placed = [t for t in tensors if isinstance(t, Tensor) and storage_of(t)._place != CPU]
    if strays and placed:
        error = RuntimeError("Expected query, key, and value to have the same device type")
        machine.fail(Fault("combine", error, strays, placed[0], operation=func.__name__))
        source = storage_of(placed[0])
        return tag(run_on(source._place, func, args, kwargs), source._place, source._origin)
    backends: Any = torch.backends.cuda
    if not placed or backends.math_sdp_enabled():
        return operate(func, args, kwargs)
    if not _has_fused_kernel(placed[0], argument(args, kwargs, 3, "attn_mask")):
        missing_kernels.refuse("No available kernel. Aborting execution.", placed[0], func.__name__)
    backends.enable_math_sdp(True)  # the CPU lacks the kernel that the program chose
    try:
        return operate(func, args, kwargs)
    finally:
        backends.enable_math_sdp(False)


def _has_fused_kernel(query: Tensor, mask: Tensor | None) -> bool:
    """The conditions of ATen's `sdp_utils.cpp` that hold for every card."""
    backends: Any = torch.backends.cuda
    halved = query.dtype in dtypes.HALVES or torch.is_autocast_enabled()
    if query.dim() != 4 or query.dtype == torch.float64:
        return False
    return bool(
        backends.mem_efficient_sdp_enabled()
        or (halved and backends.cudnn_sdp_enabled())
        or (halved and backends.flash_sdp_enabled() and mask is None)
    )
