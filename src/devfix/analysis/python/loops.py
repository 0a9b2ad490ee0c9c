"""Loops. A body is read again until a turn starts as an earlier one did, and runs at least once."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator

from devfix.analysis.index.file import File, once_per_file
from devfix.analysis.python.assignment import assign
from devfix.analysis.python.conditions import guards_of, test
from devfix.analysis.python.interpreter import STATEMENTS, Exit, Interpreter
from devfix.analysis.python.iteration import turns_over
from devfix.analysis.python.joins import merge
from devfix.analysis.python.store import Changes
from devfix.analysis.python.values import (
    NONE,
    NUMBER,
    UNKNOWN,
    Const,
    Guard,
    Value,
    alternatives,
    is_number,
)

Loop = ast.For | ast.AsyncFor | ast.While
_MOST_TURNS = 6
# Loops within loops multiply their turns, so those that lie deeper get one.
_DEEPEST_REPEATED = 4


def _widen(run: Interpreter, node: Loop) -> None:
    """Counters and flags differ on every turn, so they would never settle."""
    cells = run.frame.cells
    for name in sorted(run.frame.file.assigned_in(node) & cells.keys()):
        value = cells[name]
        if isinstance(value, Const) and value.site is None and (value is not NONE or run.is_saving):
            run.store(cells, name, NUMBER if is_number(value) else UNKNOWN)
        elif (first := run.on_first_turn(value)) is not value:
            run.store(cells, name, first)


def _turn(run: Interpreter, node: Loop) -> Exit | None:
    frame = run.frame
    outer, frame.left_loop = frame.left_loop, []
    depth = len(run.path)
    run.loops += 1
    left = run.execute(node.body)
    run.loops -= 1
    del run.path[depth:]
    early, frame.left_loop = frame.left_loop, outer
    for changes in early:
        merge(run, {}, changes)
    return None if left is Exit.LOOP or early else left


def _outline(run: Interpreter, value: Value) -> frozenset[Hashable]:
    return frozenset(NONE if each is NONE else run.outline(each) for each in alternatives(value))


def _changes_carried(run: Interpreter, node: Loop, before: Changes) -> Iterator[Hashable]:
    """What a turn has left otherwise than it found it, for the next turn to read."""
    frame = run.frame
    for cells, key, old in before.values():
        new = cells.get(key)
        if old is None or new is None or (cells is frame.cells and not _is_carried(run, node, key)):
            continue
        now = _outline(run, new)
        if not now <= _outline(run, old) and (now != {None} or (old is NONE and not run.is_saving)):
            yield key, now


def _is_carried(run: Interpreter, node: Loop, name: Hashable) -> bool:
    """A loop's own variables start afresh on each turn."""
    return name not in _targets(run.frame.file, node)


@once_per_file
def _targets(file: File, node: Loop) -> frozenset[str]:
    loops = [each for each in ast.walk(node) if isinstance(each, (ast.For, ast.AsyncFor))]
    return frozenset(n.id for it in loops for n in ast.walk(it.target) if isinstance(n, ast.Name))


def _repeat(run: Interpreter, node: Loop, turn: Callable[[], Exit | None]) -> Exit | None:
    _widen(run, node)
    is_deep = run.loops >= _DEEPEST_REPEATED
    # A turn that only repeats another's changes, as to each fresh batch, leads nowhere new.
    earlier: set[frozenset[Hashable]] = {frozenset()}
    for _ in range(1 if is_deep else _MOST_TURNS):
        run.begin()
        left = turn()
        before = run.commit()
        if left or (carried := frozenset(_changes_carried(run, node, before))) in earlier:
            break
        earlier.add(carried)
        _widen(run, node)
    else:
        limit = f"loops go more than {_DEEPEST_REPEATED} deep" if is_deep else "it does not settle"
        header = node.test if isinstance(node, ast.While) else node.iter
        run.note_limit(header, f"a later turn of this loop was not followed ({limit})")
    return left


@STATEMENTS.on(ast.For, ast.AsyncFor)
def _for(run: Interpreter, node: ast.For | ast.AsyncFor) -> Exit | None:
    turns = turns_over(run, run.iterate(run.eval_whole(node.iter), node.iter))
    held = turns.members or (() if turns.exact else (UNKNOWN,))

    def each_item() -> Exit | None:
        for item in held:
            run.frame.statement = node
            assign(run, node.target, item, None, looped=True)
            if left := _turn(run, node):
                return left
        return None

    run.unrolled += len(held) > 1
    left = each_item() if turns.exact else _repeat(run, node, each_item)
    run.unrolled -= len(held) > 1
    return left if left and turns.exact else run.execute(node.orelse)


@STATEMENTS.on(ast.While)
def _while(run: Interpreter, node: ast.While) -> Exit | None:
    outcomes = []

    def tested_turn() -> Exit | None:
        run.frame.statement = node
        outcomes.append(known := test(run, node.test))
        if known is False:
            return None
        depth = len(run.path)
        if known is None:
            # The loop is no branch: what its test shows narrows values, and conditions nothing.
            run.path.append(Guard(None, 0, guards_of(run, node.test)[0].claims))
        left = _turn(run, node)
        del run.path[depth:]
        return left

    left = _repeat(run, node, tested_turn)
    return left if left and outcomes[0] else run.execute(node.orelse)
