"""Who else can reach a changed value once its function has ended."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from devfix.data.code import dotted_text
from devfix.data.findings import Stop, Witness
from devfix.data.known import UNKNOWN
from devfix.libraries import aliasing, pytorch
from devfix.verify.challenges.paths import Path, Step
from devfix.verify.source import binding
from devfix.verify.source.statements import calls_by_name, function_of, header_nodes, nestings
from devfix.verify.source.visits import Visit, nesting_at
from devfix.verify.standins.options import GPU

_INDIFFERENT = aliasing.DESCRIBING | pytorch.MOVE_METHODS


def readers(
    path: Path, last: Visit, following: Visit | None, witness: Witness
) -> Iterator[tuple[Visit | None, Path]]:
    """The file's other functions that read a moved attribute, global or closed-over variable.

    Each comes with the path from which to walk it, or as a path that ends at the reading.
    """
    if not path.moved:
        return
    entered = {step.visit.frame for step in path.steps} | {following.frame if following else ()}
    attributes = {it.rpartition(".")[2]: it for it in path.moved if "." in it}
    for nesting in nestings(last.code):
        nodes = [it for it in header_nodes(nesting[-1]) if isinstance(it, ast.Name | ast.Attribute)]
        nodes = [it for it in nodes if isinstance(it.ctx, ast.Load)]
        named = [it for it in nodes if dotted_text(it) in path.moved]
        alike = [it for it in nodes if getattr(it, "attr", None) in attributes]
        if not (named or alike):
            continue
        visit = Visit(last.version, list(nesting))
        if visit.frame in entered:
            continue
        same = any(binding.is_same_variable(last, visit, dotted_text(it)) for it in named)
        others = [it for it in alike if isinstance(it, ast.Attribute)]
        others = [it for it in others if dotted_text(it.value) != "self"]
        if same and function_of(visit):
            entered.add(visit.frame)
            visit.nearest_stop = _nearest_stop(visit, last, witness)
            moved = frozenset(it for it in path.moved if binding.is_same_variable(last, visit, it))
            yield visit, replace(path, moved=moved, sources=frozenset(), derived_unseen=frozenset())
        elif others and not shows_bug_too(visit, witness) and not is_moved_there(visit, others[0]):
            moved = frozenset({attributes[others[0].attr]})
            destination = f"may be read as `{visit.code.segment(others[0])}` at {visit.where}"
            yield (
                None,
                path.then(Step("observe", last, moved, destination=destination, exposes_all=True)),
            )


def left_with_callers(
    path: Path, last: Visit, following: Visit | None, witness: Witness
) -> Iterator[Path]:
    """The path as it ends, for the callers that the witness does not go on in."""
    if not path.steps:  # the rewrite is in a function's signature
        return
    function, final = function_of(last), path.steps[-1]
    if following is None:
        parameters = (
            {it.arg for it in ast.walk(function.args) if isinstance(it, ast.arg)}
            if function
            else set()
        )
        # A container or an object that the caller has passed in.
        kept = {it for it in path.moved if it.partition(".")[0] in parameters}
        kept = {it for it in kept if "." in it or not _is_rebound(path, it)}
        if function and function.name in calls_by_name(last.code):
            # The caller is in this file, whose readings of an attribute are all looked at.
            kept = {it for it in kept if not it.startswith("self.")}
        if kept and function:
            destination = f"is left with whoever calls `{function.name}`, at {last.where}"
            path = path.then(
                Step("observe", last, frozenset(kept), destination=destination, exposes_all=True)
            )
        yield path
    elif function and isinstance(final.visit.statement, ast.Return) and final.action == "route":
        for nesting, _ in calls_by_name(last.code).get(function.name, ()):
            caller = Visit(last.version, list(nesting))
            if nesting[-1] is not following.statement and not shows_bug_too(caller, witness):
                destination = f"is also returned to the call at {caller.where}"
                look = replace(final, action="observe", destination=destination, exposes_all=False)
                yield replace(path, steps=(*path.steps[:-1], look))
                return
    elif function is None:
        yield path  # nothing in sight calls the function that fails


def _is_rebound(path: Path, name: str) -> bool:
    statements = (step.visit.statement for step in path.steps)
    return any(name in binding.assigned_names(it, items=False) for it in statements)


def is_moved_there(visit: Visit, node: ast.expr) -> bool:
    """A reader that asks for a place first, or only for the size, cannot tell where it was."""
    outer = (it for it in header_nodes(visit.statement) if getattr(it, "value", None) is node)
    return any(getattr(it, "attr", "") in _INDIFFERENT for it in outer)


def shows_bug_too(visit: Visit, witness: Witness) -> bool:
    """Whether the bug is known to show in the statement's function too."""
    return _aside_in(visit, witness) is not None


def _aside_in(visit: Visit, witness: Witness) -> Stop | None:
    for stop in witness.asides:
        if stop.span.path == visit.code.path:
            nesting = nesting_at(visit.code, visit.version.forward(stop.span))
            if nesting and Visit(visit.version, nesting).frame == visit.frame:
                return stop
    return None


def _nearest_stop(reader: Visit, writer: Visit, witness: Witness) -> Stop:
    """What is known in a function that the witness does not enter: its object, as it was last."""
    last = witness.stops[-1]
    scope = {name: it for name, it in last.scope.items() if name.partition(".")[0] == "self"}
    owner = writer.known("self")
    if owner.kind == "module" and scope.get("self", UNKNOWN).identity != owner.identity:
        # The failure lies in another object, for which this one must have been moved.
        scope = {"self": replace(owner, place=GPU)}
    return _aside_in(reader, witness) or replace(last, scope=scope, values={})
