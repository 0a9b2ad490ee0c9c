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

from .. import dtypes, placement
from ..autograd import gradient_hooks
from ..backends import CPU
from ..tags import storage_of
from . import factories, moves, operations, sequences, special_checks
from .handlers import Args, Handler, Kwargs
from .operator_modes import Following


def _show(func: Any, args: Args, kwargs: Kwargs) -> Any:
    """`repr`, which names the device only if it can see it."""
    tensor = args[0]
    if storage_of(tensor)._place == CPU:
        return func(*args, **kwargs)
    if func.__name__ == "__format__" and (tensor.dim() == 0 or args[1]):
        return func(*args, **kwargs)
    with emulating():
        return torch._tensor_str._str(tensor, **kwargs)  # type: ignore[no-untyped-call]


_BY_NAME: dict[str, Handler | None] = {
    **dict.fromkeys(placement.DESCRIPTIVE),
    **dict.fromkeys(placement.PACKING, sequences.pack),
    **{name: partial(special_checks.with_cpu_argument, name) for name in placement.CPU_ARGUMENTS},
    **{
        name: partial(special_checks.on_cpu_only, kernel)
        for name, kernel in placement.CPU_ONLY.items()
    },
    **dict.fromkeys(placement.RECURRENT, sequences.recurrent_layer),
    **dict.fromkeys(placement.CONVERTERS, factories.convert),
    **dict.fromkeys(dtypes.REACH_MISSING_KERNELS, special_checks.with_integers_checked),
    dtypes.UNSCALE: special_checks.unscale,
    "linalg_lstsq": special_checks.least_squares,
    "meshgrid": special_checks.meshgrid,
    "scaled_dot_product_attention": sequences.attention,
    "register_hook": gradient_hooks.register,
    "__repr__": _show,
    "__format__": _show,
    "backward": None,  # `backward_pass` takes over where the engine starts
    "grad": None,
}

_TRANSPOSES = [getattr(torch.Tensor, name).__get__ for name in ("T", "mT", "H", "mH")]
_handlers: dict[Any, Handler | None] = {}
_surrounding: list[Callable[[Any, Handler], Handler]] = []


def surround(around: Callable[[Any, Handler], Handler]) -> None:
    """`around` gets each function and its handler, and gives the handler to use."""
    _surrounding.append(around)
    _handlers.clear()


def _handler_for(func: Any) -> Handler | None:
    handler = moves.HANDLERS.get(func) or _choose(func)
    for around in _surrounding:
        handler = handler and around(func, handler)
    return handler


def _choose(func: Any) -> Handler | None:
    """The handler for a function, or None if it can run as it is."""
    name = getattr(func, "__name__", "")
    if func == torch.Tensor.grad_fn.__get__:  # type: ignore[union-attr]
        return gradient_hooks.node
    if func in _TRANSPOSES:
        return operations.operate  # that of a sparse tensor is a copy
    if getattr(func, "namespace", None) == "profiler":
        return None
    if getattr(func, "__module__", None) == "torch.distributed.distributed_c10d":
        return None  # the group checks its tensors
    if (key := getattr(func, "_qualified_op_name", name)) in _BY_NAME:
        return _BY_NAME[key]
    if name.startswith("fft_") and not name.endswith(("freq", "shift")):
        return special_checks.fourier
    if func in _device_constructors():
        return factories.factory
    if name == "new" or name.startswith("new_") or name.endswith("_like"):
        return factories.create_beside
    return operations.operate


class _Emulation(TorchFunctionMode):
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


_MODE = _Emulation()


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
