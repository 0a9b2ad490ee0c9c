"""Calls that reach an operator which MPS lacks."""

from __future__ import annotations

import sys
import traceback
import warnings
from functools import partial
from typing import Any

from torch import Tensor

from ..backends import CPU
from ..dispatch.handlers import Args, Handler, Kwargs, operands_in
from ..dispatch.operator_modes import Mode
from ..faults import Fault
from ..machine import machine
from ..paths import PACKAGE
from ..tags import storage_of
from . import fallback, lacks


def _own_name(dotted: str) -> str:
    """The `__name__` of a function under `torch`."""
    return dotted.removeprefix("nn.functional.").removeprefix("Tensor.").replace(".", "_")


_WATCHED = frozenset(
    map(_own_name, (*lacks.SOMETIMES, *(n for names in lacks.OPERATORS.values() for n in names)))
)
_FALLING_BACK = {_own_name(name): operator for name, operator in lacks.ALWAYS_FALL_BACK.items()}
_warned: list[str] = []


class _Noting(Mode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.missing: str | None = None

    def operator(self, name: str, func: Any, args: Args, kwargs: Kwargs) -> Any:
        if name in lacks.OPERATORS and self.missing is None:
            self.missing = name
        return func(*args, **kwargs)


def _on_mps(args: Args, kwargs: Kwargs) -> list[Tensor]:
    operands = operands_in(args, kwargs) if machine.is_mac else []
    return operands if operands and storage_of(operands[0])._place != CPU else []


def _warn(operator: str) -> None:
    if not _warned:  # torch warns once in a process, of whichever operator comes first
        _warned.append(operator)
        frames = enumerate(traceback.walk_stack(sys._getframe()), 1)
        level = next(
            n for n, (frame, _) in frames if not frame.f_code.co_filename.startswith(PACKAGE)
        )
        warnings.warn(lacks.FALLS_BACK.format(operator=operator), UserWarning, stacklevel=level)


def _watch(handler: Handler, func: Any, args: Args, kwargs: Kwargs) -> Any:
    if not (operands := _on_mps(args, kwargs)):
        return handler(func, args, kwargs)
    if func.__name__ in _FALLING_BACK:
        _warn(_FALLING_BACK[func.__name__])
        return handler(func, args, kwargs)
    noting = _Noting()
    result = noting.run(handler, func, args, kwargs)
    if noting.missing and fallback.is_on():
        _warn(noting.missing)
    elif noting.missing:
        fallback.explain_if_late()
        error = NotImplementedError(lacks.NO_OPERATOR.format(operator=noting.missing))
        strays = [operand for operand in operands if storage_of(operand)._place != CPU]
        machine.fail(Fault("operator", error, strays, place=0, operation=noting.missing))
    return result


def around(func: Any, handler: Handler) -> Handler:
    name = getattr(func, "__name__", "")
    return partial(_watch, handler) if name in _WATCHED or name in _FALLING_BACK else handler


def reset() -> None:
    _warned.clear()
