"""Wrapper subclasses: tensors with no memory, which compute on the tensors that they hold."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction

from ..backends import CPU
from ..dispatch.function_mode import emulating
from ..machine import HOST, device_at, machine
from ..tags import place_of, tag, tensors_in

_make: Any = Tensor._make_wrapper_subclass


def _make_wrapper(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    device = kwargs.get("device")
    place = CPU if device is None else machine.place(device)
    if place in (CPU, None):
        wrapper = _make(cls, *args, **kwargs)
    else:
        with DisableTorchFunction():
            wrapper = _make(cls, *args, **{**kwargs, "device": HOST})
            tag(wrapper, place, machine.origin_of_new(cls, place))
    if machine.installed_gpus:
        _emulate_dispatch(cls)
    return wrapper


@functools.cache
def _emulate_dispatch(cls: Any) -> None:
    """The class's operators run beneath a call, where the tensors that it holds show no place."""
    owner = next(base for base in cls.__mro__ if "__torch_dispatch__" in vars(base))
    if owner is not cls:
        if owner not in Tensor.__mro__:
            _emulate_dispatch(owner)
        return
    original = vars(cls)["__torch_dispatch__"]
    if not isinstance(original, classmethod):
        return

    def dispatch(kind: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        places = (place_of(tensor) for tensor in tensors_in(args))
        here = next((place for place in places if place != CPU), CPU)
        sent = machine.current.destination
        if here == CPU and sent in (CPU, None):
            return original.__func__(kind, func, types, args, kwargs)
        if kwargs.get("device") == HOST:
            kwargs = {**kwargs, "device": device_at(here if sent is None else sent)}
        with (
            torch._C._EnableTorchFunction(),
            torch._C.DisableTorchFunctionSubclass(),
            emulating(),
            machine.sending_to(None),
            machine.unchecked(),
        ):
            return original.__func__(kind, func, types, args, kwargs)

    cls.__torch_dispatch__ = classmethod(dispatch)


def install() -> None:
    Tensor._make_wrapper_subclass = staticmethod(_make_wrapper)  # type: ignore[assignment,method-assign]
