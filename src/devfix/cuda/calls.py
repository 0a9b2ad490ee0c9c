"""The function mode, which sees each call into torch and hands it to its handler.

The mode is off while a handler runs, so beneath it every tensor is plainly on the CPU.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch._C import (
    _get_dispatch_stack_at,
    _get_function_stack_at,
    _len_torch_dispatch_stack,
    _len_torch_function_stack,
    _pop_torch_dispatch_stack,
    _pop_torch_function_stack,
    _push_on_torch_dispatch_stack,
    _push_on_torch_function_stack,
)
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors

from . import compute, dtypes, hooks, moves, placement, sequences, special
from .machine import CPU
from .operators import Following
from .tags import holder


def _show(func: Any, args: compute.Args, kwargs: compute.Kwargs) -> Any:
    """`repr`, which names the device only if it can see it."""
    tensor = args[0]
    if holder(tensor)._place == CPU:
        return func(*args, **kwargs)
    if func.__name__ == "__format__" and (tensor.dim() == 0 or args[1]):
        return func(*args, **kwargs)
    with emulating():
        return torch._tensor_str._str(tensor, **kwargs)  # type: ignore[no-untyped-call]


_BY_NAME: dict[str, compute.Handler | None] = {
    **dict.fromkeys(placement.DESCRIPTIVE),
    **dict.fromkeys(placement.PACKING, sequences.pack),
    **{name: partial(special.with_cpu_argument, name) for name in placement.CPU_ARGUMENTS},
    **{name: partial(special.on_cpu_only, kernel) for name, kernel in placement.CPU_ONLY.items()},
    **dict.fromkeys(placement.RECURRENT, sequences.recur),
    **dict.fromkeys(placement.CONVERTERS, compute.convert),
    **dict.fromkeys(dtypes.REACH_MISSING_KERNELS, special.with_integers_checked),
    dtypes.UNSCALE: special.unscale,
    "linalg_lstsq": special.least_squares,
    "meshgrid": special.grid,
    "scaled_dot_product_attention": sequences.attend,
    "register_hook": hooks.register,
    "__repr__": _show,
    "__format__": _show,
    "backward": None,  # `gradients` takes over where the engine starts
    "grad": None,
}

_TRANSPOSES = [getattr(torch.Tensor, name).__get__ for name in ("T", "mT", "H", "mH")]
_handlers: dict[Any, compute.Handler | None] = {}
_surrounding: list[Callable[[Any, compute.Handler], compute.Handler]] = []


def surround(around: Callable[[Any, compute.Handler], compute.Handler]) -> None:
    """`around` gets each function and its handler, and gives the handler to use."""
    _surrounding.append(around)
    _handlers.clear()


def _handler_for(func: Any) -> compute.Handler | None:
    handler = moves.HANDLERS.get(func) or _choose(func)
    for around in _surrounding:
        handler = handler and around(func, handler)
    return handler


def _choose(func: Any) -> compute.Handler | None:
    """The handler for a function, or None if it can run as it is."""
    name = getattr(func, "__name__", "")
    if func == torch.Tensor.grad_fn.__get__:  # type: ignore[union-attr]
        return hooks.node
    if func in _TRANSPOSES:
        return compute.operate  # that of a sparse tensor is a copy
    if getattr(func, "namespace", None) == "profiler":
        return None
    if getattr(func, "__module__", None) == "torch.distributed.distributed_c10d":
        return None  # the group checks its tensors
    if (key := getattr(func, "_qualified_op_name", name)) in _BY_NAME:
        return _BY_NAME[key]
    if name.startswith("fft_") and not name.endswith(("freq", "shift")):
        return special.fourier
    if func in _device_constructors():
        return compute.factory
    if name == "new" or name.startswith("new_") or name.endswith("_like"):
        return compute.create_beside
    return compute.operate


class _Calls(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            handler = _handlers[func]
        except KeyError:
            handler = _handlers[func] = _handler_for(func)
        if handler is None:
            return func(*args, **kwargs) if kwargs else func(*args)
        for kind in types:
            if not issubclass(kind, torch.Tensor):
                # A wrapper or a proxy takes the call, with the mode on for the calls that it makes.
                return NotImplemented
        depth = _len_torch_dispatch_stack()
        if not depth or not isinstance(_get_dispatch_stack_at(depth - 1), Following):
            return handler(func, args, kwargs or {})
        # A hook or a custom backward is Python again, and is checked like any other.
        following = _pop_torch_dispatch_stack(None)
        try:
            return handler(func, args, kwargs or {})
        finally:
            _push_on_torch_dispatch_stack(following)


_MODE = _Calls()


def is_on() -> bool:
    return any(_get_function_stack_at(i) is _MODE for i in range(_len_torch_function_stack()))


def switch_on() -> bool:
    """Turn emulation on in this thread, and say whether it was off."""
    if is_on():
        return False
    _push_on_torch_function_stack(_MODE)
    return True


@contextmanager
def emulating() -> Iterator[None]:
    """Turn emulation back on beneath a handler, for code that must see the devices."""
    was_off = switch_on()
    try:
        yield
    finally:
        if was_off:
            _pop_torch_function_stack()
