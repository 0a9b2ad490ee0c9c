"""A visit is one call from a test into the library. Its arguments are promoted when it is noticed.

It is noticed at its first call into torch, by a look up the stack. A hook on every Python call
would notice it at once, but would slow the whole suite down several times.
"""

from __future__ import annotations

import inspect
import sys
import threading
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor, nn

from ..tags import storage_of
from ..trace.describing import is_a, weights
from ..trace.records import Origin
from .arguments import arguments_of, defaults_of, is_rebound
from .moving import Mover
from .roles import FOREIGN, LIBRARY, TEST, Roles
from .settings import Setting, setting_in, stored_setting

# What these leave somewhere is there because the test asked for it.
_MOVES = ("to", "cuda", "cpu", "_apply")


@dataclass(eq=False)
class Visit:
    # What its own parameters say of the device, and what its objects have been told before.
    given: Setting = None
    stored: Setting = None
    # It has `**kwargs`, where a `device` could have been passed.
    takes_any_keyword: bool = False
    # The class whose method was called.
    receiver: type | None = None
    is_running: bool = True

    @property
    def is_elsewhere(self) -> bool:
        return "elsewhere" in (self.given, self.stored)


# In place of a visit: no frame of the library's is beneath the test's, or there is no test's.
BY_TEST, BY_OTHERS = Visit(), Visit()


class _Running(threading.local):
    def __init__(self) -> None:
        # Outermost first: a test's callback can call the library again.
        self.visits: list[tuple[FrameType, Visit]] = []


class Visits:
    def __init__(self, roles: Roles, mover: Mover) -> None:
        self._roles, self._mover = roles, mover
        self._running = _Running()
        # Since it was last cleared, the library's functions that were on the stack of a torch call.
        self.reached: dict[int, CodeType] = {}
        # Since then, a test has built something other than a module and left its `device` unset.
        self.left_device_unset = False

    def look(self, depth: int = 1) -> Visit:
        """Who is calling torch. Each call into torch asks this, with the function mode off."""
        roles, reached = self._roles, self.reached
        frame: FrameType | None = sys._getframe(depth)
        entry = callee = None
        is_direct = True
        while frame is not None:
            code = frame.f_code
            role = roles[code.co_filename]
            if role == LIBRARY:
                entry, reached[id(code)] = frame, code
            elif role == TEST:
                break
            elif role == FOREIGN:
                is_direct = False
            callee, frame = frame, frame.f_back
        running = self._running.visits
        if entry is None:
            return BY_TEST if is_direct and frame else BY_OTHERS
        if running and running[-1][0] is entry:
            return running[-1][1]
        return self._enter(entry, callee if frame else None)

    def running(self) -> list[tuple[FrameType, Visit]]:
        """Ends those that have returned, which also lets their frames go."""
        running = self._running.visits
        frame: FrameType | None = sys._getframe(1)
        stack = set()
        while running and frame is not None:
            stack.add(frame)
            frame = frame.f_back
        while running and running[-1][0] not in stack:
            running.pop()[1].is_running = False
        return running

    def _enter(self, entry: FrameType, callee: FrameType | None) -> Visit:
        running = self.running()
        if running and running[-1][0] is entry:
            return running[-1][1]
        visit = Visit(takes_any_keyword=bool(entry.f_code.co_flags & inspect.CO_VARKEYWORDS))
        running.append((entry, visit))
        if self._mover.state.retagging:
            return visit
        with torch._C.DisableTorchFunction():
            given, target = arguments_of(entry), self._mover.target
            moved = self._promote_arguments(callee) if callee else []
            visit.given = setting_in(given, target)
            visit.given = "elsewhere" if entry.f_code.co_name in _MOVES else visit.given
            visit.receiver = type(given["self"]) if "self" in given else None
            stored = {stored_setting(value, target) for value in given.values()}
            # The call may have read an object's own `device` before the object was moved.
            stored |= {"unset" for value in moved if _keeps_a_device(value)}
            stored |= {"unset"} if self.left_device_unset else set()
            is_building = entry.f_code.co_name == "__init__" and visit.given == "unset"
            self.left_device_unset |= is_building and not is_a(given.get("self"), nn.Module)
            visit.stored = next((it for it in _STRONGEST_FIRST if it in stored), None)
        return visit

    def _promote_arguments(self, callee: FrameType) -> list[Any]:
        moved = []
        for name, value in arguments_of(callee).items():
            is_passed = not is_rebound(callee, name) and not _is_a_default(value, callee.f_code)
            moved += self._mover.promote_all([value], _never if is_passed else _is_the_librarys)
        return moved


_STRONGEST_FIRST: tuple[Setting, ...] = ("elsewhere", "unset")


def made_at_import(origin: Origin | None) -> bool:
    call = origin.first().call if origin else None
    while call is not None and call.code.co_name != "<module>":
        call = call.caller
    return call is not None


def _first_origin(value: Any) -> Origin | None:
    tensor: Any = next(weights(value), None) if is_a(value, nn.Module) else value
    return storage_of(tensor)._origin if is_a(tensor, Tensor) else None


def _is_a_default(value: Any, code: CodeType) -> bool:
    return made_at_import(_first_origin(value)) and any(value is it for it in defaults_of(code))


def _is_the_librarys(value: Any) -> bool:
    origin = _first_origin(value)
    return origin is not None if is_a(value, Tensor) else made_at_import(origin)


def _never(value: Any) -> bool:
    return False


def _keeps_a_device(value: Any) -> bool:
    return not {"device", "_device"}.isdisjoint(getattr(value, "__dict__", ()))
