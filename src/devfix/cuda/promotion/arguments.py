"""What a running function was given, read from its frame after it has started."""

from __future__ import annotations

import dis
import gc
import inspect
from functools import cache
from types import CodeType, FrameType, FunctionType
from typing import Any

_STORES = ("STORE_FAST", "STORE_DEREF")


def arguments_of(frame: FrameType) -> dict[str, Any]:
    """With those of `**kwargs` under their own names, and the `self` of a method's wrapper."""
    code, held = frame.f_code, frame.f_locals
    count = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & inspect.CO_VARARGS)
    names = (*code.co_varnames[:count], *{"self"}.intersection(code.co_freevars))
    named = {name: held[name] for name in names if name in held}
    rest = held.get(code.co_varnames[count]) if code.co_flags & inspect.CO_VARKEYWORDS else None
    return {**rest, **named} if type(rest) is dict else named


def is_rebound(frame: FrameType, name: str) -> bool:
    """Whether the parameter may by now hold something that the function chose itself."""
    return _first_stores(frame.f_code).get(name, frame.f_lasti) < frame.f_lasti


@cache
def _first_stores(code: CodeType) -> dict[str, int]:
    first: dict[str, int] = {}
    for step in dis.get_instructions(code):
        if step.opname.startswith(_STORES):
            for name in step.argval if isinstance(step.argval, tuple) else [step.argval]:
                first.setdefault(name, step.offset)
    return first


@cache
def defaults_of(code: CodeType) -> list[Any]:
    """A frame does not know its function, so this is slow the first time."""
    functions = [it for it in gc.get_referrers(code) if type(it) is FunctionType]
    return [
        value
        for function in functions
        for value in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    ]
