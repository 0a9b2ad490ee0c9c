"""Where reading starts: at the rewritten functions, and at those that lead to them."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from devfix.analysis.index.syntax import callee_name, decorators, parameters
from devfix.data.code import Code
from devfix.data.findings import Witness
from devfix.libraries import pytorch, sharing
from devfix.verify.challenges.bug_reach import BugReach
from devfix.verify.doubts.copies.callees import Callees
from devfix.verify.doubts.copies.interpreter import Interpreter
from devfix.verify.doubts.copies.memory import NOTHING, Cell, Definition
from devfix.verify.doubts.copies.tracker import CopyTracker, Doubt, Move, added_moves
from devfix.verify.snippets.namespace import Vocabulary
from devfix.verify.source.project import Project, files_mentioning
from devfix.verify.source.statements import calls_by_name, function_of, name_called_by
from devfix.verify.source.versions import FileVersion
from devfix.verify.source.visits import Frame, Function, Visit

_MOST_ENTRIES = 8
_FRESH_FACTORIES = {it.rpartition(".")[2] for it in pytorch.FACTORIES} - sharing.VIEWS


def first_doubt(
    witness: Witness, route: Sequence[Visit], project: Project, vocabulary: Vocabulary
) -> str | None:
    reach = BugReach(witness, route)
    can_pass = witness.stops[-1].event != "fails"
    moves = {
        call: Move(visit, can_pass or reach.is_avoidable_after(visit))
        for visit in route
        if visit.is_changed
        for call in added_moves(visit)
    }
    # A tensor that is made on another device has no original, and can only change a draw.
    if all(
        callee_name(call) in _FRESH_FACTORIES and not it.is_avoidable for call, it in moves.items()
    ):
        return None
    versions = {it.code.path: it.version for it in route}
    callees = Callees(project, {path: it.code for path, it in versions.items()})
    try:
        for entry in _entries(route, versions, project):
            _read(entry, Interpreter(CopyTracker(moves, route, vocabulary), callees))
    except Doubt as doubt:
        return str(doubt)
    return None


def _entries(
    route: Sequence[Visit], versions: dict[str, FileVersion], project: Project
) -> Iterator[Visit]:
    pending = sorted(route, key=lambda it: not it.is_changed)
    seen: set[Frame] = set()
    for visit in pending:
        if visit.frame in seen or len(seen) == _MOST_ENTRIES:
            continue
        seen.add(visit.frame)
        yield visit
        if name := name_called_by(visit):
            for code in (visit.code, *files_mentioning(project.importers(visit.code), name)):
                version = versions.get(code.path) or FileVersion(code)
                calls = calls_by_name(version.code).get(name, ())
                pending += [Visit(version, list(nesting)) for nesting, _ in calls]


def _read(entry: Visit, interpreter: Interpreter) -> None:
    code, function = entry.code, function_of(entry)
    top = interpreter.top_of(code, is_run=function is None)
    if function is None:
        interpreter.block(code.tree.body, top)
        return
    cls = entry.definitions[-2] if len(entry.definitions) > 1 else None
    if isinstance(cls, ast.ClassDef) and _is_method(function):
        _read_method(code, cls, function, interpreter)
    else:
        interpreter.tracker.return_to_caller(
            interpreter.enter(Definition(code, function), top) or NOTHING
        )


def _read_method(code: Code, cls: ast.ClassDef, method: Function, interpreter: Interpreter) -> None:
    """After the constructor. The object's other methods may be called at any time afterwards."""
    top, definition = interpreter.top_of(code), Definition(code, cls)
    instance = Cell(definition=definition, is_from_caller=True)
    own = [frozenset({instance})]
    for constructor in interpreter.callees.method(definition, "__init__"):
        if constructor.node is not method:
            interpreter.enter(constructor, top, own)
    interpreter.tracker.return_to_caller(
        interpreter.enter(Definition(code, method), top, own) or NOTHING
    )
    if not interpreter.tracker.has_left_a_copy(method):
        return
    others = [it for it in cls.body if isinstance(it, Function) and it.name != "__init__"]
    for other in filter(_is_method, others):
        if other is not method:
            interpreter.enter(Definition(code, other), top, own)
    interpreter.tracker.return_to_caller(interpreter.memory.parts(instance))


def _is_method(function: Function) -> bool:
    return bool(parameters(function)) and "staticmethod" not in decorators(function)
