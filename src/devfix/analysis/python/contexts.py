"""The user's own context managers: a class with `__enter__`, or a function that yields once."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from devfix.analysis.index.file import File, once_per_file
from devfix.analysis.index.syntax import FunctionNode
from devfix.analysis.python.classes import find_member
from devfix.analysis.python.interpreter import Frame, Interpreter
from devfix.analysis.python.values import (
    NONE,
    UNKNOWN,
    Argument,
    Call,
    Const,
    Instance,
    Text,
    Unknown,
    Value,
)


class SplitBody(NamedTuple):
    """What runs before a `with` statement's body, the `yield` last, and what runs after it."""

    entering: list[ast.stmt]
    leaving: list[ast.stmt]


@dataclass(slots=True, eq=False)
class Paused(Value):
    frame: Frame
    rest: list[ast.stmt]


def _split(body: list[ast.stmt]) -> SplitBody | None:
    for position, statement in enumerate(body):
        before, after = body[:position], body[position + 1 :]
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Yield):
            return SplitBody([*before, statement], after)
        if isinstance(statement, ast.Try) and (inner := _split(statement.body)):
            rest = [*inner.leaving, *statement.orelse, *statement.finalbody, *after]
            return SplitBody([*before, *inner.entering], rest)
    return None


@once_per_file
def _split_at_yield(file: File, node: FunctionNode) -> SplitBody | None:
    if not isinstance(node, ast.FunctionDef) or not is_context_manager(file, node):
        return None
    is_single = sum(isinstance(it, (ast.Yield, ast.Return)) for it in ast.walk(node)) == 1
    return _split(node.body) if is_single else None


def is_context_manager(file: File, node: FunctionNode) -> bool:
    names = map(file.original_name, getattr(node, "decorator_list", ()))
    return any(name.endswith("contextmanager") for name in names)


def split_at_yield(file: File, node: FunctionNode) -> SplitBody | None:
    """None for any function but a context manager that plainly yields once."""
    return _split_at_yield(file, node) if getattr(node, "decorator_list", None) else None


@contextmanager
def entered(run: Interpreter, manager: Value, node: ast.expr) -> Iterator[Value]:
    if isinstance(manager, Paused):
        yield (manager.frame.yields or [UNKNOWN])[0]
        outer, run.frame = run.frame, manager.frame
        run.execute(manager.rest)
        run.frame = outer
    elif isinstance(manager, Instance) and (enter := find_member(run, manager, "__enter__")):
        yield run.call(enter, Call(node, [], {}))
        if leave := find_member(run, manager, "__exit__"):
            run.call(leave, Call(node, [Argument(NONE, None)] * 3, {}))
    else:
        yield manager if isinstance(manager, (Const, Text, Unknown)) else run.opaque()
