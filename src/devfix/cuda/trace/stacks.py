"""The user's part of the stack, kept as a tree so that a loop costs little once it is under way."""

from __future__ import annotations

import dis
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from itertools import islice
from types import CodeType, FrameType
from typing import Any

from ..paths import PACKAGE

Json = dict[str, Any]

INSTALLED = frozenset({"site-packages", "dist-packages", "__pypackages__", ".eggs"})
_NOT_THE_USERS = (PACKAGE, os.path.join(sysconfig.get_path("stdlib"), ""))
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
# Recursion would otherwise make a tree without end.
_DEEPEST = 48


def frames(frame: FrameType | None = None) -> Iterator[FrameType]:
    """This thread's frames but for emulation's own, innermost first."""
    frame = frame or sys._getframe(1)
    while frame is not None:
        if not frame.f_code.co_filename.startswith(PACKAGE):
            yield frame
        frame = frame.f_back


def runs_method(frame: FrameType, owner: object, methods: tuple[str, ...]) -> bool:
    """Whether the frame is that of one of these methods, called on `owner`."""
    code = frame.f_code
    return (
        code.co_name in methods
        and code.co_argcount > 0
        and frame.f_locals.get(code.co_varnames[0]) is owner
    )


def position(code: CodeType, offset: int) -> list[int | None]:
    """First line, last line, first column, last column. Python 3.10 knows only the first."""
    if sys.version_info >= (3, 11):
        return list(next(islice(code.co_positions(), offset // 2, None)))
    line = next(line for start, end, line in code.co_lines() if start <= offset < end)
    return [line, None, None, None]


class Call:
    """One instruction of the user's code, as reached through one chain of calls."""

    __slots__ = ("caller", "code", "count", "epoch", "inner", "notes", "offset", "scope")

    def __init__(self, caller: Call | None, code: CodeType, offset: int) -> None:
        self.caller, self.code, self.offset = caller, code, offset
        self.inner: dict[tuple[CodeType, int], Call] = {}
        self.count = self.epoch = 0
        self.scope: Json = {}
        # Whatever the tracer works out once for this call.
        self.notes: dict[Any, Any] = {}

    def drops_result(self) -> bool:
        if "drops" not in self.notes:
            later = (i.opname for i in dis.get_instructions(self.code) if i.offset > self.offset)
            self.notes["drops"] = next((name for name in later if name != "CALL"), "") == "POP_TOP"
        return bool(self.notes["drops"])

    def site(self) -> Json:
        path = os.path.abspath(self.code.co_filename)
        return {"path": path, "position": position(self.code, self.offset)}

    def line(self) -> list[Any]:
        if "line" not in self.notes:
            site = self.site()
            self.notes["line"] = [site["path"], site["position"][0]]
        return list(self.notes["line"])

    def stack(self) -> list[Json]:
        """Outermost first. A comprehension counts as a part of the function that holds it."""
        stack = self.caller.stack() if self.caller else []
        scope = self.scope
        if (
            self.code.co_name in _COMPREHENSIONS
            and self.caller
            and self.code in self.caller.code.co_consts
        ):
            scope = {**stack.pop()["scope"], **scope}
        return [*stack, {**self.site(), "scope": scope}]


def stack_of(call: Call | None) -> list[Json]:
    return call.stack() if call else []


class Stacks:
    # For how many of its runs a call is described anew when its description is out of date.
    patience = 64

    def __init__(self, root: str, describe: Callable[[FrameType], Json]) -> None:
        self._root = os.path.join(os.path.realpath(root), "")
        self._describe = describe
        self._users: dict[str, bool] = {}
        self._outermost: dict[tuple[CodeType, int], Call] = {}
        # Goes up when a module moves, which makes every description out of date.
        self.epoch = 0

    def is_users(self, filename: str) -> bool:
        if filename not in self._users:
            path = os.path.realpath(filename)
            self._users[filename] = (
                path.startswith(self._root)
                and not filename.startswith(_NOT_THE_USERS)
                and INSTALLED.isdisjoint(path.split(os.sep))
                and os.path.isfile(path)
            )
        return self._users[filename]

    def here(
        self, fresh: bool = False, frame: FrameType | None = None, bare: bool = False
    ) -> Call | None:
        """The innermost call of the user's. `fresh` describes its names anew, `bare` not at all."""
        mine = self.own_frames(frame or sys._getframe(1))
        started: Call | None = getattr(threading.current_thread(), "_devfix_started_at", None)
        return self.enter(mine[:_DEEPEST][::-1], fresh, started, bare)

    def own_frames(self, frame: FrameType | None) -> list[tuple[FrameType, int]]:
        """From this one outwards, each with its position."""
        known, mine = self._users, []
        while frame is not None:
            filename = frame.f_code.co_filename
            if known[filename] if filename in known else self.is_users(filename):
                mine.append((frame, frame.f_lasti))
            frame = frame.f_back
        return mine

    def enter(
        self,
        stack: list[tuple[FrameType, int]],
        fresh: bool,
        call: Call | None = None,
        bare: bool = False,
    ) -> Call | None:
        for frame, offset in stack:
            calls = call.inner if call else self._outermost
            key = frame.f_code, offset
            call = calls.get(key) or calls.setdefault(key, Call(call, *key))
            if bare:
                continue
            call.count += 1
            # Describing is slow, so it is done ever more rarely.
            stale = call.epoch != self.epoch and call.count < self.patience
            if fresh or stale or _is_a_power_of_eight(call.count):
                call.scope, call.epoch = self._describe(frame), self.epoch
        return call


def _is_a_power_of_eight(number: int) -> bool:
    return number & (number - 1) == 0 and number.bit_length() % 3 == 1
