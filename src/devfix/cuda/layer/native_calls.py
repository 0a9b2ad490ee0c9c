"""Wraps the functions in `native_table.py` as their modules are imported."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any

from ..after_import import after_import
from .native_paths import translate
from .native_table import NATIVES, Argument, Native, Switch
from .overlay import Overlay


def install(overlay: Overlay) -> None:
    def wrap_all(name: str, module: ModuleType) -> None:
        for native in NATIVES[name]:
            with suppress(AttributeError, TypeError):  # this release lacks it, or has it sealed
                _wrap(overlay, module, native)

    after_import(NATIVES, wrap_all)


def _wrap(overlay: Overlay, module: ModuleType, native: Native) -> None:
    *parents, name = native.name.split(".")
    owner = functools.reduce(getattr, parents, module)
    original = getattr(owner, name)

    def call(*args: Any, **kwargs: Any) -> Any:
        given = _value(native.path, args, kwargs, None)
        if not isinstance(given, (str, bytes, os.PathLike)):
            return original(*args, **kwargs)
        access = native.access
        if isinstance(access, Switch):
            switch = _value(access.argument, args, kwargs, access.default)
            access = access.accesses.get(switch, "update")
        path = translate(overlay, os.fsdecode(given), access)
        if path != os.fsdecode(given):
            spelt = os.fsencode(path) if isinstance(given, bytes) else path
            position, keyword = native.path
            if position < len(args):
                args = (*args[:position], spelt, *args[position + 1 :])
            else:
                kwargs[keyword] = spelt
        return original(*args, **kwargs)

    wrapper: Any
    if isinstance(original, type):
        wrapper = _SealedClass(original, call)
    else:
        wrapper = functools.wraps(original)(call)
        wrapper.__module__, wrapper.__qualname__ = module.__name__, native.name  # for pickle
        if isinstance(owner, type) and native.path.position == 0:
            wrapper = staticmethod(wrapper)
    setattr(owner, name, wrapper)


def _value(argument: Argument, args: Sequence[Any], kwargs: dict[str, Any], default: Any) -> Any:
    position, keyword = argument
    return args[position] if position < len(args) else kwargs.get(keyword, default)


class _SealedClass:
    """Stands for a native class whose constructor cannot be replaced."""

    def __init__(self, original: type, construct: Callable[..., Any]) -> None:
        self._original, self._construct = original, construct

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._construct(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __instancecheck__(self, value: object) -> bool:
        return isinstance(value, self._original)

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, self._original)

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (self._original,)

    def __or__(self, other: Any) -> Any:
        return self._original | other

    def __ror__(self, other: Any) -> Any:
        return other | self._original
