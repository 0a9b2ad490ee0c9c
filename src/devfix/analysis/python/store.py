"""The mutable part of the abstract machine: cells that can be rolled back and read as of a time.

Aliasing is followed only through objects that were seen being made. A change made by code that is
not read is missed unless the object was handed to that code, and is then forgotten.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from devfix.analysis.python.values import Value


class Cells(dict[Hashable, "Value"]):
    """A function's variables, an object's attributes or a container's items."""

    __slots__ = ("born", "history")

    def __init__(self, born: int) -> None:
        self.born = born
        self.history: list[tuple[int, Hashable, Value | None]] = []

    def as_of(self, clock: int) -> dict[Hashable, Value]:
        past = dict(self)
        for time, key, old in reversed(self.history):
            if time <= clock:
                break
            if old is None:
                past.pop(key, None)
            else:
                past[key] = old
        return past


# What a branch left in each cell that it changed.
Changes = dict[tuple[int, Hashable], tuple[Cells, Hashable, "Value | None"]]


class Store:
    def __init__(self) -> None:
        self.clock = 1
        self._log: list[tuple[Cells, Hashable, Value | None]] = []
        self._branches: list[tuple[int, int]] = []
        self._branch_start = 0

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def store(self, cells: Cells, key: Hashable, value: Value | None) -> None:
        """Set a cell, or empty it with None."""
        old = cells.get(key)
        self.clock += 1
        cells.history.append((self.clock, key, old))
        # Cells made inside the branch do not exist on the other path, so there is nothing to undo.
        if cells.born < self._branch_start:
            self._log.append((cells, key, old))
        if value is None:
            cells.pop(key, None)
        else:
            cells[key] = value

    def begin(self) -> None:
        self._branches.append((len(self._log), self._branch_start))
        self._branch_start = self.tick()

    def rollback(self) -> Changes:
        """Undo the branch that was begun last, and return what it had changed."""
        mark, self._branch_start = self._branches.pop()
        changes: Changes = {}
        log = self._log
        clock = self.tick()
        while len(log) > mark:
            cells, key, old = log.pop()
            current = cells.get(key)
            changes.setdefault((id(cells), key), (cells, key, current))
            cells.history.append((clock, key, current))
            if old is None:
                cells.pop(key, None)
            else:
                cells[key] = old
        return changes

    def commit(self) -> Changes:
        """End the branch that was begun last and keep it. Returns what its cells held before."""
        mark, self._branch_start = self._branches.pop()
        made = self._log[mark:]
        self._log[mark:] = [change for change in made if change[0].born < self._branch_start]
        return {(id(cells), key): (cells, key, old) for cells, key, old in reversed(made)}

    def replay(self, changes: Changes) -> None:
        for cells, key, value in changes.values():
            self.store(cells, key, value)
