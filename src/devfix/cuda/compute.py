"""Ordinary torch calls: where their tensors must be, and where their results are."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import _get_function_stack_at, _is_any_autocast_enabled, _len_torch_function_stack
from torch.utils._device import DeviceContext

from . import NotEmulated, placement
from .generators import draw, is_random
from .machine import CPU, HOST, Fault, machine, name_of
from .moves import note_move
from .operators import Checking
from .tags import UNTAGGABLE, copy_at, holder, tag, tag_results, tensors_in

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
            return _operate_apart(func, args, kwargs, operands)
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
    tag_results(result, place, lead._origin)
    return result


def run_on(place: int, func: Any, args: Args, kwargs: Kwargs, mode: Checking | None = None) -> Any:
    call = func if mode is None else partial(mode.run, func)
    if place != CPU and _is_any_autocast_enabled():
        call = partial(_autocast, call)
    try:
        return draw(call, args, kwargs, place) if is_random(func) else call(*args, **kwargs)
    except NotImplementedError as error:
        if place == CPU or not any(text in str(error) for text in placement.NO_CPU_KERNEL):
            raise
        reason = str(error).partition(". ")[0]
        raise NotEmulated(
            f"emulated CUDA computes on the CPU, which has no such kernel: {reason}"
        ) from error


def _autocast(func: Any, /, *args: Any, **kwargs: Any) -> Any:
    """CUDA's autocast acts only where half precision is already in play: it is slow on a CPU."""
    operands = tensors_in([*args, *kwargs.values()], [])
    halved = any(operand.dtype in (torch.float16, torch.bfloat16) for operand in operands)
    enabled, dtype = torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
    torch.set_autocast_enabled("cpu", halved and torch.is_autocast_enabled("cuda"))
    torch.set_autocast_dtype("cpu", torch.get_autocast_dtype("cuda"))
    try:
        return func(*args, **kwargs)
    finally:
        torch.set_autocast_enabled("cpu", enabled)
        torch.set_autocast_dtype("cpu", dtype)


def _operate_apart(func: Any, args: Args, kwargs: Kwargs, operands: list[Tensor]) -> Any:
    name = getattr(func, "__name__", "")
    lead = next(tensor for tensor in operands if holder(tensor)._place != CPU)
    checking = Checking(name, operands)
    if name in placement.MOVE_THEIR_ARGUMENTS:
        result = func(*args, **kwargs)
        checking.follow(result, operands[0])
        return result
    result = run_on(holder(lead)._place, func, args, kwargs, checking)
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
    return "cuda" if machine.cuda_by_default else None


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
    result = run_on(place, func, args, kwargs)
    if isinstance(result, Tensor) and result is not source:
        tag(result, place, machine.observer and machine.observer.made(func))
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
    source = args[0] if args else kwargs.get("input")
    if func.__name__ == "new" and len(args) == 2 and isinstance(args[1], (Tensor, *_STORAGES)):
        return func(*args, **kwargs)  # an alias
    return create(func, args, kwargs, source)


_STORAGES = (torch.UntypedStorage, torch.TypedStorage)


def convert(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """`torch.as_tensor` and its like, whose result may share memory with their data."""
    position, keyword = placement.CONVERTERS[func.__name__]
    data = args[position] if len(args) > position else kwargs.get(keyword)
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
    tag(result, place, machine.observer and machine.observer.made(func))
    holder(result)._pinned = pinned
    return result


def with_cpu_argument(func: Any, args: Args, kwargs: Kwargs) -> Any:
    position, keyword, error_type, message = placement.CPU_ARGUMENTS[func.__name__]
    value = args[position] if len(args) > position else kwargs.get(keyword)
    if isinstance(value, Tensor) and (place := holder(value)._place) != CPU:
        error = error_type(message.format(device=name_of(place)))
        machine.fail(Fault("argument", error, [value], operation=keyword))
    return (pack if func.__name__ in placement.PACKING else operate)(func, args, kwargs)


def pack(func: Any, args: Args, kwargs: Kwargs) -> Any:
    data, sizes = func(*args, **kwargs)
    source = holder(args[0])
    tag_results(data, source._place, source._origin)
    return data, sizes


def recur(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """The kernel of `nn.LSTM`, `nn.GRU` and `nn.RNN`."""
    packed = len(args) > 3 and isinstance(args[3], (list, tuple))
    if len(args) < 3:
        return operate(func, args, kwargs)
    data, state, weights = args[0], tensors_in([args[1 + packed]], []), args[2 + packed]
    lead = data
    for what, tensors in (("hidden", state), ("parameter", weights)):
        here = holder(data)._place
        apart = [tensor for tensor in tensors if holder(tensor)._place != here]
        if not apart:
            continue
        there = holder(apart[0])._place
        error = RuntimeError(
            f"Input and {what} tensors are not at the same device, found input tensor at "
            f"{name_of(here)} and {what} tensor at {name_of(there)}"
        )
        if here == CPU:
            lead = apart[0]
            machine.fail(Fault("combine", error, [data], lead, operation=func.__name__))
            break
        kind: Any = "state" if what == "hidden" else "combine"
        machine.fail(Fault(kind, error, apart, data, operation=func.__name__))
    source = holder(lead)
    result = run_on(source._place, func, args, kwargs)
    tag_results(result, source._place, source._origin)
    return result


def attend(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """`scaled_dot_product_attention`."""
    tensors = [*args, *(kwargs.get(name) for name in ("query", "key", "value")[len(args) :])][:3]
    strays = [t for t in tensors if isinstance(t, Tensor) and holder(t)._place == CPU]
    placed = [t for t in tensors if isinstance(t, Tensor) and holder(t)._place != CPU]
    if not (strays and placed):
        return operate(func, args, kwargs)
    error = RuntimeError("Expected query, key, and value to have the same device type")
    machine.fail(Fault("combine", error, strays, placed[0], operation=func.__name__))
    result = func(*args, **kwargs)
    return tag(result, holder(placed[0])._place, holder(placed[0])._origin)


Handler = Callable[[Any, Args, Kwargs], Any]
