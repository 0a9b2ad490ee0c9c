"""The operands of the operations that half precision makes fail."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import callee_name, keyword, receiver
from devfix.data.sites import Site
from devfix.libraries import sharing


def target_and_value(
    site: Site, positions: Mapping[str, tuple[int, str]]
) -> tuple[ast.expr, ast.expr] | None:
    """Of `x[i] = value`, or of a function or a method that `positions` lists."""
    node, statement = site.node, site.statement
    if isinstance(node, ast.Subscript) and isinstance(statement, ast.Assign):
        return node.value, statement.value
    if not isinstance(node, ast.Call) or callee_name(node) not in positions:
        return None
    owner = None if index_of(site.code).qualified(node.func) else receiver(node)
    given = [*filter(None, [owner]), *node.args]
    position, name = positions[callee_name(node)]
    value = keyword(node, name) or next(iter(given[position:]), None)
    return (given[0], value) if given and value else None


def without_copies(node: ast.expr) -> ast.expr:
    """`x`, for `x.detach().cpu()`."""
    while (inner := receiver(node)) and callee_name(node) in sharing.SAME_VALUES:
        node = inner
    return node
