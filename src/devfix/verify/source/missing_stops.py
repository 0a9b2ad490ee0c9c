"""Adds the stops that a trail leaves out: the assignments and returns between two of its own."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from devfix.data.code import Code, dotted_names
from devfix.data.findings import Stop
from devfix.libraries.aliasing import METADATA
from devfix.verify.source.binding import assigned_names, nodes_in_scope
from devfix.verify.source.visits import Function, expressions_at, nesting_at

_ValueStatement = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return


def with_missing_stops(stops: Sequence[Stop], codes: Mapping[str, Code]) -> list[Stop]:
    stops = _containers_first(stops, codes)
    complete = list(stops[:1])
    for last, stop in pairwise(stops):
        code = codes[last.span.path]
        complete += [
            replace(last, event="bound", span=code.span(statement.value))
            for statement in _between(code, last, stop)
            if statement.value
        ]
        complete.append(stop)
    return complete


def _containers_first(stops: Sequence[Stop], codes: Mapping[str, Code]) -> list[Stop]:
    """A trail names a container after its item, though it is stored before it is filled."""
    ordered: list[Stop] = []
    for stop in stops:
        at = len(ordered)
        if stop.event == "stored":
            code = codes[stop.span.path]
            statement, body = _statement_and_body(code, stop)
            end = code.span(statement).end if statement else 0
            while (
                at and ordered[at - 1].span.path == code.path and ordered[at - 1].span.start >= end
            ):
                if _statement_and_body(code, ordered[at - 1])[1] is not body:
                    break
                at -= 1
        ordered.insert(at, stop)
    return ordered


def _between(code: Code, last: Stop, stop: Stop) -> list[_ValueStatement]:
    """The shortest chain of statements that takes the value from one stop to the next."""
    start, body = _statement_and_body(code, last)
    held = assigned_names(start)
    if last.event in ("received", "batch"):
        held = {code.text[last.span.start : last.span.end].partition(":")[0]}
    end, end_body = _statement_and_body(code, stop) if stop.span.path == code.path else (None, None)
    stays = end_body is body and end is not None
    if not held or start is end or not (stays or stop.event == "returned"):
        return []
    wanted = _paths([end, *expressions_at(code, stop.span)][-1]) if stays else set()
    if wanted & held or (stays and stop.event == "returned"):
        return []
    chains: dict[str, list[_ValueStatement]] = {name: [] for name in held}
    later = [it for it in nodes_in_scope(body) if isinstance(it, _ValueStatement) and it.value]
    for statement in sorted(later, key=code.span):
        at = code.span(statement)
        if at.start < last.span.end or (stays and at.end > stop.span.start):
            continue
        feeding = [chains[name] for name in sorted(_paths(statement.value)) if name in chains]
        if feeding:
            chain = [*min(feeding, key=len), statement]
            if isinstance(statement, ast.Return) and not stays:
                return chain
            for name in assigned_names(statement):
                chains.setdefault(name, chain)
    return min((chains[name] for name in sorted(wanted) if name in chains), key=len, default=[])


def _statement_and_body(code: Code, stop: Stop) -> tuple[ast.stmt | None, ast.AST]:
    nesting = nesting_at(code, stop.span)
    functions = [node for node in nesting if isinstance(node, Function)]
    return nesting[-1] if nesting else None, functions[-1] if functions else code.tree


def _paths(node: ast.AST | None) -> set[str]:
    """The dotted names whose values, not only their sizes or places, the expression uses."""
    if node is None or getattr(node, "attr", None) in METADATA:
        return set()
    own = {".".join(parts)} if (parts := dotted_names(node)) else set()
    return own.union(*map(_paths, ast.iter_child_nodes(node)))
