"""The part of a function that a proof about one of its statements can need.

A witness outlives the analysis and is pickled, so what it keeps must not grow with the function.
"""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from devfix.data.sites import Site

# Statements on each side of the site: any that are this near, and these many that share a name.
_NEAR = 16
_SHARING = 12
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class _Outline(NamedTuple):
    # The expressions of each statement in source order; of a compound one, those of its header.
    rows: list[list[ast.expr]]
    row_of: dict[ast.AST, int]
    rows_naming: dict[str, list[int]]


def expressions_near(site: Site) -> list[ast.expr] | None:
    """The expressions around a site. None stands for all, in a function that is short."""
    outline = _outline(site.function or site.code.tree)
    at = outline.row_of.get(site.statement)
    if at is None or len(outline.rows) <= 6 * _NEAR:
        return None
    kept = set(range(max(0, at - _NEAR), min(len(outline.rows), at + _NEAR + 1)))
    for name in _names(outline.rows[at]):
        rows = outline.rows_naming[name]
        middle = bisect_left(rows, at)
        kept.update(rows[max(0, middle - _SHARING) : middle + _SHARING + 1])
    return [node for row in sorted(kept) for node in outline.rows[row]]


@lru_cache(maxsize=8)
def _outline(body: ast.AST) -> _Outline:
    outline = _Outline([], {}, {})
    for statement in _statements(body):
        outline.row_of[statement] = len(outline.rows)
        row = list(_expressions(statement))
        for name in _names(row):
            outline.rows_naming.setdefault(name, []).append(len(outline.rows))
        outline.rows.append(row)
    return outline


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        if not isinstance(child, (ast.expr, *_SCOPES)):
            yield from _statements(child)


def _expressions(statement: ast.stmt) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, (ast.expr, ast.withitem)):
            yield from (node for node in ast.walk(child) if isinstance(node, ast.expr))


def _names(row: list[ast.expr]) -> set[str]:
    return {node.id for node in row if isinstance(node, ast.Name)}
