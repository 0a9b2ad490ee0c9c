"""Whether the program means to catch an error that is about to be raised.

It has to be known beforehand: an error that nobody wants is forgiven, so that the run goes on.
"""

from __future__ import annotations

import ast
import builtins
import linecache
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from types import FrameType
from typing import Any

import torch

from .stacks import frames

# Context managers that swallow the exceptions named by their arguments.
_SWALLOWING = frozenset({"suppress", "raises", "assertRaises", "assertRaisesRegex"})
_LEAVING = frozenset({"exit", "_exit", "quit", "abort"})
# Modules that run code in threads, and raise its errors again in their caller.
_RELAYING = frozenset({"torch.nn.parallel.parallel_apply"})
TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep


def is_expected(error: Exception, is_users: Callable[[str], bool]) -> bool:
    """Libraries count only beneath the user's code: above it they pass errors on."""
    beneath = True
    for frame in _frames_on_the_way():
        filename = frame.f_code.co_filename
        if is_users(filename):
            beneath = False
        elif (
            not beneath
            or filename.startswith(TORCH_FOLDER)
            or frame.f_globals.get("__name__") == "threading"
        ):
            continue
        if any(_catches(block, error, frame) for block in _blocks(filename, frame.f_lineno)):
            return True
    return False


def note_thread(thread: threading.Thread, starter: FrameType) -> None:
    """Remember who waits for a thread, if that caller raises the thread's error as its own."""
    waiting = next((f for f in frames(starter) if f.f_code.co_name != "<listcomp>"), starter)
    if waiting.f_globals.get("__name__") in _RELAYING:
        vars(thread)["_devfix_relay"] = waiting


def is_relayed() -> bool:
    return "_devfix_relay" in vars(threading.current_thread())


def _frames_on_the_way() -> Iterator[FrameType]:
    yield from frames()
    if is_relayed():
        yield from frames(vars(threading.current_thread())["_devfix_relay"])


@cache
def _tree(filename: str) -> ast.AST:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse("".join(linecache.getlines(filename)))
    except (SyntaxError, ValueError):
        return ast.Module([], [])


@cache
def _blocks(filename: str, line: int) -> list[ast.Try | ast.With]:
    """The `try` and `with` statements of one function whose bodies hold the line."""
    blocks: list[ast.Try | ast.With] = []
    pending = [_tree(filename)]
    while pending:
        node = pending.pop()
        if not getattr(node, "lineno", line) <= line <= getattr(node, "end_lineno", line):
            continue
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            blocks = []
        elif isinstance(node, (ast.Try, ast.With)):
            first, last = node.body[0].lineno, node.body[-1].end_lineno or line
            blocks += [node] * (first <= line <= last)
        pending.extend(ast.iter_child_nodes(node))
    return blocks


def _catches(block: ast.Try | ast.With, error: Exception, frame: FrameType) -> bool:
    if isinstance(block, ast.With):
        calls = [item.context_expr for item in block.items]
        return any(
            isinstance(call, ast.Call)
            and _last_name(call.func) in _SWALLOWING
            and any(_matches(argument, error, frame) for argument in call.args)
            for call in calls
        )
    for handler in block.handlers:
        if handler.type is None or _matches(handler.type, error, frame):
            return not _passes_on(handler.body, str(error).lower())
    return False


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _matches(node: ast.expr, error: Exception, frame: FrameType) -> bool:
    kinds = _flatten(_look_up(node, frame))
    return any(isinstance(kind, type) and isinstance(error, kind) for kind in kinds)


def _flatten(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for item in value:
            yield from _flatten(item)
    else:
        yield value


def _look_up(node: ast.expr, frame: FrameType) -> Any:
    if isinstance(node, ast.Tuple):
        return tuple(_look_up(item, frame) for item in node.elts)
    if isinstance(node, ast.Attribute):
        return getattr(_look_up(node.value, frame), node.attr, None)
    if isinstance(node, ast.Name):
        return {**vars(builtins), **frame.f_globals, **frame.f_locals}.get(node.id)
    return None


def _passes_on(body: list[ast.stmt], message: str) -> bool:
    """Whether a handler surely raises or exits, given an error with this message."""
    for statement in body:
        if isinstance(statement, ast.Raise):
            return True
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            if _last_name(statement.value.func) in _LEAVING:
                return True
        elif isinstance(statement, ast.If):
            taken = _holds(statement.test, message)
            branches = [
                b
                for b, when in ((statement.body, True), (statement.orelse, False))
                if taken in (when, None)
            ]
            if all(_passes_on(branch, message) for branch in branches):
                return True
            if any(
                isinstance(n, (ast.Return, ast.Continue, ast.Break))
                for b in branches
                for s in b
                for n in ast.walk(s)
            ):
                return False
    return False


def _holds(test: ast.expr, message: str) -> bool | None:
    """The value of a test such as `"out of memory" in str(error)`; None for any other."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        inner = _holds(test.operand, message)
        return None if inner is None else not inner
    if isinstance(test, ast.BoolOp):
        values = [_holds(value, message) for value in test.values]
        decisive = isinstance(test.op, ast.Or)
        return decisive if decisive in values else None if None in values else not decisive
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.In, ast.NotIn)):
        text = test.left.value if isinstance(test.left, ast.Constant) else None
        if isinstance(text, str):
            return (text.lower() in message) == isinstance(test.ops[0], ast.In)
    return None
