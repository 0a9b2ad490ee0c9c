"""Where the value of a variable is written down, as far as the text alone can tell."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from devfix.analysis.index.options import option_name
from devfix.analysis.index.syntax import FunctionNode, keyword, parameters, passed
from devfix.data.sites import Site
from devfix.planner.syntax import at_node, enclosing_class

_FARTHEST = 6


def sources_of(site: Site) -> Iterator[Site]:
    """The expression, then what it was given by its one assignment or its caller, and so on."""
    found: Site | None = site
    for _ in range(_FARTHEST):
        if found is None:
            return
        yield found
        found = _source(found)


def written_as(site: Site) -> ast.expr | None:
    """What it is for every caller and on every path. None if one of them has a say in that."""
    *earlier, last = sources_of(site)
    is_own = all(it.activation == site.activation for it in (*earlier, last))
    is_variable = isinstance(last.node, (ast.Name, ast.Attribute))
    return last.node if is_own and not is_variable else None


def setting_of(site: Site) -> Site | None:
    """For `config.device`: the one value that the file gives a field or an option of that name."""
    if not isinstance(site.node, ast.Attribute):
        return None
    name = site.node.attr
    values = [it for node in ast.walk(site.code.tree) for it in _settings(node, name)]
    return at_node(site, values[0]) if len(values) == 1 and values[0] else None


def _settings(node: ast.AST, name: str) -> Iterator[ast.expr | None]:
    match node:
        case ast.ClassDef():
            yield from values_assigned(node, name)
        case ast.Assign([ast.Attribute(attr=stored)], value) if stored == name:
            yield value
        case ast.Call(ast.Attribute(attr="add_argument")) if option_name(node) == name:
            yield keyword(node, "default")
        case ast.Call(ast.Attribute(attr="set_defaults")) if default := keyword(node, name):
            yield default


def values_assigned(scope: ast.AST, text: str) -> list[ast.expr | None]:
    """Each value that the variable is given; None for one that has no expression of its own."""
    values: dict[ast.expr, ast.expr | None] = {}
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        node = pending.pop()
        if isinstance(node, (ast.Assign, ast.AnnAssign)):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            values |= {it: node.value for it in targets if ast.unparse(it) == text}
        elif isinstance(getattr(node, "ctx", None), ast.Store) and ast.unparse(node) == text:
            assert isinstance(node, ast.expr)
            values.setdefault(node, None)
        if not isinstance(node, FunctionNode) or text.startswith("self."):
            pending += ast.iter_child_nodes(node)
    return list(values.values())


def _source(site: Site) -> Site | None:
    if not isinstance(site.node, (ast.Name, ast.Attribute)):
        return None
    text = ast.unparse(site.node)
    owner = enclosing_class(site) if text.startswith("self.") else site.function
    values = values_assigned(owner, text) if owner else []
    names = [it.arg for it, _ in parameters(site.function)] if site.function else []
    if text in names:
        return None if values else _given(site, [it for it in names if it != "self"], text)
    values = values or values_assigned(site.code.tree, text)
    return at_node(site, values[0]) if len(values) == 1 and values[0] else None


def _given(site: Site, names: list[str], name: str) -> Site | None:
    call = site.caller.node if site.caller else None
    if site.caller is None or not isinstance(call, ast.Call) or name not in names:
        return None
    called = ast.unparse(call.func).rpartition(".")[2]
    function, cls = getattr(site.function, "name", ""), enclosing_class(site)
    if called != (cls.name if cls and function == "__init__" else function):
        return None  # a library stands between the two
    given = passed(call, names.index(name), name)
    is_plain = given is not None and ast.Starred not in map(type, call.args)
    return replace(site.caller, node=given) if given and is_plain else None
