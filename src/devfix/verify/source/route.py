"""Which of the user's statements a snippet holds, and in what order."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence

from devfix.data.code import Span
from devfix.data.findings import Stop, Witness
from devfix.verify.errors import NoSnippet
from devfix.verify.source.versions import FileVersion
from devfix.verify.source.visits import Visit, nesting_at


def route(
    stops: Sequence[Stop], asides: Sequence[Stop], versions: Mapping[str, FileVersion]
) -> list[Visit]:
    """The statements at the stops and those that the rewrite changes, as they would run."""
    visits: list[Visit] = []
    removed: list[Visit] = []
    for stop in stops:
        version = versions[stop.span.path]
        old_nesting = nesting_at(version.old, stop.span)
        if not old_nesting:
            raise NoSnippet("a stop of the bug's trail lies in no statement")
        span = version.old.span(old_nesting[-1])
        if version.lost(span):
            removed.append(Visit(FileVersion(version.old), old_nesting, [stop], stop))
            continue
        start = version.forward(span).start
        nesting = nesting_at(version.code, Span(span.path, start, start + 1))
        visit = Visit(version, nesting, [stop], stop)
        for depth, node in enumerate(nesting):
            if node in version.whole_statements:
                visit.nesting, visit.is_whole_change = nesting[: depth + 1], True
        if visits and visits[-1].statement is visit.statement:
            visits[-1].stops.append(stop)
            visits[-1].nearest_stop = stop
        else:
            visits.append(visit)
    with_stops = [*visits, *removed]
    for version in versions.values():
        for visit in _changed_visits(version):
            if all(visit.statement is not other.statement for other in visits):
                _insert(visit, visits, with_stops)
                visit.nearest_stop = _aside_for(visit, asides) or visit.nearest_stop
    return visits


def up_to_failure(visits: list[Visit], witness: Witness) -> list[Visit]:
    """Without what follows a failing operation, which may lie on another branch."""
    last = witness.stops[-1]
    ends = [at for at, it in enumerate(visits) if it.has_stop(last)]
    return visits[: ends[0] + 1] if ends and last.event == "fails" else visits


def _changed_visits(version: FileVersion) -> Iterator[Visit]:
    code = version.code
    for statement in version.whole_statements:
        if not isinstance(statement, ast.Pass | ast.Import | ast.ImportFrom):
            start = code.span(statement).start
            yield Visit(
                version, nesting_at(code, Span(code.path, start, start + 1)), is_whole_change=True
            )
    for span in version.edited:
        if (nesting := nesting_at(code, span)) and (visit := Visit(version, nesting)).edits:
            yield visit


def _insert(visit: Visit, visits: list[Visit], with_stops: list[Visit]) -> None:
    """Put a statement that has no stop among the others of its function."""
    start = visit.code.span(visit.statement).start
    near = [other for other in with_stops if other.frame == visit.frame]
    earlier = [other for other in near if other.origin < visit.origin]
    if near:
        visit.nearest_stop = (earlier[-1] if earlier else near[0]).nearest_stop
    same_frame = [at for at, other in enumerate(visits) if other.frame == visit.frame]
    above = [at for at in same_frame if visit.code.span(visits[at].statement).start < start]
    below = [at for at in same_frame if at not in above]
    if above and visits[above[-1]].event != "passed":
        visits.insert(above[-1] + 1, visit)
    elif below:
        visits.insert(below[0], visit)
    else:
        # It runs after the call in which the bug shows, or in a function that has no part in it.
        fails = any(it.event == "fails" for it in visits)
        visits.insert(len(visits) if above or (fails and visit.edits) else 0, visit)


def _aside_for(visit: Visit, asides: Sequence[Stop]) -> Stop | None:
    """The nearest further use in the statement's function, unless the trail passes there."""
    old = visit.version.old
    same_frame = [
        stop
        for stop in asides
        if stop.span.path == old.path
        and Visit(visit.version, nesting_at(old, stop.span)).frame == visit.frame
    ]
    nearest = min(same_frame, key=lambda stop: abs(stop.span.start - visit.origin), default=None)
    return (
        nearest
        if nearest and (visit.nearest_stop is None or visit.old_span.contains(nearest.span))
        else None
    )
