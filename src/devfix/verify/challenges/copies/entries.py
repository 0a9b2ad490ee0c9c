"""Where reading starts: at the rewritten functions, and at those that lead to them."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from devfix.analysis.index.syntax import callee_name, decorators, parameters
from devfix.data.code import Code
from devfix.data.findings import Witness
from devfix.libraries import pytorch, sharing
from devfix.verify.challenges.copies.callees import Callees
from devfix.verify.challenges.copies.following import Follower
from devfix.verify.challenges.copies.memory import NOTHING, Cell, Definition
from devfix.verify.challenges.copies.watch import Doubt, Move, Watch, added_moves
from devfix.verify.challenges.failure import Failure
from devfix.verify.snippets.namespace import Vocabulary
from devfix.verify.source.definitions import calls_by_name, function_of, known_as
from devfix.verify.source.project import Project, mentioning
from devfix.verify.source.route import Frame, Function, Version, Visit

_MOST_ENTRIES = 8
_MAKING_AFRESH = {it.rpartition(".")[2] for it in pytorch.FACTORIES} - sharing.VIEWS


def first_doubt(
    witness: Witness, route: Sequence[Visit], project: Project, vocabulary: Vocabulary
) -> str | None:
    failure = Failure(witness, route)
    can_pass = witness.stops[-1].event != "fails"
    moves = {
        call: Move(visit, can_pass or failure.is_avoidable_after(visit))
        for visit in route
        if visit.is_changed
        for call in added_moves(visit)
    }
    # A tensor that is made on another device has no original, and can only change a draw.
    if all(
        callee_name(call) in _MAKING_AFRESH and not it.is_avoidable for call, it in moves.items()
    ):
        return None
    versions = {it.code.path: it.version for it in route}
    callees = Callees(project, {path: it.code for path, it in versions.items()})
    try:
        for entry in _entries(route, versions, project):
            _read(entry, Follower(Watch(moves, route, vocabulary), callees))
    except Doubt as doubt:
        return str(doubt)
    return None


def _entries(
    route: Sequence[Visit], versions: dict[str, Version], project: Project
) -> Iterator[Visit]:
    pending = sorted(route, key=lambda it: not it.is_changed)
    seen: set[Frame] = set()
    for visit in pending:
        if visit.frame in seen or len(seen) == _MOST_ENTRIES:
            continue
        seen.add(visit.frame)
        yield visit
        if name := known_as(visit):
            for code in (visit.code, *mentioning(project.importers(visit.code), name)):
                version = versions.get(code.path) or Version(code, ())
                calls = calls_by_name(version.code).get(name, ())
                pending += [Visit(version, list(nest)) for nest, _ in calls]


def _read(entry: Visit, follower: Follower) -> None:
    code, function = entry.code, function_of(entry)
    top = follower.top_of(code, is_run=function is None)
    if function is None:
        follower.block(code.tree.body, top)
        return
    cls = entry.definitions[-2] if len(entry.definitions) > 1 else None
    if isinstance(cls, ast.ClassDef) and _is_method(function):
        _read_method(code, cls, function, follower)
    else:
        follower.watch.leave(follower.enter(Definition(code, function), top) or NOTHING)


def _read_method(code: Code, cls: ast.ClassDef, method: Function, follower: Follower) -> None:
    """After the constructor. The object's other methods may be called at any time afterwards."""
    top, definition = follower.top_of(code), Definition(code, cls)
    instance = Cell(definition=definition, is_outside=True)
    own = [frozenset({instance})]
    for constructor in follower.callees.method(definition, "__init__"):
        if constructor.node is not method:
            follower.enter(constructor, top, own)
    follower.watch.leave(follower.enter(Definition(code, method), top, own) or NOTHING)
    if not follower.watch.is_at_stake(method):
        return
    others = [it for it in cls.body if isinstance(it, Function) and it.name != "__init__"]
    for other in filter(_is_method, others):
        if other is not method:
            follower.enter(Definition(code, other), top, own)
    follower.watch.leave(follower.memory.parts(instance))


def _is_method(function: Function) -> bool:
    return bool(parameters(function)) and "staticmethod" not in decorators(function)
