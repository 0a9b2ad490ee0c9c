"""Operations on a whole module, which reach an attribute once the rewrite makes it a buffer."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from devfix.analysis.index.syntax import callee_name, last_name
from devfix.data.code import dotted_text
from devfix.libraries import aliasing, pytorch
from devfix.verify.challenges.holders import Holders
from devfix.verify.challenges.paths import Path, Step
from devfix.verify.challenges.statement_uses import receivers
from devfix.verify.source.flow import reaching
from devfix.verify.source.statements import (
    calls_by_name,
    header_nodes,
)
from devfix.verify.source.versions import FileVersion
from devfix.verify.source.visits import Visit

_MOST_OPERATIONS = 6


def registrations(route: Sequence[Visit]) -> Iterator[tuple[Visit, str, str]]:
    """The statements in which the rewrite registers a buffer, with its class and its name."""
    for visit in route:
        classes = [it.name for it in visit.definitions if isinstance(it, ast.ClassDef)]
        registers = callee_name(getattr(visit.statement, "value", None)) == "register_buffer"
        if visit.is_changed and registers and classes:
            for path in receivers(visit.statement):
                yield visit, classes[-1], path.rpartition(".")[2]


def module_operation_paths(route: list[Visit]) -> Iterator[Path]:
    """For each buffer that the rewrite registers, each cast or walk of its module."""
    versions = list(dict.fromkeys(it.version for it in route))
    for visit, cls, _ in registrations(route):
        moved = frozenset(receivers(visit.statement))
        start = Path(tuple(Step("route", it) for it in route[: route.index(visit) + 1]))
        found = [
            it for version in versions for it in module_operations(version, Holders(version, {cls}))
        ]
        for where, call in found[:_MOST_OPERATIONS]:
            yield start.then(Step("module", where, moved, call=call, registration=visit))


def module_operations(version: FileVersion, holders: Holders) -> Iterator[tuple[Visit, ast.Call]]:
    for name in sorted(aliasing.MODULE_CASTS | aliasing.BUFFER_WALKS):
        for nesting, call in calls_by_name(version.code).get(name, ()):
            visit, receiver = Visit(version, list(nesting)), getattr(call.func, "value", None)
            if holders.may_hold(receiver, nesting) and (name != "to" or _names_dtype(visit, call)):
                yield visit, call


def _names_dtype(visit: Visit, call: ast.Call) -> bool:
    variables = filter(None, map(dotted_text, call.args))
    origins = [nesting[-1] for it in variables for nesting in reaching(visit, it).assignments]
    parts = [it for origin in origins for it in header_nodes(origin)]
    is_assigned = any(dotted_text(it) in pytorch.DTYPES for it in parts)
    given = [last_name(it) for it in call.args]
    is_named = any("dtype" in it or f"torch.{it}" in pytorch.DTYPES for it in given)
    return is_named or is_assigned or any(it.arg == "dtype" for it in call.keywords)
