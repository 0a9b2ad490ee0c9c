"""What comes before a statement in its function: blocks, assignments and tests."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from devfix.analysis.index.syntax import blocks, flatten
from devfix.verify.source.binding import assigned_names, names_in
from devfix.verify.source.statements import (
    DEFINITIONS,
    Nesting,
    header_nodes,
    inner_blocks,
)
from devfix.verify.source.visits import Visit


def enclosing_blocks(visit: Visit) -> Iterator[tuple[Nesting, list[ast.stmt], int]]:
    """The blocks around a statement in its function, innermost first, and its position in each."""
    for depth in reversed(range(len(visit.nesting))):
        outer, statement = tuple(visit.nesting[:depth]), visit.nesting[depth]
        choices = inner_blocks(outer[-1]) if outer else [visit.code.tree.body]
        block = next(it for it in choices if statement in it)
        yield outer, block, block.index(statement)
        if outer and isinstance(outer[-1], DEFINITIONS):
            return


class Reaching(NamedTuple):
    # The assignments whose values a name may have at a statement, latest first.
    assignments: list[Nesting]
    # It may still have the value with which the function was entered.
    from_outside: bool


def reaching(visit: Visit, path: str) -> Reaching:
    """It takes every loop to run, and leaves out what a later turn of one assigns."""
    found: list[Nesting] = []

    def settles(body: list[ast.stmt], outer: Nesting) -> bool:
        if ends_in_jump(body):
            return True
        for statement in reversed(body):
            nesting = (*outer, statement)
            inner = [settles(block, nesting) for block in blocks(statement)]
            if inner == [True, True] if isinstance(statement, ast.If) else inner[:1] == [True]:
                return True
            if path in assigned_names(statement, items=False):
                found.append(nesting)
                return True
        return False

    for outer, block, at in enclosing_blocks(visit):
        if settles(block[:at], outer):
            return Reaching(found, False)
        if outer and path in assigned_names(outer[-1], items=False):
            return Reaching([*found, outer], False)
    return Reaching(found, True)


def ends_in_jump(body: list[ast.stmt]) -> bool:
    """Whether a block ends by going elsewhere than to the statement that follows it."""
    return bool(body) and isinstance(body[-1], ast.Return | ast.Raise | ast.Continue)


def tests_before(visit: Visit) -> Iterator[ast.expr]:
    """The tests that decide whether a statement is reached, or with which values."""
    yield from (it.test for it in header_nodes(visit.statement) if isinstance(it, ast.IfExp))
    for outer, block, at in enclosing_blocks(visit):
        if outer and isinstance(outer[-1], ast.If | ast.While):
            yield outer[-1].test
        for statement in block[:at]:
            if isinstance(statement, ast.Assert):
                yield statement.test
            elif isinstance(statement, ast.If):
                assigned = {name for it in flatten([statement]) for name in assigned_names(it)}
                if ends_in_jump(statement.body) or assigned & names_in(statement.test):
                    yield statement.test
