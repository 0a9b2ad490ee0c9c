"""Stacks that hold only the library's frames, so that all tests share one tree of calls."""

from __future__ import annotations

from types import FrameType

from ..trace.describing import describe_scope
from ..trace.records import Origin
from ..trace.stacks import Call, Stacks, frames
from .roles import LIBRARY, TEST, Roles
from .visits import BY_OTHERS, BY_TEST, Visit, Visits


class LibraryStacks(Stacks):
    patience = 2

    def __init__(self, root: str, roles: Roles, visits: Visits) -> None:
        super().__init__(root, describe_scope)
        self._roles, self._visits = roles, visits

    def is_users(self, filename: str) -> bool:
        return self._roles[filename] == LIBRARY

    def own_frames(self, frame: FrameType | None) -> list[tuple[FrameType, int]]:
        roles, mine = self._roles, []
        while frame is not None and (role := roles[frame.f_code.co_filename]) != TEST:
            if role == LIBRARY:
                mine.append((frame, frame.f_lasti))
            frame = frame.f_back
        return mine

    def here(
        self, fresh: bool = False, frame: FrameType | None = None, bare: bool = False
    ) -> Call | None:
        visit = self._visits.look()
        call = None if visit in (BY_TEST, BY_OTHERS) else super().here(fresh, frame, bare)
        if call is not None:
            call.notes[Visit] = visit
        return call

    def refresh(self, origin: Origin) -> None:
        """What is known of where a stray was made may be from another test, with other values."""
        live = {frame.f_code: frame for frame in reversed(list(frames()))}
        call: Call | None = origin.first().call
        while call is not None:
            if call.epoch != self.epoch and call.code in live:
                call.scope, call.epoch = describe_scope(live[call.code]), self.epoch
            call = call.caller


def visit_of(origin: Origin) -> Visit:
    """The latest visit in which the origin's line ran."""
    visit: Visit = origin.first().call.notes[Visit]
    return visit
