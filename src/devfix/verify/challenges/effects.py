"""How one statement extends a path: what is run of it, and which names then hold what."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis.index.syntax import callee_name
from devfix.data.code import dotted_text
from devfix.libraries import aliasing
from devfix.verify.challenges.aliases import shared_roots, updates
from devfix.verify.challenges.reading import Reading, mentions
from devfix.verify.challenges.steps import Path, Step
from devfix.verify.snippets.namespace import Vocabulary
from devfix.verify.source.binding import written
from devfix.verify.source.definitions import header
from devfix.verify.source.route import Visit

_MOST_STEPS = 24
# Where the bug breaks the run anyway, other uses can only show that the cure is not complete.
_MOST_STEPS_AFTER_FAILURE = 12
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.For)


def after_use(path: Path, visit: Visit, vocabulary: Vocabulary, runs: bool) -> Path:
    """The path through a statement that is not on the bug's trail. With `runs` false, it can't."""
    statement = visit.statement
    assigned = written(statement, items=False)
    reading = Reading(visit, path.tracked, vocabulary)
    if not reading or (path.fails and len(path.steps) >= _MOST_STEPS_AFTER_FAILURE):
        return (
            path.forgetting(assigned)
            if not is_named(statement, path.moved)
            else _cloud(path, visit)
        )
    is_followed = visit.is_changed or is_named(statement, path.moved | path.sources, holders=True)
    if not is_followed and is_named(statement, path.clouded):
        return _cloud(path, visit)
    changes = {root for it in updates(statement) for root in shared_roots(visit, it)}
    is_backward = callee_name(getattr(statement, "value", None)) == "backward"
    in_place = bool(changes & path.tracked) or is_backward
    step = Step("look", visit, path.moved, path.sources)
    if not (visit.is_changed or is_named(statement, path.moved | path.clouded)):
        return _after_use_of_source(path, step, reading, in_place, runs)
    if is_named(statement, path.clouded) or not runs or len(path.steps) >= _MOST_STEPS:
        fate = "is used in a statement that cannot be run"
        return _cloud(path.then(replace(step, fate=fate)), visit)
    if reading.handed:
        return _cloud(path.then(step), visit)
    if not (reading.computed and isinstance(statement, (*_ASSIGNMENTS, ast.Expr))):
        return path.then(step).forgetting(assigned)
    path = path.then(replace(step, action="run")).forgetting(assigned)
    is_plain = callee_name(getattr(statement, "value", None)) in aliasing.NON_TENSOR_RESULTS
    moved = path.moved if is_plain else path.moved | receivers(statement)
    return replace(path, moved=moved, updated=path.updated or in_place)


def _after_use_of_source(
    path: Path, step: Step, reading: Reading, in_place: bool, runs: bool
) -> Path:
    """Reading a source shows nothing, unless something has been updated in place."""
    statement = step.visit.statement
    is_update = isinstance(statement, ast.AugAssign)
    after = path if is_update else path.forgetting(written(statement, items=False))
    views = set(shared_roots(step.visit, getattr(statement, "value", None))) & path.sources
    if not (reading.handed or in_place or path.updated or views):
        return after
    if reading.handed or not (
        reading.computed and isinstance(statement, (*_ASSIGNMENTS, ast.Expr))
    ):
        return after.then(step)
    if not runs:
        return after.then(replace(step, fate="is used in a statement that cannot be run"))
    sources = after.sources | written(statement) if views else after.sources
    after = replace(after, sources=sources, updated=path.updated or in_place)
    return after.then(replace(step, action="run"))


def _cloud(path: Path, visit: Visit) -> Path:
    assigned = written(visit.statement, items=False)
    path = path.forgetting(assigned)
    return replace(path, clouded=path.clouded | assigned)


def is_named(statement: ast.stmt, paths: frozenset[str], holders: bool = False) -> bool:
    """Whether the statement's own expressions read one of the paths."""
    found = (it for part in header(statement) for it in mentions(part, paths, holders))
    is_update = isinstance(statement, ast.AugAssign)
    return any(is_update or isinstance(getattr(it, "ctx", None), ast.Load) for it in found)


def receivers(statement: ast.stmt) -> set[str]:
    """The dotted names that hold a statement's value once it has run."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(holder, "register_buffer"), [ast.Constant(key), *_])):
            return {f"{dotted_text(holder)}.{key!s}"}
        case ast.Expr(ast.Call(ast.Attribute(holder, method))) if dotted_text(holder):
            keeps = method in aliasing.COLLECTING or method in aliasing.SHARING
            return {dotted_text(holder)} if keeps else set()
        case ast.If(body=body):
            return {name for inner in body for name in receivers(inner)}
    return written(statement)
