"""What a name is bound to on every path, and not only on the one that the analysis took."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import lru_cache

from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import blocks, last_name, parameters
from devfix.data.known import UNKNOWN
from devfix.data.sites import Site
from devfix.planner.control_flow import JUMPS
from devfix.planner.syntax import is_pure, statements_around


def is_always_bound(site: Site, dotted: str) -> bool:
    parts = dotted.split(".")
    read = (it for it in ast.walk(site.statement) if isinstance(it, (ast.Name, ast.Attribute)))
    if not any(blocks(site.statement)) and dotted in map(ast.unparse, read):
        return True
    stores = index_of(site.code).stores(parts[1]) if parts[0] == "self" and parts[1:] else []
    units = {it.unit for it in stores if it.owner == "self"}
    if units and site.function not in units:
        return any(_binds([it], f"self.{parts[1]}") for unit in units for it in _body(unit))
    return _is_bound_before(site, parts[0])


def _body(unit: ast.AST) -> list[ast.stmt]:
    body = getattr(unit, "body", [])
    return body if isinstance(body, list) else []


def _is_bound_before(site: Site, name: str) -> bool:
    scope, around = site.function or site.code.tree, statements_around(site)
    if site.function and any(it.arg == name for it, _ in parameters(site.function)):
        return True
    if any(_stores(getattr(holder, "target", None), name) for holder in around):
        return True
    candidates = [_body(scope), *(block for holder in around for block in blocks(holder))]
    earlier = [
        statement
        for block in candidates
        for holder in around
        if holder in block
        for statement in block[: block.index(holder)]
    ]
    # What no earlier statement binds is a global, or belongs to the site's own statement.
    return _binds(earlier, name) or not any(_stores(it, name) for it in earlier)


def _stores(node: ast.AST | None, name: str) -> bool:
    return node is not None and name in stored_in(node)


@lru_cache(maxsize=8192)
def stored_in(node: ast.AST) -> frozenset[str]:
    """The text of each variable, attribute and item that a piece of code assigns."""
    stored = (it for it in ast.walk(node) if isinstance(getattr(it, "ctx", None), ast.Store))
    return frozenset(map(ast.unparse, stored))


def _binds(block: Sequence[ast.stmt], name: str) -> bool:
    """Whether each way through the block leaves it, or gives the name something other than None."""
    for statement in block:
        match statement:
            case ast.If(_, body, orelse):
                is_bound = _stores(statement, name) and _binds(body, name) and _binds(orelse, name)
            case ast.Assign(value=ast.Constant(None)) | ast.AnnAssign(value=ast.Constant(None)):
                is_bound = False
            case ast.With() | ast.Try():
                is_bound = _binds(statement.body, name) or any(
                    _stores(item, name) for item in getattr(statement, "items", ())
                )
            case _:
                is_bound = isinstance(statement, (*JUMPS, ast.Raise)) or _stores(statement, name)
        if is_bound:
            return True
    return False


def is_rebound_before(site: Site, name: str) -> bool:
    """Whether the site's function has assigned the variable on every path that leads here."""
    body = _body(site.function) if site.function else []
    earlier = (it for it in body if it.lineno < site.statement.lineno)
    return any(isinstance(it, ast.Assign) and name in map(last_name, it.targets) for it in earlier)


def is_assignable(site: Site, node: ast.expr) -> bool:
    """Whether a new statement at the site can assign to it."""
    values = site.view.values()
    if not is_pure(node) or values.get(node, UNKNOWN).parameter:
        return False  # a module refuses a plain tensor in place of a parameter
    if isinstance(node, ast.Subscript):
        container = values.get(node.value, UNKNOWN)
        return container.kind == "mapping" or container.name == "list"
    if isinstance(node, ast.Attribute):
        return ast.unparse(node) in site.view.scope()  # which a property is not
    if not isinstance(node, ast.Name):
        return False
    # Assigning to a name from an outer scope would make it local, and unbound.
    return site.function is None or any(
        (isinstance(inner, ast.Name) and inner.id == node.id and isinstance(inner.ctx, ast.Store))
        or (isinstance(inner, ast.arg) and inner.arg == node.id)
        or (isinstance(inner, (ast.Global, ast.Nonlocal)) and node.id in inner.names)
        for inner in ast.walk(site.function)
    )
