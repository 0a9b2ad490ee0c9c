"""MPS holds no float64. Every route to such a tensor ends in a call's result, so that is checked.

Where the fault is forgiven the tensor stays as it is, and the run gives the numbers of the CPU.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..backends import CPU
from ..dispatch.handlers import Args, Handler, Kwargs, operands_in
from ..faults import Fault
from ..machine import machine
from ..tags import storage_of
from .lacks import NARROWER, NO_DOUBLES

_WIDE = frozenset(getattr(torch, name) for name in NARROWER)


def _is_echo(operands: list[Tensor]) -> bool:
    """Whether the call only carries on from a fault that was forgiven."""
    on_mps = [tensor for tensor in operands if storage_of(tensor)._place != CPU]
    return bool(on_mps) and any(
        tensor.dtype in _WIDE and (storage_of(tensor)._place != CPU or tensor.dim())
        for tensor in operands
    )


def _asks_for_it(name: str, args: Args, kwargs: Kwargs) -> bool:
    named = (value for value in (*args, *kwargs.values()) if isinstance(value, torch.dtype))
    return name in ("double", "cdouble") or not _WIDE.isdisjoint(named)


def _check(handler: Handler, func: Any, args: Args, kwargs: Kwargs) -> Any:
    result = handler(func, args, kwargs)
    if not machine.is_mac:
        return result
    # `tolist` gives long lists of numbers.
    several = isinstance(result, (list, tuple)) and result and isinstance(result[0], Tensor)
    for tensor in result if several else (result,):
        if (
            isinstance(tensor, Tensor)
            and tensor.dtype in _WIDE
            and storage_of(tensor)._place != CPU
        ):
            operands = operands_in(args, kwargs)
            name = getattr(func, "__name__", "")
            if _asks_for_it(name, args, kwargs) or not _is_echo(operands):
                machine.fail(Fault("float64", TypeError(NO_DOUBLES), operands, tensor, 0, name))
            break
    return result


def around(func: Any, handler: Handler) -> Handler:
    return partial(_check, handler)
