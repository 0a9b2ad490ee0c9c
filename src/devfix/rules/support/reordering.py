"""Whether a module's move can run earlier in its function and still mean the same."""

from __future__ import annotations

import ast

from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import receiver
from devfix.data.sites import Site
from devfix.planner.syntax import is_only_for_its_effect, statements_around


def _mentions(node: ast.AST) -> set[str]:
    return {ast.unparse(n) for n in ast.walk(node) if isinstance(n, (ast.Name, ast.Attribute))}


def _movable_statement(move: Site) -> ast.stmt | None:
    """The move's own statement, or the `if` that holds nothing else."""
    is_named = isinstance(receiver(move.node), (ast.Name, ast.Attribute))
    if not is_named or not is_only_for_its_effect(move):
        return None
    holder = statements_around(move)[-2:][0]
    only_child = (
        isinstance(holder, ast.If) and holder.body == [move.statement] and not holder.orelse
    )
    return holder if only_child else move.statement


def can_go_before(move: Site, other: Site) -> tuple[ast.stmt, ast.stmt] | None:
    """The statement to move, and the one of its own block that leads to `other`."""
    statement = _movable_statement(move)
    if statement is None:
        return None
    parents = [move.function or move.code.tree, *statements_around(move)]
    blocks = (getattr(parent, name, ()) for parent in parents for name in ("body", "orelse"))
    block = next((list(b) for b in blocks if isinstance(b, list) and statement in b), [])
    anchor = next((holder for holder in statements_around(other) if holder in block), None)
    if anchor is None or anchor.lineno >= statement.lineno:
        return None
    needed, model = _mentions(statement), ast.unparse(receiver(move.node) or move.node)
    for skipped in block[block.index(anchor) : block.index(statement)]:
        for node in ast.walk(skipped):
            stored = (
                isinstance(getattr(node, "ctx", None), ast.Store) and ast.unparse(node) in needed
            )
            defined = getattr(node, "asname", None) or getattr(node, "name", None)
            called = isinstance(node, ast.Call) and ast.unparse(node.func) == model
            if stored or called or defined in needed:
                return None
    # A call in between may be what sets `self.device`, or a global.
    before, after = other.view.scope(), move.view.scope()
    for name in needed & after.keys():
        if after[name].kind in ("device", "module") and (
            "." in name or after[name].is_global or name in index_of(move.code).rebound_globals
        ):
            same = name in before and before[name].identity == after[name].identity
            if not same or (
                after[name].kind == "device" and before[name].place not in (None, after[name].place)
            ):
                return None
    return statement, anchor
