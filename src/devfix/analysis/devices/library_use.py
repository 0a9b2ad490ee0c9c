"""A call of a library's function or of a built-in method, in one form for both."""

from __future__ import annotations

from typing import NamedTuple

from devfix.analysis.python.values import UNKNOWN, Call, Method, Ref, Value


class LibraryUse(NamedTuple):
    # The dotted name of the function; "" for a method.
    function: str
    # The last part of that, or the method's name.
    name: str
    # The receiver, or else the first argument.
    subject: Value
    call: Call

    @property
    def is_torch(self) -> bool:
        return not self.function or self.function.startswith("torch.")


def use_of(callee: Value, call: Call) -> LibraryUse | None:
    if isinstance(callee, Method):
        return (
            None
            if callee.receiver is UNKNOWN
            else LibraryUse("", callee.name, callee.receiver, call)
        )
    if not isinstance(callee, Ref):
        return None
    first = call.value(0, "input") or call.value(None, "data") or UNKNOWN
    return LibraryUse(callee.name, callee.name.rpartition(".")[2], first, call)
