"""Ordinary torch calls: where their tensors must be, and where their results are."""

from __future__ import annotations

from functools import partial
from typing import Any

from torch import Tensor

from .. import placement
from ..backends import CPU
from ..faults import Fault
from ..machine import HOST, machine
from ..patches.generators import draw, is_random
from ..precision import autocast, half_faults
from ..tags import is_wrapper, storage_of, tag, tag_results, tensors_in
from . import missing_kernels
from .handlers import Args, Kwargs
from .operator_modes import Checking


def operate(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """Any call without a handler of its own. With all tensors in one place nothing can clash."""
    operands = tensors_in(args)
    if kwargs:
        if kwargs.get("device") is not None or kwargs.get("pin_memory"):
            return create(func, args, kwargs)
        tensors_in(kwargs.values(), operands)
    if not operands:
        return create(func, args, kwargs) if is_random(func) else func(*args, **kwargs)
    lead = storage_of(operands[0])
    place = lead._place
    for operand in operands[1:]:
        if storage_of(operand)._place != place:
            return operate_checked(func, args, kwargs, operands)
    if place == CPU:
        result = draw(func, args, kwargs, CPU) if kwargs else func(*args)
        if machine.observer is not None:
            _note_computed(func, operands, result)
        return result
    result = run_on(place, func, args, kwargs)
    if machine.bad_fork and any(storage_of(t)._place == CPU for t in tensors_in([result])):
        error = RuntimeError("CUDA error: initialization error")
        machine.fail(Fault("fork", error, operands[:1], place=place))
        machine.bad_fork = False  # forgiven once is enough
    if result is not operands[0] or result.is_sparse:  # a sparse update makes new values
        tag_results(result, place, lead._origin)
    return result


def run_on(place: int, func: Any, args: Args, kwargs: Kwargs, around: Any = None) -> Any:
    """Run a call as the device at `place` would, and through `around` if that is given."""
    call = func if around is None else partial(around, func)
    if place != CPU and autocast.may_apply():
        call = partial(autocast.on_gpu if _is_torchs(func) else autocast.as_on_cpu, call)
    try:
        return draw(call, args, kwargs, place) if is_random(func) else call(*args, **kwargs)
    except RuntimeError as error:
        if place == CPU:
            raise
        name = getattr(func, "__name__", "")
        if recovered := half_faults.recover(error, name, call, args, kwargs):
            return recovered[0]
        return missing_kernels.recover(error, name, call, args, kwargs)


def _is_torchs(func: Any) -> bool:
    packet = getattr(func, "overloadpacket", func)
    return getattr(packet, "_qualified_op_name", "aten::").startswith("aten::")


def operate_checked(func: Any, args: Args, kwargs: Kwargs, operands: list[Tensor]) -> Any:
    """A call with an operand on a GPU, with a look at each operator beneath it."""
    name = getattr(func, "__name__", "")
    lead = next(tensor for tensor in operands if storage_of(tensor)._place != CPU)
    checking = Checking(name, operands)
    if name in placement.MOVE_THEIR_ARGUMENTS:
        result = func(*args, **kwargs)
        checking.follow(result, operands[0])
        return result
    result = run_on(storage_of(lead)._place, func, args, kwargs, checking.run)
    checking.follow(result, lead)
    return result


def _note_computed(func: Any, operands: list[Tensor], result: Any) -> None:
    assert machine.observer is not None
    origin = None
    for tensor in (result,) if isinstance(result, Tensor) else tensors_in([result]):
        storage = storage_of(tensor)
        if storage._origin is None:
            storage._origin = origin = origin or machine.observer.computed(func, operands)


def create(func: Any, args: Args, kwargs: Kwargs, source: Tensor | None = None) -> Any:
    """A call that makes a tensor: on its `device=`, else beside `source` or its `out=`."""
    device = kwargs.get("device")
    source = kwargs.get("out") if source is None else source
    if device is not None:
        place = machine.place(device)
        if place is None:
            return func(*args, **kwargs)
        kwargs = {**kwargs, "device": HOST}
    else:
        place = CPU if source is None else storage_of(source)._place
    pinned = bool(kwargs.get("pin_memory")) and machine.available()
    if pinned:
        kwargs = {**kwargs, "pin_memory": False}
    if pinned and place != CPU:
        error = RuntimeError("Only dense CPU tensors can be pinned")
        machine.fail(Fault("kernel", error, place=place, operation=func.__name__))
    if source is not None and is_wrapper(source):
        with machine.sending_to(place):
            result = run_on(place, func, args, kwargs)
    else:
        result = run_on(place, func, args, kwargs)
    if isinstance(result, Tensor) and result is not source:
        tag(result, place, machine.origin_of_new(func, place))
        if pinned:
            storage_of(result)._pinned = True
    return result
