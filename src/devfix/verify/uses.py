"""The other uses of a value that a rewrite moves, where they need it on the CPU."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.verify.source import binding
from devfix.verify.source.route import Visit


def conversions(visit: Visit, until: Visit | None) -> Iterator[tuple[Visit, ast.expr]]:
    """Where the statement's variable surely goes to NumPy next, above the statement `until`."""
    name = _variable(visit.statement)
    parent = visit.nest[-2] if len(visit.nest) > 1 else visit.code.tree
    block = getattr(parent, "body", [])
    if name is None or visit.statement not in block:
        return
    for statement in block[block.index(visit.statement) + 1 :]:
        if hasattr(statement, "body") or (until and statement is until.statement):
            return
        later = Visit(visit.version, [*visit.nest[:-1], statement], guide=visit.guide)
        value = getattr(statement, "value", None)
        if value and not any(isinstance(it, ast.IfExp | ast.BoolOp) for it in ast.walk(value)):
            calls = [it for it in ast.walk(value) if isinstance(it, ast.Call)]
            yield from ((later, call) for call in calls if _converts(later, call, name))
        if binding.assigns(statement, name):
            return


def _variable(statement: ast.stmt) -> str | None:
    match statement:
        case ast.Assign([ast.Name(name)]) | ast.Expr(ast.Call(ast.Attribute(ast.Name(name)))):
            return name
    return None


def _converts(visit: Visit, node: ast.Call, name: str) -> bool:
    match node:
        case ast.Call(ast.Attribute(value, "numpy"), [], []):
            return ast.unparse(value) in (name, f"{name}.detach()", f"{name}.data")
        case ast.Call(ast.Attribute(ast.Name(library), "array" | "asarray"), [ast.Name(given)], []):
            return given == name and binding.import_target(visit, library) == "numpy"
    return False
