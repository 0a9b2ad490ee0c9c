"""Binding values to targets."""

from __future__ import annotations

import ast

from devfix.analysis.python.interpreter import ITEMS_WRITTEN, SET_ATTRIBUTES, Interpreter
from devfix.analysis.python.joins import join_all
from devfix.analysis.python.names import bind
from devfix.analysis.python.values import UNKNOWN, Unknown, Value


def assign(
    run: Interpreter, target: ast.expr, value: Value, source: ast.expr | None, looped: bool = False
) -> None:
    """`source` is the expression that gave the value; `looped` is for a loop's target."""
    if isinstance(target, ast.Name):
        value = run.named(run.opaque() if value is UNKNOWN else value, target, source, looped)
        run.bound(target, value)
        bind(run, target.id, value)
    elif isinstance(target, ast.Attribute):
        owner = run.eval_whole(target.value)
        SET_ATTRIBUTES[type(owner)](run, owner, target.attr, target.value, run.offer(value, source))
    elif isinstance(target, ast.Subscript):
        owner, key = run.eval_whole(target.value), run.eval(target.slice)
        ITEMS_WRITTEN[type(owner)](run, owner, key, target, run.offer(value, source))
    elif isinstance(target, (ast.Tuple, ast.List)):
        _unpack(run, target, run.offer(value).value, source, looped)


def _unpack(
    run: Interpreter,
    target: ast.Tuple | ast.List,
    value: Value,
    source: ast.expr | None,
    looped: bool,
) -> None:
    items = run.iterate(value, None)
    count = len(target.elts)
    starred = any(isinstance(element, ast.Starred) for element in target.elts)
    sources = source.elts if isinstance(source, (ast.Tuple, ast.List)) else []
    aligned = items.exact and len(items.members) == count and not starred
    for position, element in enumerate(target.elts):
        if aligned:
            item = items.members[position]
        elif isinstance(value, Unknown):
            item = run.unpacked(value, looped)
        else:
            item = join_all(run, items.members)
        if isinstance(element, ast.Starred):
            assign(run, element.value, run.sequence("list", (item,), False), None)
        else:
            origin = sources[position] if aligned and len(sources) == count else None
            assign(run, element, item, origin, looped)
