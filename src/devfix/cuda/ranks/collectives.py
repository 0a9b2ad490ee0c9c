"""What NCCL asks of the tensors in a collective, checked where a group is given them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

from .. import NotEmulated
from ..backends import CPU
from ..faults import Fault, FaultKind
from ..machine import machine
from ..tags import storage_of, tensors_in
from .groups import NO_BACKEND, communicate_on, nccl_of


class Collective(NamedTuple):
    name: str
    # Positions among the arguments of the group's method.
    written: tuple[int, ...]
    contiguous: tuple[int, ...]
    # NCCL counts elements where gloo compares shapes.
    is_flat: bool = False
    # Only two ranks take part.
    is_pair: bool = False


# By the methods of a group, as any supported release names them.
_COLLECTIVES = {
    method: collective
    for methods, collective in {
        "allreduce allreduce_coalesced": Collective("all_reduce", (0,), (0,)),
        "broadcast": Collective("broadcast", (0,), (0,)),
        "reduce": Collective("reduce", (0,), (0,)),
        "allgather": Collective("all_gather", (0,), (1,)),
        "_allgather_base all_gather_single": Collective("all_gather", (0,), (0, 1), True),
        "gather": Collective("gather", (0,), ()),
        "scatter": Collective("scatter", (0,), ()),
        "reduce_scatter": Collective("reduce_scatter", (0,), (0,)),
        "_reduce_scatter_base reduce_scatter_single": Collective(
            "reduce_scatter", (0,), (0, 1), True
        ),
        "alltoall alltoall_base all_to_all_single": Collective("all_to_all", (0,), (0, 1)),
        "send": Collective("send", (), (), is_pair=True),
        "recv recv_anysource": Collective("recv", (0,), (), is_pair=True),
    }.items()
    for method in methods.split()
}
_LAYOUTS = (torch.contiguous_format, torch.channels_last, torch.channels_last_3d)
# How gloo says that it lacks something that NCCL has.
_LACKS = ("does not support", "Cannot use ReduceOp", "Invalid scalar type", "invalid tensor size")

# Each is told the name of every collective that this process enters.
listeners: list[Callable[[str], None]] = []


def enter(name: str) -> None:
    for listener in listeners:
        listener(name)


def check_places(group: Any, collective: Collective, given: list[list[Tensor]]) -> None:
    """`given` has the tensors of each argument."""
    nccl = nccl_of(group)
    tensors = [tensor for some in given for tensor in some]
    on_gpu = [tensor for tensor in tensors if storage_of(tensor)._place != CPU]
    if nccl is None or (nccl.takes_cpu and not on_gpu):
        return
    for position, some in enumerate(given):
        if strays := [tensor for tensor in some if storage_of(tensor)._place == CPU]:
            error = ValueError("Tensors must be CUDA and dense") if on_gpu else None
            fault = Fault(
                "received" if position in collective.written else "sent",
                error or RuntimeError(NO_BACKEND),
                strays,
                next(iter(on_gpu), None),
                machine.own_gpu(),
                collective.name,
            )
            machine.fail(fault)
    if on_gpu and not collective.is_pair:
        communicate_on(group, storage_of(on_gpu[-1])._place, on_gpu[-1:], collective.name)


def _is_dense(tensor: Tensor) -> bool:
    return any(tensor.is_contiguous(memory_format=layout) for layout in _LAYOUTS)


def _made_dense(value: Any, copies: list[tuple[Tensor, Tensor]]) -> Any:
    if isinstance(value, (list, tuple)):
        return [_made_dense(item, copies) for item in value]
    if not isinstance(value, Tensor) or value.is_sparse or _is_dense(value):
        return value
    copies.append((value, value.detach().contiguous()))
    return copies[-1][1]


def _as_nccl(
    method: Callable[..., Any], collective: Collective, group: Any, args: list[Any], named: Any
) -> Any:
    check_places(group, collective, [tensors_in([value]) for value in args])
    to_fill: list[tuple[Tensor, Tensor]] = []
    for position in range(min(len(args), 2)):
        copies: list[tuple[Tensor, Tensor]] = []
        args[position] = _made_dense(args[position], copies)
        is_written = position in collective.written
        to_fill += copies * is_written
        scattered = [tensor for tensor, _ in copies if storage_of(tensor)._place != CPU]
        if scattered and position in collective.contiguous:
            error = ValueError("Tensors must be contiguous")
            kind: FaultKind = "strided output" if is_written else "strided input"
            machine.fail(Fault(kind, error, scattered, operation=collective.name))
    if collective.is_flat and args[0].is_contiguous() and args[1].is_contiguous():
        args[:2] = args[0].view(-1), args[1].view(-1)
    # gloo has no mean of integers, and older releases none at all.
    is_mean = hasattr(args[-1], "reduceOp") and args[-1].reduceOp == dist.ReduceOp.AVG
    if is_mean:
        args[-1].reduceOp = dist.ReduceOp.SUM
    work = _carried(method, group, args, named)
    if to_fill or is_mean:
        work.wait()
    has_result = getattr(args[-1], "rootRank", group.rank()) == group.rank()
    for total in tensors_in(args[:1]) if is_mean and has_result else ():
        rounding = None if total.is_floating_point() else "trunc"
        total.detach().div_(group.size(), rounding_mode=rounding)
    for tensor, copy in to_fill:
        tensor.detach().copy_(copy)
    return work


def _carried(method: Callable[..., Any], group: Any, args: list[Any], named: Any) -> Any:
    try:
        return method(group, *args, **named)
    except RuntimeError as error:
        if any(words in str(error) for words in _LACKS):
            raise NotEmulated(f"emulated NCCL is gloo, which refuses this: {error}") from error
        raise


def _checked(method: Callable[..., Any], collective: Collective) -> Callable[..., Any]:
    def call(group: Any, *args: Any, **named: Any) -> Any:
        enter(collective.name)
        if nccl_of(group) is None:
            return method(group, *args, **named)
        with torch._C.DisableTorchFunction():
            return _as_nccl(method, collective, group, list(args), named)

    return call


def _check_barriers() -> None:
    kind: Any = dist.ProcessGroup
    barrier = kind.barrier

    def checked(group: Any, opts: Any = None) -> Any:
        """Unless it is told a GPU, NCCL picks one that the rank has used, or else by the rank."""
        enter("barrier")
        for index in opts.device_ids[:1] if opts and nccl_of(group) else ():
            communicate_on(group, machine.claim(index), [], "barrier")
        plain = dist.BarrierOptions()
        plain.timeout = opts.timeout if opts else plain.timeout
        with torch._C.DisableTorchFunction():
            plain.device = torch.device("cpu")
            return barrier(group, plain if machine.has_cuda() or opts is None else opts)

    kind.barrier = checked


def install() -> None:
    for name, collective in _COLLECTIVES.items():
        if method := getattr(dist.ProcessGroup, name, None):
            setattr(dist.ProcessGroup, name, _checked(method, collective))
    _check_barriers()
