"""What is remembered of tensors, modules and optimizers: where each was made, stored or moved."""

from __future__ import annotations

import itertools
import weakref
from dataclasses import dataclass, field
from typing import Any

from .stacks import Call, Json

_numbers = itertools.count(1)


@dataclass(eq=False)
class Origin:
    """How a tensor came to be where it is. The tensors of one call share one origin."""

    event: str
    call: Call
    detail: str = ""
    previous: Origin | None = None
    pinned: bool = False
    number: int = field(default_factory=lambda: next(_numbers))

    def first(self) -> Origin:
        return self.previous.first() if self.previous else self

    def steps(self) -> list[Json]:
        step = {"event": self.event, "detail": self.detail, "stack": self.call.stack()}
        return [*(self.previous.steps() if self.previous else ()), step]


def origin_at(
    call: Call | None, event: str, detail: str = "", previous: Origin | None = None
) -> Origin | None:
    if call is None:
        return None
    key = event, detail, previous
    if key not in call.notes:
        call.notes[key] = Origin(event, call, detail, previous)
    origin: Origin = call.notes[key]
    return origin


@dataclass
class Record:
    """Of a module or an optimizer."""

    built: Call | None = None
    moved: bool = False
    restored: Call | None = None
    # A module's last cast to float16.
    halved: Call | None = None
    # Where each attribute was last set.
    stored: dict[str, Call | None] = field(default_factory=dict)


# By identity, and outside the objects: they may define equality, and they get pickled.
_records: dict[int, Record] = {}


def record_of(value: Any, shared: Record | None = None) -> Record:
    key = id(value)
    if key not in _records:
        _records[key] = shared or Record()
        weakref.finalize(value, _records.pop, key, None).atexit = False
    return _records[key]
