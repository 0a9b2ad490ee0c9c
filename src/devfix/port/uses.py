"""Where a value goes within its function, through variables and through steps that keep it."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import callee_name, receiver
from devfix.libraries import portability, pytorch
from devfix.port.outline import Outline, ends, position

_MOST_VARIABLES = 4


def final_calls(outline: Outline, value: ast.expr, depth: int = 0) -> list[ast.Call] | None:
    """The calls that are first to compute with it; None if it goes anywhere else."""
    parent = outline.parents[value]
    if isinstance(parent, ast.Attribute) and parent.attr in portability.SHAPE_QUESTIONS:
        return []
    outer = outline.parents[parent] if isinstance(parent, ast.Attribute) else parent
    if isinstance(outer, ast.Call) and (receiver(outer) is value or outer.args == [value]):
        is_kept = receiver(outer) is value and callee_name(outer) in pytorch.REARRANGING_METHODS
        is_kept = is_kept or outline.callee(outer) == portability.VARIABLE
        return final_calls(outline, outer, depth) if is_kept else [outer]
    if isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Load):
        return final_calls(outline, parent, depth) if parent.value is value else None
    variable = _variable_given(outline, value)
    if variable is None or depth > _MOST_VARIABLES:
        return None
    each = [final_calls(outline, read, depth + 1) for read in _reads(outline, variable)]
    return None if None in each else [call for calls in each for call in calls or ()]


def _variable_given(outline: Outline, value: ast.expr) -> ast.Name | None:
    match outline.statement(value):
        case ast.Assign([ast.Name() as name], whole) if whole is value:
            return name
        case ast.Assign([ast.Tuple(names)], ast.Tuple(parts)) if value in parts:
            name_there = names[parts.index(value)] if len(names) == len(parts) else None
            return name_there if isinstance(name_there, ast.Name) else None
    return None


def _reads(outline: Outline, variable: ast.Name) -> list[ast.Name]:
    """Those that may get the value which is stored here."""
    statement, scope = outline.statement(variable), outline.scope_of(variable, variable.id)
    binders, block = outline.binders(scope, variable.id), outline.block(statement)
    later = [it for it in binders if it in block and position(it) > position(statement)]
    loops = [it for _, it in outline.lineage(statement) if isinstance(it, (ast.For, ast.While))]
    # The next turn of a loop sees it, unless that turn has given the variable another value.
    is_fresh = bool(loops) and any(
        position(loops[0]) <= position(it) < position(statement) for it in binders
    )
    start = position(loops[-1]) if loops and not is_fresh and not later else ends(statement)
    return [
        it
        for it in ast.walk(scope)
        if isinstance(it, ast.Name) and it.id == variable.id and isinstance(it.ctx, ast.Load)
        if outline.statement(it) is not statement and outline.scope_of(it, it.id) is scope
        if outline.function(it) is not outline.function(variable)
        or (position(it) >= start and (not later or position(it) < ends(later[0])))
    ]
