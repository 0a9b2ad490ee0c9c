"""Whether a value may be of another kind than the one that was seen, for some caller."""

from __future__ import annotations

import ast

from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import callee_name, last_name, parameters
from devfix.data.sites import Site
from devfix.libraries import pytorch
from devfix.planner.syntax import arguments_of, statements_around

_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.AugAssign)


def is_given(site: Site, node: ast.expr | None) -> bool:
    """Whether it is a parameter that has no annotation, and still holds the caller's value."""
    if site.function is None or not isinstance(node, ast.Name):
        return False
    if not any(it.arg == node.id and not it.annotation for it, _ in parameters(site.function)):
        return False
    earlier = (it for it in ast.walk(site.function) if isinstance(it, ast.Assign))
    return not any(
        it in getattr(site.function, "body", ())
        and it.lineno < site.statement.lineno
        and node.id in map(last_name, it.targets)
        for it in earlier
    )


def is_part_of_given(site: Site, node: ast.expr) -> bool:
    """Whether it is a named item or a field of a parameter, in a function with several callers."""
    whole = node
    while isinstance(whole, (ast.Subscript, ast.Attribute)) and last_name(whole):
        whole = whole.value
    if whole is node or last_name(whole) == "self" or not is_given(site, whole):
        return False
    name = getattr(site.function, "name", None)
    calls = [it for it in index_of(site.code).whole.calls if callee_name(it) == name]
    return len(calls) != 1 or is_a_callback(site)


def could_be_a_number(site: Site, node: ast.expr | None) -> bool:
    """Whether it is a parameter that its function uses only as it could use a number."""
    if site.function is None or not is_given(site, node):
        return False
    if getattr(site.function, "name", "") in pytorch.FORWARD_METHODS:
        inputs = [it.arg for it, _ in parameters(site.function)]
        if last_name(node) in inputs[:2]:
            return False
    return all(
        isinstance(holder, _ARITHMETIC)
        for holder in ast.walk(site.function)
        for inner in ast.iter_child_nodes(holder)
        if isinstance(inner, ast.Name) and inner.id == last_name(node)
    )


def is_a_callback(site: Site) -> bool:
    """Whether the site's function is handed on as a value, to be called with who knows what."""
    name = getattr(site.function, "name", None)
    return any(
        isinstance(given, ast.Name) and given.id == name
        for call in index_of(site.code).whole.calls
        for given in arguments_of(call)
    )


def starts_as_a_number(site: Site, name: str) -> bool:
    """Whether a variable is a number in a loop's first turn, and is assigned further down it."""
    loops = [it for it in statements_around(site) if isinstance(it, (ast.For, ast.While))]
    if not loops:
        return False
    assignments = index_of(site.code).contents(site.function or site.code.tree).assignments
    own = [it for it in assignments if name in map(last_name, getattr(it, "targets", ()))]
    earlier = [it for it in own if it.lineno < site.statement.lineno]
    last = max(earlier, key=lambda it: it.lineno, default=None)
    if last is None or last.lineno > loops[-1].lineno:
        return False
    return isinstance(last.value, ast.Constant) and isinstance(last.value.value, (int, float))


def is_set_to_a_number(site: Site, node: ast.expr) -> bool:
    """Whether it starts as a number, or is an attribute that is set to one from outside."""
    if isinstance(node, ast.Name):
        return starts_as_a_number(site, node.id)
    if not isinstance(node, ast.Attribute):
        return False
    file = index_of(site.code)
    values = [store.value for store in file.stores(node.attr) if store.owner != "self"]
    values += [
        call.args[2]
        for call in file.whole.calls
        if callee_name(call) == "setattr" and len(call.args) == 3
        if getattr(call.args[1], "value", None) == node.attr
    ]
    return any(not isinstance(value, ast.Call) for value in values)
