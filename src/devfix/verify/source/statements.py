"""Finds things in a whole file: its statements, its functions and its calls."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache

from devfix.analysis.index.syntax import blocks, callee_name
from devfix.data.code import Code
from devfix.verify.source.visits import Function, Visit

# A statement, last, and the compound statements around it.
Nesting = tuple[ast.stmt, ...]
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
def nestings(code: Code) -> list[Nesting]:
    """Every statement in source order, each after the statements around it."""

    def within(body: list[ast.stmt], outer: Nesting) -> Iterator[Nesting]:
        for statement in body:
            yield (*outer, statement)
            for block in inner_blocks(statement):
                yield from within(block, (*outer, statement))

    return list(within(code.tree.body, ()))


def functions_named(code: Code, name: str) -> list[Function]:
    found = (nesting[-1] for nesting in nestings(code))
    return [it for it in found if isinstance(it, Function) and it.name == name]


@lru_cache(maxsize=8)
def calls_by_name(code: Code) -> dict[str, list[tuple[Nesting, ast.Call]]]:
    """The calls, by the last name of what they call."""
    found: dict[str, list[tuple[Nesting, ast.Call]]] = {}
    for nesting in nestings(code):
        for node in header_nodes(nesting[-1]):
            if isinstance(node, ast.Call):
                found.setdefault(callee_name(node), []).append((nesting, node))
    return found


def function_of(visit: Visit) -> Function | None:
    inner = visit.definitions[-1] if visit.definitions else None
    return inner if isinstance(inner, Function) else None


def name_called_by(visit: Visit) -> str | None:
    """The name by which the statement's function is called: a constructor's is its class's."""
    if function_of(visit) is None:
        return None
    is_constructor = visit.frame[-1] == "__init__" and len(visit.definitions) > 1
    return visit.frame[-2] if is_constructor else visit.frame[-1]


def is_in_place_name(name: str) -> bool:
    """By torch's convention: `add_`, but not `__add__`."""
    return name.endswith("_") and not name.endswith("__")
