"""The objects of a program that is read, and which of them have missed a write."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from devfix.data.code import Code

# The key of the items that were put in a container under no constant key.
ITEMS = ...


class Definition(NamedTuple):
    code: Code
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda


@dataclass(eq=False)
class Cell:
    """An object, or the variables of a call. A view of a tensor is the tensor's own cell."""

    # A "holder" is a library's object that may write into what it was given, as an optimizer does.
    kind: Literal["any", "list", "dict", "layer", "holder", "function", "scope"] = "any"
    # The object that it was found in, or the scope around it.
    parent: Cell | None = None
    # It was there before the code that is read, whose caller may hold it too.
    is_from_caller: bool = False
    # Its class or its code, if that is the project's; else the call that made it.
    definition: Definition | None = None
    call: ast.Call | None = None
    # What a library's object was built around.
    given: frozenset[Cell] = frozenset()
    # The program has put an attribute on it.
    has_own_attributes: bool = False
    keys: dict[Hashable, None] = field(default_factory=dict)

    @property
    def cls(self) -> Definition | None:
        is_instance = self.definition and isinstance(self.definition.node, ast.ClassDef)
        return self.definition if is_instance else None

    def with_parents(self) -> Iterator[Cell]:
        cell: Cell | None = self
        while cell is not None and cell.kind != "scope":
            yield cell
            cell = cell.parent

    def overlaps(self, other: Cell) -> bool:
        return self in other.with_parents() or other in self.with_parents()


# The objects that an expression may be.
Value = frozenset[Cell]
NOTHING: Value = frozenset()


def fresh() -> Value:
    return frozenset({Cell()})


def union(values: Iterable[Value]) -> Value:
    return NOTHING.union(*values)


class Memory:
    """The attributes, items and variables of all cells."""

    def __init__(self) -> None:
        self._fields: dict[tuple[Cell, Hashable], Value] = {}
        # For each open branch, what the fields that it has set held before it.
        self._branches: list[dict[tuple[Cell, Hashable], Value | None]] = []
        # Each copy that the rewrite makes, with the memory that it had until now.
        self.copies: dict[Cell, Value] = {}
        # What has missed a write to its other half, with the place of that write.
        self.stale: dict[Cell, str] = {}

    def has(self, cell: Cell, key: Hashable) -> bool:
        return (cell, key) in self._fields

    def get(self, cell: Cell, key: Hashable) -> Value:
        """A part that nothing has set is made when it is first asked for."""
        if not self.has(cell, key):
            part = Cell(parent=cell, is_from_caller=cell.is_from_caller)
            self._fields[cell, key] = NOTHING if key is ITEMS else frozenset({part})
            cell.keys[key] = None
        return self._fields[cell, key]

    def put(self, cell: Cell, key: Hashable, value: Value) -> None:
        if self._branches:
            self._branches[-1].setdefault((cell, key), self._fields.get((cell, key)))
        self._fields[cell, key], cell.keys[key] = value, None

    def add(self, cell: Cell, value: Value) -> None:
        self.put(cell, ITEMS, self.get(cell, ITEMS) | value)

    def container(self, parts: Iterable[tuple[Hashable, Value]], is_dict: bool = False) -> Value:
        cell = Cell("dict" if is_dict else "list")
        for key, value in parts:
            self.put(cell, key, value | self.get(cell, ITEMS) if key is ITEMS else value)
        return frozenset({cell})

    def parts(self, cell: Cell) -> Value:
        return union(self._fields.get((cell, key), NOTHING) for key in cell.keys)

    def item(self, value: Value, key: Hashable = ITEMS) -> Value:
        """What an index or a loop gives. A library's object, such as a loader, gives new items."""

        def of(cell: Cell) -> Value:
            if cell.kind in ("list", "dict"):
                is_there = key is not ITEMS and self.has(cell, key)
                return self.get(cell, key) if is_there else self.parts(cell) or fresh()
            if cell.cls:  # its `__getitem__` or `__iter__` may give a view of any part
                return self.parts(cell) or fresh()
            if cell.call:
                return fresh()
            return self.get(cell, ITEMS) | ({cell} if key is ITEMS else self.get(cell, key))

        return union(map(of, value))

    def contents(self, value: Value) -> Value:
        """The cells, with all that their containers and library objects hold."""
        found, pending = set(value), list(value)
        while pending:
            cell = pending.pop()
            inside = self.parts(cell) if cell.kind in ("list", "dict") else cell.given
            pending += inside - found
            found |= inside
        return frozenset(found)

    def take_each_branch(self, branches: Iterable[Callable[[], None]]) -> None:
        """Take each branch from the same state, and keep what any of them leaves."""
        ends = []
        stale: dict[Cell, str] = {}
        for branch in branches:
            before = dict(self.stale)
            self._branches.append({})
            branch()
            changed = self._branches.pop()
            ends.append({key: self._fields.pop(key) for key in changed})
            self._fields.update({key: it for key, it in changed.items() if it is not None})
            stale, self.stale = self.stale | stale, before
        self.stale = stale
        for key in {key for end in ends for key in end}:
            old = self._fields.get(key, NOTHING)
            self.put(*key, union(end.get(key, old) for end in ends))

    def is_copy(self, value: Value) -> bool:
        return any(parent in self.copies for cell in value for parent in cell.with_parents())

    def write(self, value: Value, where: str) -> None:
        # What the project's own `__setitem__` or `__iadd__` changes is a part of its object.
        value |= union(self.contents(self.parts(it)) for it in value if it.cls)
        written = [it for it in value if it.kind not in ("list", "dict")]
        for copy, originals in self.copies.items():
            if any(copy.overlaps(it) for it in written):
                self.stale = dict.fromkeys(originals, where) | self.stale
            elif any(it.overlaps(other) for it in written for other in originals):
                self.stale.setdefault(copy, where)

    def missed_write(self, value: Value) -> str | None:
        """The place of a write that the value would have seen, were it not for the copy."""
        cells = self.contents(value) if self.stale else NOTHING
        return next((at for it, at in self.stale.items() if any(map(it.overlaps, cells))), None)
