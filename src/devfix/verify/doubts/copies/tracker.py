"""The copies that a rewrite makes, and the uses that can tell one from its original."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from devfix.analysis.index.syntax import callee_name, keyword, receiver
from devfix.data.code import Code
from devfix.libraries import pytorch, sharing
from devfix.verify.doubts.copies.memory import NOTHING, Cell, Memory, Value, union
from devfix.verify.snippets.namespace import Vocabulary
from devfix.verify.source.statements import header_nodes
from devfix.verify.source.versions import FileVersion
from devfix.verify.source.visits import Visit, nesting_at


class Doubt(Exception):
    """Some code can tell a copy from its original. The message says which."""


class Move(NamedTuple):
    visit: Visit
    # A run that makes this move may never come to the bug.
    is_avoidable: bool


def added_moves(visit: Visit) -> Iterator[ast.Call]:
    """The calls in a rewritten statement by which a value is now on another device."""
    span = visit.code.span
    for call in (it for it in header_nodes(visit.statement) if isinstance(it, ast.Call)):
        name, owner = callee_name(call), receiver(call)
        start = span(owner).end if owner else span(call).start
        is_added = visit.is_edited_between(start, span(call).end)
        if name in pytorch.MOVE_METHODS or name == "register_buffer":
            is_kept = name != "register_buffer" and _was_dropped(visit)
            if owner and (visit.is_whole_change or is_added or is_kept):
                yield call
        elif is_added and keyword(call, "device"):
            yield call


def _was_dropped(visit: Visit) -> bool:
    was_bare = bool(visit.old_nesting) and isinstance(visit.old_nesting[-1], ast.Expr)
    return was_bare and isinstance(visit.statement, ast.Assign)


class CopyTracker:
    """The interpreter tells it of each move and use. It raises `Doubt`."""

    def __init__(
        self, moves: dict[ast.Call, Move], route: Sequence[Visit], vocabulary: Vocabulary
    ) -> None:
        self.memory = Memory()
        self.moves = moves
        self.vocabulary = vocabulary
        self.functions: set[ast.AST] = {node for it in route for node in it.definitions}
        self.trail = {node for it in route for node in header_nodes(it.statement)}
        self._versions = {it.code: it.version for it in route}
        self._made_by: dict[Cell, Move] = {}
        # Copies of tensors that the program had put attributes on.
        self._missing_attributes = NOTHING

    def move(self, call: ast.Call, subject: Value, given: list[Value]) -> Value:
        move, memory, name = self.moves[call], self.memory, callee_name(call)
        owner = receiver(call)
        kind = move.visit.known(move.visit.code.segment(owner)).kind if owner else None
        if name == "register_buffer":
            buffer = self._copy(Cell(), union(given[1:2]), move)
            for cell in subject:
                memory.put(cell, getattr(call.args[0], "value", None), buffer)
            return buffer
        if name not in pytorch.MOVE_METHODS:
            return self._copy(Cell(), subject if name in sharing.VIEWS else NOTHING, move)
        if kind == "module" or all(it.definition or it.kind == "layer" for it in subject):
            # A module stays itself, and parts from the tensors that it was built around.
            for module in (it for it in subject if it not in memory.copies):
                self._copy(module, originals := _tensors(module.given), move)
                module.given -= originals
            return subject
        copy = self._copy(Cell(), _tensors(subject), move)
        if kind == "tensor" and any(it.has_own_attributes for it in subject):
            self._missing_attributes |= copy
        return copy

    def has_left_a_copy(self, method: ast.AST) -> bool:
        """Whether a method of the bug's trail has left a copy that later calls could tell."""
        copies = self.memory.copies.items()
        matters = any(originals or self._made_by[it].is_avoidable for it, originals in copies)
        return matters and method in self.functions

    def read_own_attribute(self, value: Value, code: Code, node: ast.expr) -> None:
        """A reading of an attribute that is not one of torch's."""
        if value & self._missing_attributes:
            where = self._where(code, node)
            raise Doubt(f"the rewrite makes a copy, which lacks the attribute read at {where}")

    def computed(self, operands: Value, node: ast.expr) -> Value:
        """A new tensor, which is on the device of its operands."""
        cell = Cell()
        if node not in self.trail and (move := self._avoidable_move(_tensors(operands))):
            self._made_by[cell] = move
        return frozenset({cell})

    def _avoidable_move(self, value: Value) -> Move | None:
        moves = (self._made_by.get(cell) for it in value for cell in it.with_parents())
        return next((it for it in moves if it and it.is_avoidable), None)

    def _copy(self, cell: Cell, originals: Value, move: Move) -> Value:
        self.memory.copies[cell], self._made_by[cell] = originals, move
        return frozenset({cell})

    def write(self, value: Value, code: Code, node: ast.expr) -> None:
        if self.memory.copies:
            self.memory.write(value, self._where(code, node))

    def read(self, value: Value, code: Code, node: ast.expr) -> None:
        if written := self.memory.missed_write(value):
            raise Doubt(
                f"the rewrite makes a copy, so what is read at {self._where(code, node)} "
                f"may miss what is written at {written}"
            )

    def compare_identity(self, value: Value, code: Code, node: ast.expr) -> None:
        if any(self.memory.copies.get(it) and it.kind == "any" for it in value):
            where = self._where(code, node)
            raise Doubt(f"the rewrite makes a copy, and {where} goes by the tensor's identity")

    def draw(self, value: Value, code: Code, node: ast.expr) -> None:
        if self._avoidable_move(value):
            raise Doubt(
                f"a run that never comes to the bug would draw other random numbers at "
                f"{self._where(code, node)}"
            )

    def return_to_caller(self, returned: Value) -> None:
        """The end of all that is read: whoever has called it may look at what it has left."""
        memory = self.memory
        outside = frozenset(it for it in memory.stale if it.is_from_caller)
        if written := memory.missed_write(outside | returned):
            raise Doubt(
                f"the rewrite makes a copy, so a caller may miss what is written at {written}"
            )

    def _where(self, code: Code, node: ast.expr) -> str:
        version = self._versions.get(code) or FileVersion(code)
        return Visit(version, nesting_at(code, code.span(node))).where


def _tensors(value: Value) -> Value:
    return frozenset(it for it in value if it.kind == "any" and not it.definition)
