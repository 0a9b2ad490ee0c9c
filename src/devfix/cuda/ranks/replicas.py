"""`DistributedDataParallel` and `SyncBatchNorm`, whose C++ parts would see only the CPU."""

from __future__ import annotations

import functools
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from ..backends import CPU
from ..dispatch.handlers import argument
from ..faults import Fault
from ..machine import device_at, machine
from ..tags import place_of, storage_of, tag, tensors_in
from .collectives import enter
from .groups import NO_BACKEND, communicate_on, nccl_of

_NAME = "DistributedDataParallel"


def _refusal(places: set[int], device_ids: Any, group: Any) -> Exception | None:
    """What the constructor raises for a module that has parameters on the CPU."""
    if len(places) > 1:
        return ValueError(
            f"{_NAME}'s input module must be on the same type of devices, but input module "
            "parameters locate in {'cpu', 'cuda'}."
        )
    if device_ids:
        return ValueError(
            f"{_NAME} device_ids and output_device arguments only work with "
            "single-device/multiple-device GPU modules or CPU modules, "
            f"but got device_ids {device_ids} and module parameters {{device(type='cpu')}}."
        )
    nccl = nccl_of(group)
    return RuntimeError(NO_BACKEND) if nccl and not nccl.takes_cpu else None


def _check(module: nn.Module, device_ids: Any, group: Any) -> None:
    ignored = getattr(module, "_ddp_params_and_buffers_to_ignore", ())
    weights = [it for name, it in module.named_parameters() if name not in ignored]
    places = {place_of(it) for it in weights if not it.is_meta}
    wanted = machine.place(device_ids[0]) if device_ids else None
    if CPU in places and (error := _refusal(places, device_ids, group)):
        place = max(places) if len(places) > 1 else machine.own_gpu()
        place = place if wanted in (None, CPU) else wanted
        machine.fail(Fault("unplaced", error, [module], place=place or 0, operation=_NAME))
        module.to(device_at(place or 0))
    enter(_NAME)
    if weights and place_of(weights[0]) != CPU and nccl_of(group):
        is_alone = communicate_on(group, place_of(weights[0]), weights[:1], _NAME)
        if not is_alone and wanted not in (None, CPU):
            module.to(device_at(wanted or 0))


def _check_wrapping() -> None:
    construct = DistributedDataParallel.__init__

    @functools.wraps(construct)
    def __init__(wrapper: Any, module: Any, *args: Any, **kwargs: Any) -> None:
        if machine.has_cuda() and dist.is_initialized() and isinstance(module, nn.Module):
            mesh = kwargs.get("device_mesh")
            group = argument(args, kwargs, 5, "process_group") or (mesh and mesh.get_group(0))
            _check(module, argument(args, kwargs, 0, "device_ids"), group or dist.group.WORLD)
        construct(wrapper, module, *args, **kwargs)

    DistributedDataParallel.__init__ = __init__  # type: ignore[assignment,method-assign]


def _place_buckets() -> None:
    """A communication hook is given gradients in memory that the reducer has made."""
    bucket: Any = vars(dist)["GradBucket"]

    def placed(method: Any) -> Any:
        def call(self: Any) -> Any:
            with torch._C.DisableTorchFunction():
                result, home = method(self), storage_of(self.parameters()[0])
                for tensor in tensors_in([result]):
                    tag(tensor, home._place, home._origin)
            return result

        return call

    bucket.buffer, bucket.gradients = placed(bucket.buffer), placed(bucket.gradients)


class _Summed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor, group: Any) -> Tensor:
        context.group, total = group, tensor.clone()
        dist.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Summed.forward(context, gradient.contiguous(), context.group), None


def _normalise(
    given: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    eps: float,
    momentum: float,
    group: Any,
    world_size: int,
) -> Tensor:
    """Batch norm over all ranks. torch's own is built of operators that only CUDA has."""
    rows = given.movedim(1, -1).double()
    flat = rows.reshape(-1, rows.shape[-1])
    own = torch.stack([flat.new_full(flat.shape[1:], len(flat)), flat.sum(0), flat.square().sum(0)])
    count, total, squares = _Summed.apply(own, group)  # type: ignore[no-untyped-call]
    mean = total / count
    variance = squares / count - mean.square()
    if running_mean is not None and running_var is not None:
        with torch.no_grad():
            running_mean.lerp_(mean.to(running_mean.dtype), momentum)
            running_var.lerp_((variance * count / (count - 1)).to(running_var.dtype), momentum)
    result: Tensor = (rows - mean) * (variance + eps).rsqrt()
    result = result if weight is None else result * weight
    result = result if bias is None else result + bias
    return result.to(given.dtype).movedim(-1, 1).contiguous()


def install() -> None:
    _check_wrapping()
    _place_buckets()
    vars(nn.modules.batchnorm)["sync_batch_norm"] = SimpleNamespace(apply=_normalise)
