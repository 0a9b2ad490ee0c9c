"""Ordinary torch calls: where their tensors must be, and where their results are."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import _get_function_stack_at, _len_torch_function_stack
from torch.utils._device import DeviceContext

from . import autocast, halves, kernels, placement
from .generators import draw, is_random
from .machine import CPU, HOST, Fault, machine
from .moves import note_move
from .operators import Checking
from .tags import UNTAGGABLE, copy_at, holder, is_wrapper, tag, tag_results, tensors_in

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


def operate(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """Any call without a handler of its own. With all tensors in one place nothing can clash."""
    operands = tensors_in(args, [])
    if kwargs:
        if kwargs.get("device") is not None or kwargs.get("pin_memory"):
            return create(func, args, kwargs)
        tensors_in(kwargs.values(), operands)
    if not operands:
        return create(func, args, kwargs) if is_random(func) else func(*args, **kwargs)
    lead = holder(operands[0])
    place = lead._place
    for operand in operands[1:]:
        if holder(operand)._place != place:
            return operate_checked(func, args, kwargs, operands)
    if place == CPU:
        result = draw(func, args, kwargs, CPU) if kwargs else func(*args)
        if machine.observer is not None:
            _note_computed(func, operands, result)
        return result
    result = run_on(place, func, args, kwargs)
    if machine.bad_fork and any(holder(t)._place == CPU for t in tensors_in([result], [])):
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
        if good := halves.made_good(error, name, call, args, kwargs):
            return good[0]
        return kernels.make_up_for(error, name, call, args, kwargs)


def _is_torchs(func: Any) -> bool:
    packet = getattr(func, "overloadpacket", func)
    return getattr(packet, "_qualified_op_name", "aten::").startswith("aten::")


def argument(args: Args, kwargs: Kwargs, position: int, keyword: str) -> Any:
    return args[position] if len(args) > position else kwargs.get(keyword)


def operate_checked(func: Any, args: Args, kwargs: Kwargs, operands: list[Tensor]) -> Any:
    """A call with an operand on a GPU, with a look at each operator beneath it."""
    name = getattr(func, "__name__", "")
    lead = next(tensor for tensor in operands if holder(tensor)._place != CPU)
    checking = Checking(name, operands)
    if name in placement.MOVE_THEIR_ARGUMENTS:
        result = func(*args, **kwargs)
        checking.follow(result, operands[0])
        return result
    result = run_on(holder(lead)._place, func, args, kwargs, checking.run)
    checking.follow(result, lead)
    return result


def _note_computed(func: Any, operands: list[Tensor], result: Any) -> None:
    assert machine.observer is not None
    origin = None
    for tensor in (result,) if isinstance(result, Tensor) else tensors_in([result], []):
        storage = holder(tensor)
        if storage._origin is None:
            storage._origin = origin = origin or machine.observer.computed(func, operands)


def default_device() -> Any:
    """What `set_default_device` or `with torch.device(...)` chose in this thread, or None."""
    if _len_torch_function_stack() and isinstance(mode := _get_function_stack_at(0), DeviceContext):
        return mode.device
    return machine.backend.name if machine.cuda_by_default else None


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
        place = CPU if source is None else holder(source)._place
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
        tag(result, place, machine.observer and machine.observer.made(func, place))
        if pinned:
            holder(result)._pinned = True
    return result


def factory(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """`torch.zeros` and its like. Tensors among the arguments are only numbers."""
    if kwargs.get("device") is None and kwargs.get("out") is None:
        kwargs = {**kwargs, "device": default_device()}
    return create(func, args, kwargs)


def create_beside(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """`x.new_zeros` and `torch.zeros_like`."""
    source = argument(args, kwargs, 0, "input")
    if func.__name__ == "new" and len(args) == 2 and isinstance(args[1], (Tensor, *_STORAGES)):
        return func(*args, **kwargs)  # an alias
    return create(func, args, kwargs, source)


_STORAGES = (torch.UntypedStorage, torch.TypedStorage)


def convert(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """`torch.as_tensor` and its like, whose result may share memory with their data."""
    position, keyword = placement.CONVERTERS[func.__name__]
    data = argument(args, kwargs, position, keyword)
    source = holder(data) if isinstance(data, Tensor) else UNTAGGABLE
    device = kwargs.get("device")
    if device is None and (source is UNTAGGABLE or not machine.cuda_by_default):
        device = default_device()
    place = source._place if device is None else machine.place(device)
    if place is None:
        return func(*args, **{**kwargs, "device": device})
    if device is not None:
        kwargs = {**kwargs, "device": HOST}
    # A sparse tensor would share the memory of its indices.
    indices = [
        copy_at(each, place) if isinstance(each, Tensor) else each for each in args[:position]
    ]
    args = (*indices, *args[position:])
    pinned = bool(kwargs.get("pin_memory")) and machine.available()
    result = func(*args, **({**kwargs, "pin_memory": False} if pinned else kwargs))
    if place == source._place and holder(result) is source:
        return result
    if place != source._place and func.__name__ != "tensor":
        own_leaf = result.requires_grad and result.is_leaf and result is not data
        result = result.detach().clone().requires_grad_() if own_leaf else result.clone()
    if source is not UNTAGGABLE and place != source._place:
        assert isinstance(data, Tensor)
        return note_move(data, result, place)
    tag(result, place, machine.observer and machine.observer.made(func, place))
    holder(result)._pinned = pinned
    return result


Handler = Callable[[Any, Args, Kwargs], Any]
