"""`DataParallel`, whose C++ helpers would see only the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from ..faults import Fault
from ..machine import device_at, machine
from . import streams

_forward = torch.nn.DataParallel.forward


def _scatter(
    tensor: Tensor, devices: Sequence[int], sizes: Sequence[int] | None, dim: int, _: Any
) -> list[Tensor]:
    chunks = tensor.chunk(len(devices), dim) if sizes is None else tensor.split(list(sizes), dim)  # type: ignore[no-untyped-call]
    return [chunk.to(device_at(index)) for chunk, index in zip(chunks, devices, strict=False)]


def _gather(tensors: Sequence[Tensor], dim: int, destination: int) -> Tensor:
    return torch.cat([tensor.to(device_at(destination)) for tensor in tensors], dim)


def _broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    return [tensor.to(device_at(index)) for index in devices]


def _broadcast_all(tensors: Sequence[Tensor], devices: Sequence[int], _: int) -> list[list[Tensor]]:
    with torch.no_grad():
        return [[tensor.to(device_at(index)) for tensor in tensors] for index in devices]


def _check_replicated(wrapper: Any, *args: Any, **kwargs: Any) -> Any:
    """`DataParallel.forward`, with its own first check made one that an observer can forgive."""
    if wrapper.device_ids:
        wanted = wrapper.src_device_obj
        for tensor in chain(wrapper.module.parameters(), wrapper.module.buffers()):
            if tensor.device != wanted:
                error = RuntimeError(
                    f"module must have its parameters and buffers on device {wanted} "
                    f"(device_ids[0]) but found one of them on device: {tensor.device}"
                )
                machine.fail(Fault("replicate", error, [wrapper.module], place=wanted.index))
                if not machine.has_cuda():
                    return wrapper.module(*args, **kwargs)
                wrapper.module.to(wanted)
                break
    return _forward(wrapper, *args, **kwargs)


def install() -> None:
    torch.nn.DataParallel.forward = _check_replicated  # type: ignore[assignment,method-assign]
    bindings = {
        "_scatter": _scatter,
        "_gather": _gather,
        "_broadcast": _broadcast,
        "_broadcast_coalesced": _broadcast_all,
    }
    for name, function in bindings.items():
        setattr(torch._C, name, function)
    torch.nn.parallel._functions._get_stream = streams.default_stream
    torch.cuda.nccl.is_available = lambda tensors: False
