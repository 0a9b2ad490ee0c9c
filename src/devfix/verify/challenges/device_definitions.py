"""The statements that define the program's own device, which a challenge runs as they are."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import flatten
from devfix.verify.challenges.paths import Step
from devfix.verify.source import binding
from devfix.verify.source.statements import (
    calls_by_name,
    function_of,
    header,
)
from devfix.verify.source.visits import Visit

_DEEPEST = 3
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.If, ast.Pass)


def respells_device(route: list[Visit]) -> bool:
    """Whether all that the rewrite changes is the string that the bug's trail starts from."""
    first = route[0]
    node = first.node(first.stops[0]) if first.stops else None
    if not (isinstance(node, ast.Constant) and isinstance(node.value, str)):
        return False
    edits = [edit for it in route for edit in it.edits]
    return bool(edits) and all(map(first.code.span(node).contains, edits))


def device_definitions(route: list[Visit]) -> list[Step]:
    """The statements that define the rewrite's devices, if they need nothing but torch."""
    steps: dict[ast.stmt, Step] = {}
    for visit in (it for it in route if it.is_changed):
        # After this call a bare "cuda" is not the first GPU.
        if "set_device" in calls_by_name(visit.code):
            return []
        for name in sorted(binding.names_in(ast.Tuple(header(visit.statement)))):
            if visit.known(name).kind == "device":
                for found in _defining_statements(visit, name, 0) or ():
                    steps.setdefault(found.statement, Step("define", found))
    on_route = {it.statement for it in route}
    return [it for it in steps.values() if on_route.isdisjoint(ast.walk(it.visit.statement))]


def _defining_statements(visit: Visit, name: str, depth: int) -> list[Visit] | None:
    """The statements that give a name its value, with those that they need."""
    function = function_of(visit)
    if function and name in binding.locals_of(function):
        outer, body = visit.nesting[: visit.nesting.index(function) + 1], function.body
    else:
        outer, body, function = [], visit.code.tree.body, None
    above = [
        it
        for it in body
        if it.lineno < visit.statement.lineno or (visit.definitions and not function)
    ]
    binders = [it for it in above if any(name in binding.assigned_names(s) for s in flatten([it]))]
    plain = [at for at, it in enumerate(binders) if not isinstance(it, ast.If)]
    binders = binders[plain[-1] :] if plain else binders
    found: list[Visit] = []
    for statement in binders:
        link = Visit(visit.version, [*outer, statement])
        if depth > _DEEPEST or not all(isinstance(it, _SIMPLE) for it in flatten([statement])):
            return None
        for node in ast.walk(statement):
            if not (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)):
                continue
            if not (binding.import_target(link, node.id) or "").startswith("torch"):
                if not (needed := _defining_statements(link, node.id, depth + 1)):
                    return None
                found += needed
        found.append(link)
    return found
