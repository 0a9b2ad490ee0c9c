"""How one statement extends a path: what is run of it, and which names then hold what."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis.index.syntax import callee_name
from devfix.libraries import aliasing
from devfix.verify.challenges.aliases import shared_roots, updates
from devfix.verify.challenges.paths import Path, Step
from devfix.verify.challenges.statement_uses import StatementUses, is_named, receivers
from devfix.verify.snippets.namespace import Vocabulary
from devfix.verify.source.binding import assigned_names
from devfix.verify.source.visits import Visit

_MOST_STEPS = 24
# Where the bug breaks the run anyway, other uses can only show that the cure is not complete.
_MOST_STEPS_AFTER_FAILURE = 12
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.For)


def after_use(path: Path, visit: Visit, vocabulary: Vocabulary, runs: bool) -> Path:
    """The path through a statement that is not on the bug's trail. With `runs` false, it can't."""
    statement = visit.statement
    assigned = assigned_names(statement, items=False)
    uses = StatementUses(visit, path.tracked, vocabulary)
    if not uses or (path.fails and len(path.steps) >= _MOST_STEPS_AFTER_FAILURE):
        return (
            path.forgetting(assigned)
            if not is_named(statement, path.moved)
            else _losing_sight(path, visit)
        )
    is_followed = visit.is_changed or is_named(statement, path.moved | path.sources, holders=True)
    if not is_followed and is_named(statement, path.derived_unseen):
        return _losing_sight(path, visit)
    changes = {root for it in updates(statement) for root in shared_roots(visit, it)}
    is_backward = callee_name(getattr(statement, "value", None)) == "backward"
    in_place = bool(changes & path.tracked) or is_backward
    step = Step("observe", visit, path.moved, path.sources)
    if not (visit.is_changed or is_named(statement, path.moved | path.derived_unseen)):
        return _after_use_of_source(path, step, uses, in_place, runs)
    if is_named(statement, path.derived_unseen) or not runs or len(path.steps) >= _MOST_STEPS:
        destination = "is used in a statement that cannot be run"
        return _losing_sight(path.then(replace(step, destination=destination)), visit)
    if uses.handed:
        return _losing_sight(path.then(step), visit)
    if not (uses.computed and isinstance(statement, (*_ASSIGNMENTS, ast.Expr))):
        return path.then(step).forgetting(assigned)
    path = path.then(replace(step, action="run")).forgetting(assigned)
    is_plain = callee_name(getattr(statement, "value", None)) in aliasing.NON_TENSOR_RESULTS
    moved = path.moved if is_plain else path.moved | receivers(statement)
    return replace(path, moved=moved, updated=path.updated or in_place)


def _after_use_of_source(
    path: Path, step: Step, uses: StatementUses, in_place: bool, runs: bool
) -> Path:
    """Reading a source shows nothing, unless something has been updated in place."""
    statement = step.visit.statement
    is_update = isinstance(statement, ast.AugAssign)
    after = path if is_update else path.forgetting(assigned_names(statement, items=False))
    views = set(shared_roots(step.visit, getattr(statement, "value", None))) & path.sources
    if not (uses.handed or in_place or path.updated or views):
        return after
    if uses.handed or not (uses.computed and isinstance(statement, (*_ASSIGNMENTS, ast.Expr))):
        return after.then(step)
    if not runs:
        return after.then(replace(step, destination="is used in a statement that cannot be run"))
    sources = after.sources | assigned_names(statement) if views else after.sources
    after = replace(after, sources=sources, updated=path.updated or in_place)
    return after.then(replace(step, action="run"))


def _losing_sight(path: Path, visit: Visit) -> Path:
    assigned = assigned_names(visit.statement, items=False)
    path = path.forgetting(assigned)
    return replace(path, derived_unseen=path.derived_unseen | assigned)
