"""Calls that may have moved a module where the analysis did not see it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.syntax import callee_name, flatten
from devfix.data.code import dotted_text
from devfix.libraries.pytorch import MOVE_METHODS
from devfix.verify.source import binding
from devfix.verify.source.flow import enclosing_blocks
from devfix.verify.source.statements import (
    DEFINITIONS,
    Nesting,
    calls_by_name,
    function_of,
    header,
    header_nodes,
    nestings,
)
from devfix.verify.source.visits import Visit


def unseen_move(failing: Visit) -> str | None:
    """A call that may have moved a module of the failing operation, unseen by the analysis."""
    named = {dotted_text(it) for it in header_nodes(failing.statement)} - {""}
    modules = {it for it in named if failing.known(it).kind == "module"}
    function = function_of(failing)
    callers = calls_by_name(failing.code).get(function.name, []) if function else []
    for nesting in [tuple(failing.nesting), *(nesting for nesting, _ in callers)]:
        for depth, outer in enumerate(nesting[:-1]):
            for call in header(outer) if isinstance(outer, ast.With) else ():
                if isinstance(call, ast.Call) and _may_move(failing, call, modules):
                    return _reason(failing, nesting[: depth + 1], call)
    for nesting, call in _earlier_calls(failing):
        if _given(call) & modules and any(map(_ends_on_cpu, _bodies(failing, call))):
            return _reason(failing, nesting, call)
    return None


def _reason(failing: Visit, nesting: Nesting, call: ast.Call) -> str:
    where = Visit(failing.version, list(nesting)).where
    return f"`{ast.unparse(call.func)}` at {where} may move the module, and a proof does not run it"


def _may_move(visit: Visit, call: ast.Call, modules: set[str]) -> bool:
    if bodies := _bodies(visit, call):
        return any(callee_name(it) in MOVE_METHODS for body in bodies for it in ast.walk(body))
    root = dotted_text(call.func).partition(".")[0]
    target = binding.import_target(visit, root) or "torch"
    return bool(_given(call) & modules) and target.partition(".")[0] != "torch"


def _bodies(visit: Visit, call: ast.Call) -> list[ast.stmt]:
    found = (nesting[-1] for nesting in nestings(visit.code))
    return [it for it in found if isinstance(it, DEFINITIONS) and it.name == callee_name(call)]


def _given(call: ast.Call) -> set[str]:
    nodes = [getattr(call.func, "value", call), *call.args, *(it.value for it in call.keywords)]
    return set(map(dotted_text, nodes))


def _ends_on_cpu(function: ast.stmt) -> bool:
    """Whether its last bare move, which only a module has a use for, is to the CPU."""
    calls = [it.value for it in flatten(getattr(function, "body", [])) if isinstance(it, ast.Expr)]
    moves = [ast.unparse(it) for it in calls if callee_name(it) in MOVE_METHODS]
    return bool(moves) and "cpu" in moves[-1]


def _earlier_calls(visit: Visit) -> Iterator[tuple[Nesting, ast.Call]]:
    """The calls above a statement, latest first, since the last move that is in plain sight."""
    for outer, block, at in enclosing_blocks(visit):
        for statement in reversed(block[:at]):
            value = getattr(statement, "value", None)
            if isinstance(statement, ast.Expr) and callee_name(value) in MOVE_METHODS:
                return
            if isinstance(value, ast.Call):
                yield (*outer, statement), value
