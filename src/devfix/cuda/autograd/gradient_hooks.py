"""A tensor's hook may change its gradient, but not the kind of device that it is on."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from ..backends import CPU
from ..dispatch.handlers import argument
from ..faults import Fault
from ..machine import machine
from ..tags import copy_at, storage_of, type_name


def node(func: Any, args: Any, kwargs: Any) -> Any:
    """`grad_fn`, whose own `register_hook` no mode sees."""
    found = func(*args)
    machine.may_have_hooks |= found is not None
    return found


def register(func: Any, args: Any, kwargs: Any) -> Any:
    tensor, hook = args[0], argument(args, kwargs, 1, "hook")
    machine.may_have_hooks = True
    if not machine.installed_gpus:
        return func(tensor, hook)

    @functools.wraps(hook)
    def checked(gradient: Tensor | None) -> Any:
        result = hook(gradient)
        if gradient is None or not isinstance(result, Tensor):
            return result
        with torch._C.DisableTorchFunction():
            place = storage_of(gradient)._place
            if (place == CPU) == (storage_of(result)._place == CPU):
                return result
            error = RuntimeError(
                f"hook '{getattr(hook, '__name__', '<unknown>')}' has changed the type of value "
                f"(was {type_name(gradient)} got {type_name(result)})"
            )
            machine.fail(Fault("combine", error, [result], gradient, operation="backward"))
            return copy_at(result, place)

    return func(tensor, checked)
