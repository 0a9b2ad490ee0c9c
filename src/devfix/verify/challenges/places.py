"""Checks, from the syntax tree, the places that a proof would otherwise take from the analysis."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.syntax import callee_name, flatten
from devfix.data.code import dotted_text
from devfix.libraries.pytorch import MOVE_METHODS
from devfix.verify.challenges.steps import Step
from devfix.verify.source import binding
from devfix.verify.source.definitions import (
    DEFINITIONS,
    Nest,
    calls_by_name,
    enclosing_blocks,
    function_of,
    header,
    header_nodes,
    nests,
)
from devfix.verify.source.route import Visit

_DEEPEST = 3
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.If, ast.Pass)


def unseen_move(failing: Visit) -> str | None:
    """A call that may have moved a module of the failing operation, unseen by the analysis."""
    named = {dotted_text(it) for it in header_nodes(failing.statement)} - {""}
    modules = {it for it in named if failing.known(it).kind == "module"}
    function = function_of(failing)
    callers = calls_by_name(failing.code).get(function.name, []) if function else []
    for nest in [tuple(failing.nest), *(nest for nest, _ in callers)]:
        for depth, outer in enumerate(nest[:-1]):
            for call in header(outer) if isinstance(outer, ast.With) else ():
                if isinstance(call, ast.Call) and _may_move(failing, call, modules):
                    return _words(failing, nest[: depth + 1], call)
    for nest, call in _earlier_calls(failing):
        if _given(call) & modules and any(map(_sends_home, _bodies(failing, call))):
            return _words(failing, nest, call)
    return None


def _words(failing: Visit, nest: Nest, call: ast.Call) -> str:
    where = Visit(failing.version, list(nest)).where
    return f"`{ast.unparse(call.func)}` at {where} may move the module, and a proof does not run it"


def _may_move(visit: Visit, call: ast.Call, modules: set[str]) -> bool:
    if bodies := _bodies(visit, call):
        return any(callee_name(it) in MOVE_METHODS for body in bodies for it in ast.walk(body))
    root = dotted_text(call.func).partition(".")[0]
    target = binding.import_target(visit, root) or "torch"
    return bool(_given(call) & modules) and target.partition(".")[0] != "torch"


def _bodies(visit: Visit, call: ast.Call) -> list[ast.stmt]:
    found = (nest[-1] for nest in nests(visit.code))
    return [it for it in found if isinstance(it, DEFINITIONS) and it.name == callee_name(call)]


def _given(call: ast.Call) -> set[str]:
    nodes = [getattr(call.func, "value", call), *call.args, *(it.value for it in call.keywords)]
    return set(map(dotted_text, nodes))


def _sends_home(function: ast.stmt) -> bool:
    """Whether its last bare move, which only a module has a use for, is to the CPU."""
    calls = [it.value for it in flatten(getattr(function, "body", [])) if isinstance(it, ast.Expr)]
    moves = [ast.unparse(it) for it in calls if callee_name(it) in MOVE_METHODS]
    return bool(moves) and "cpu" in moves[-1]


def _earlier_calls(visit: Visit) -> Iterator[tuple[Nest, ast.Call]]:
    """The calls above a statement, latest first, since the last move that is in plain sight."""
    for outer, block, at in enclosing_blocks(visit):
        for statement in reversed(block[:at]):
            value = getattr(statement, "value", None)
            if isinstance(statement, ast.Expr) and callee_name(value) in MOVE_METHODS:
                return
            if isinstance(value, ast.Call):
                yield (*outer, statement), value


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
                for found in _closed(visit, name, 0) or ():
                    steps.setdefault(found.statement, Step("define", found))
    on_route = {it.statement for it in route}
    return [it for it in steps.values() if on_route.isdisjoint(ast.walk(it.visit.statement))]


def _closed(visit: Visit, name: str, depth: int) -> list[Visit] | None:
    """The statements that give a name its value, with those that they need."""
    function = function_of(visit)
    if function and name in binding.locals_of(function):
        outer, body = visit.nest[: visit.nest.index(function) + 1], function.body
    else:
        outer, body, function = [], visit.code.tree.body, None
    above = [
        it
        for it in body
        if it.lineno < visit.statement.lineno or (visit.definitions and not function)
    ]
    binders = [it for it in above if any(name in binding.written(s) for s in flatten([it]))]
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
                if not (needed := _closed(link, node.id, depth + 1)):
                    return None
                found += needed
        found.append(link)
    return found
