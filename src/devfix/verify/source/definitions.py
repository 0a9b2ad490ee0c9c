"""Finds things in a whole file: its functions, its calls, and the assignments that reach a name."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from devfix.analysis.index.syntax import blocks, callee_name, flatten
from devfix.data.code import Code
from devfix.verify.source.binding import names_in, written
from devfix.verify.source.route import Function, Visit

Nest = tuple[ast.stmt, ...]
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
LOOPS = (ast.For, ast.AsyncFor, ast.While)


def header(statement: ast.stmt) -> list[ast.expr]:
    """A statement's own expressions, without those of its blocks."""
    parts = [getattr(it, "context_expr", it) for it in ast.iter_child_nodes(statement)]
    return [it for it in parts if isinstance(it, ast.expr)]


def header_nodes(statement: ast.stmt) -> Iterator[ast.AST]:
    return (node for part in header(statement) for node in ast.walk(part))


def inner_blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    return [statement.body] if isinstance(statement, DEFINITIONS) else list(blocks(statement))


@lru_cache(maxsize=8)
def nests(code: Code) -> list[Nest]:
    """Every statement in source order, each after the statements around it."""

    def within(body: list[ast.stmt], outer: Nest) -> Iterator[Nest]:
        for statement in body:
            yield (*outer, statement)
            for block in inner_blocks(statement):
                yield from within(block, (*outer, statement))

    return list(within(code.tree.body, ()))


def functions_named(code: Code, name: str) -> list[Function]:
    found = (nest[-1] for nest in nests(code))
    return [it for it in found if isinstance(it, Function) and it.name == name]


@lru_cache(maxsize=8)
def calls_by_name(code: Code) -> dict[str, list[tuple[Nest, ast.Call]]]:
    """The calls, by the last name of what they call."""
    found: dict[str, list[tuple[Nest, ast.Call]]] = {}
    for nest in nests(code):
        for node in header_nodes(nest[-1]):
            if isinstance(node, ast.Call):
                found.setdefault(callee_name(node), []).append((nest, node))
    return found


def function_of(visit: Visit) -> Function | None:
    inner = visit.definitions[-1] if visit.definitions else None
    return inner if isinstance(inner, Function) else None


def known_as(visit: Visit) -> str | None:
    """The name by which the statement's function is called: a constructor's is its class's."""
    if function_of(visit) is None:
        return None
    is_constructor = visit.frame[-1] == "__init__" and len(visit.definitions) > 1
    return visit.frame[-2] if is_constructor else visit.frame[-1]


def enclosing_blocks(visit: Visit) -> Iterator[tuple[Nest, list[ast.stmt], int]]:
    """The blocks around a statement in its function, innermost first, and its position in each."""
    for depth in reversed(range(len(visit.nest))):
        outer, statement = tuple(visit.nest[:depth]), visit.nest[depth]
        choices = inner_blocks(outer[-1]) if outer else [visit.code.tree.body]
        block = next(it for it in choices if statement in it)
        yield outer, block, block.index(statement)
        if outer and isinstance(outer[-1], DEFINITIONS):
            return


class Reaching(NamedTuple):
    # The assignments whose values a name may have at a statement, latest first.
    assignments: list[Nest]
    # It may still have the value with which the function was entered.
    from_outside: bool


def reaching(visit: Visit, path: str) -> Reaching:
    """It takes every loop to run, and leaves out what a later turn of one assigns."""
    found: list[Nest] = []

    def settles(body: list[ast.stmt], outer: Nest) -> bool:
        if leaves(body):
            return True
        for statement in reversed(body):
            nest = (*outer, statement)
            inner = [settles(block, nest) for block in blocks(statement)]
            if inner == [True, True] if isinstance(statement, ast.If) else inner[:1] == [True]:
                return True
            if path in written(statement, items=False):
                found.append(nest)
                return True
        return False

    for outer, block, at in enclosing_blocks(visit):
        if settles(block[:at], outer):
            return Reaching(found, False)
        if outer and path in written(outer[-1], items=False):
            return Reaching([*found, outer], False)
    return Reaching(found, True)


def leaves(body: list[ast.stmt]) -> bool:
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
                assigned = {name for it in flatten([statement]) for name in written(it)}
                if leaves(statement.body) or assigned & names_in(statement.test):
                    yield statement.test


def argument_for(call: ast.Call, function: Function, name: str) -> ast.expr | None:
    """What a call gives for one of the function's parameters."""
    positional = [it.arg for it in (*function.args.posonlyargs, *function.args.args)]
    positional = positional[1:] if positional[:1] in (["self"], ["cls"]) else positional
    given = dict(zip(positional, call.args, strict=False))
    if any(isinstance(it, ast.Starred) for it in call.args):
        given = {}
    return given.get(name) or next((it.value for it in call.keywords if it.arg == name), None)
