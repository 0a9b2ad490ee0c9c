"""Loops. A body is read once, as its first turn, and is taken to run at least that once."""

from __future__ import annotations

import ast

from devfix.flow.assignment import assign
from devfix.flow.conditions import test
from devfix.flow.iteration import each, iterate
from devfix.flow.joins import merge
from devfix.flow.run import STATEMENTS, Exit, Run
from devfix.flow.values import NUMBER, UNKNOWN, Const, Guard, Tensor, Value

Loop = ast.For | ast.AsyncFor | ast.While


def _widen(run: Run, node: Loop) -> None:
    """Forget what holds on the first turn only."""
    cells = run.frame.cells
    for name in sorted(run.frame.source.assigned_in(node)):
        value = cells.get(name)
        if isinstance(value, Const) and value.site is None:
            number = type(value.value) in (int, float)
            run.store(cells, name, NUMBER if number else UNKNOWN)
        elif isinstance(value, Tensor) and value.at and not value.at.guards:
            first_turn = value.at.given((Guard(None, len(run.path)),))
            run.store(cells, name, Tensor(first_turn, value.rank, value.dtype, value.trainable))


def _turn(run: Run, node: Loop) -> Exit | None:
    frame = run.frame
    outer, frame.left_loop = frame.left_loop, []
    depth = len(run.path)
    run.loops += 1
    left = run.execute(node.body)
    run.loops -= 1
    del run.path[depth:]
    early, frame.left_loop = frame.left_loop, outer
    for changes in early:
        merge(run, {}, changes, None)
    return None if left is Exit.LOOP or early else left


@STATEMENTS.on(ast.For, ast.AsyncFor)
def _for(run: Run, node: ast.For | ast.AsyncFor) -> Exit | None:
    turns = each(run, iterate(run, run.eval(node.iter), node.iter))
    if not turns.exact:
        _widen(run, node)
    held: tuple[Value, ...] = turns.members or (() if turns.exact else (UNKNOWN,))
    run.unrolled += len(held) > 1
    left, sent_home = None, run.sent_home
    for item in held:
        run.frame.statement = node
        assign(run, node.target, item, None, unpacked=True)
        if left := _turn(run, node):
            break
    if run.sent_home > sent_home and not left and not turns.exact and not run.loops:
        # A model that one turn takes to the CPU is still there when the next begins.
        run.frame.statement = node
        assign(run, node.target, held[0], None, unpacked=True)
        _turn(run, node)
    run.unrolled -= len(held) > 1
    return left if left and turns.exact else run.execute(node.orelse)


@STATEMENTS.on(ast.While)
def _while(run: Run, node: ast.While) -> Exit | None:
    _widen(run, node)
    known = test(run, node.test)
    left = _turn(run, node) if known is not False else None
    return left if left and known else run.execute(node.orelse)
