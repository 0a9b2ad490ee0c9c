"""Puts a function in the place of a built-in one, under every name that it already has.

The standard library keeps its own references: `tokenize._builtin_open`, attributes of `pathlib`'s
classes, default arguments in `tempfile`. They differ in each release, so they are looked for.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType
from typing import Any

from .real import real


class Builtin:
    """Like a built-in function, it is pickled by name, and a class does not make it a method."""

    __slots__ = ("__call__", "__dict__", "__weakref__", "__wrapped__")

    def __init__(self, original: Any, replacement: Callable[..., Any]) -> None:
        self.__call__, self.__wrapped__ = replacement, original
        for name in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(self, name, getattr(original, name, None))

    def __reduce__(self) -> str:
        return str(vars(self)["__qualname__"])

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def rebind(replacements: Mapping[Any, Any]) -> None:
    new = {
        id(old): value if isinstance(value, type) else Builtin(old, value)
        for old, value in replacements.items()
    }
    for kind in _classes():  # first, since a class must be told when its dictionary changes
        for name, value in list(vars(kind).items()):
            inner = value.__func__ if type(value) is staticmethod else value
            if id(inner) in new:
                setattr(kind, name, new[id(inner)])
    holders = gc.get_referrers(*replacements)
    for holder in holders:
        if type(holder) is dict and holder is not vars(real):
            holder.update({key: new[id(old)] for key, old in holder.items() if id(old) in new})
        elif type(holder) is set:  # `os.supports_dir_fd` and its like
            holder.update([new[id(old)] for old in holder if id(old) in new])
    for user in gc.get_referrers(*(holder for holder in holders if type(holder) is tuple)):
        if type(user) is FunctionType and user.__defaults__:
            user.__defaults__ = tuple(new.get(id(old), old) for old in user.__defaults__)


def _classes() -> Iterator[type]:
    pending: list[type] = [object]
    seen = set()
    while pending:
        kind = pending.pop()
        if id(kind) not in seen:
            seen.add(id(kind))
            yield kind
            pending += type.__subclasses__(kind)
