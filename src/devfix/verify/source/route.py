"""Which of the user's statements a snippet holds, and in what order."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from devfix.data.code import Code, Span
from devfix.data.edits import Patch
from devfix.data.findings import Event, Stop
from devfix.data.known import UNKNOWN, Known
from devfix.rewrite import apply, ordered, shift, unshift

Function = ast.FunctionDef | ast.AsyncFunctionDef
# A file, then the names of the classes and functions around a statement.
Frame = tuple[str, ...]


class Unsliceable(Exception):
    """No snippet can be made of this code. The message says why."""


class Version:
    """A file as it is before a rewrite, or after it."""

    def __init__(self, old: Code, patches: Sequence[Patch], new: Code | None = None) -> None:
        self.old = old
        self.code = new or old
        self.original = self
        self._applied = patches if new else ()
        # The text that the patches change: inside a statement, or as whole statements.
        self.edited: list[Span] = []
        self.whole: list[ast.stmt] = []

    @classmethod
    def pair(cls, old: Code, patches: Sequence[Patch]) -> tuple[Version, Version]:
        patches = ordered(patches)
        new = Code(old.path, apply(old.text, patches)) if patches else old
        before, after = cls(old, patches), cls(old, patches, new)
        after.original = before
        growth = 0
        for patch in patches:
            start = patch.span.start + growth
            added = Span(old.path, start, start + len(patch.text))
            growth += len(patch.text) - (patch.span.end - patch.span.start)
            gone, come = _statements_in(old, patch.span), _statements_in(new, added)
            before.whole += gone
            after.whole += come
            if not (gone or come):
                before.edited.append(patch.span)
                after.edited.append(added)
        return before, after

    def forward(self, span: Span) -> Span:
        """Where the text that was at `span` is now."""
        end = min(shift(span.end - 1, self._applied) + 1, shift(span.end, self._applied))
        return Span(span.path, shift(span.start, self._applied), end)

    def origin(self, node: ast.stmt) -> int:
        return unshift(self.code.span(node).start, self._applied)

    def lost(self, span: Span) -> bool:
        return any(patch.span.contains(span) for patch in self._applied)


@dataclass(eq=False)
class Visit:
    """One statement, with the stops that lie in it."""

    version: Version
    # The statement, last, and the statements around it.
    nest: list[ast.stmt]
    stops: list[Stop] = field(default_factory=list)
    # The stop that tells what is known here, if this function has one.
    guide: Stop | None = None
    # The rewrite adds or removes the whole statement.
    whole: bool = False
    # What some expressions are taken for, by their source, whatever the analysis found.
    assumed: Mapping[str, Known] = field(default_factory=dict)

    @property
    def statement(self) -> ast.stmt:
        return self.nest[-1]

    @property
    def code(self) -> Code:
        return self.version.code

    @property
    def event(self) -> Event | None:
        return self.stops[-1].event if self.stops else None

    @cached_property
    def definitions(self) -> list[Function | ast.ClassDef]:
        inside = self.nest if self.event == "received" else self.nest[:-1]
        return [node for node in inside if isinstance(node, Function | ast.ClassDef)]

    @cached_property
    def frame(self) -> Frame:
        return (self.code.path, *(node.name for node in self.definitions))

    @cached_property
    def origin(self) -> int:
        return self.version.origin(self.statement)

    @property
    def is_changed(self) -> bool:
        return bool(self.edits or self.whole)

    @property
    def where(self) -> str:
        """The file's name and the line, as they are before the rewrite."""
        # `ascii` keeps a line end in a file's name from ending a comment.
        name = ascii(os.path.basename(self.code.path))[1:-1]
        return f"{name}:{self.version.old.position(self.origin)[0]}"

    @cached_property
    def edits(self) -> list[Span]:
        """The changed text in the statement; in a compound one, in its first line."""
        span = _header(self.code, self.statement)
        return [edit for edit in self.version.edited if span.contains(edit)]

    def node(self, stop: Stop, *others: Span) -> ast.expr | None:
        """The smallest expression that holds what was at the stop, and the other spans."""
        spans = [self.version.forward(stop.span), *others]
        span = Span(stop.span.path, min(s.start for s in spans), max(s.end for s in spans))
        found = around(self.code, span)
        return found[-1] if found else None

    def known(self, text: str) -> Known:
        """What the analysis found for an expression, by its source, here or else just before."""
        if text in self.assumed or self.guide is None:
            return self.assumed.get(text, UNKNOWN)
        found = self._evaluated.get(text, [])
        if not self.whole:
            # The last one, since the first may be the target of an assignment.
            own = [it for it in found if self.old_span.contains(it[0])][-1:]
        elif self.guide.event == "batch":
            own = [it for it in found if it[0].start >= self.guide.span.start][:1]
        else:
            own = []
        if own and own[0][1] != UNKNOWN:
            return own[0][1]
        if (known := self.guide.scope.get(text, UNKNOWN)) != UNKNOWN or own or not found:
            return known
        return min(
            found, key=lambda it: (it[0].start > self.origin, abs(it[0].start - self.origin))
        )[1]

    def as_it_was(self) -> Visit:
        return replace(self, version=self.version.original, nest=self.old_nest)

    @cached_property
    def old_nest(self) -> list[ast.stmt]:
        """The statement that was here before the rewrite, and those around it."""
        old = self.version.old
        return nest_at(old, Span(old.path, self.origin, self.origin + 1))

    @cached_property
    def old_span(self) -> Span:
        old = self.version.old
        return _header(old, self.old_nest[-1]) if self.old_nest else Span(old.path, 0, 0)

    @cached_property
    def _evaluated(self) -> dict[str, list[tuple[Span, Known]]]:
        assert self.guide
        by_text: dict[str, list[tuple[Span, Known]]] = {}
        for span, known in sorted(self.guide.values.items(), key=lambda it: it[0]):
            if span.path == self.code.path:
                text = self.version.old.text[span.start : span.end]
                by_text.setdefault(text, []).append((span, known))
        return by_text


def route(
    stops: Sequence[Stop], asides: Sequence[Stop], versions: Mapping[str, Version]
) -> list[Visit]:
    """The statements at the stops and those that the rewrite changes, as they would run."""
    visits: list[Visit] = []
    gone: list[Visit] = []
    for stop in stops:
        version = versions[stop.span.path]
        old_nest = nest_at(version.old, stop.span)
        if not old_nest:
            raise Unsliceable("a stop of the bug's trail lies in no statement")
        span = version.old.span(old_nest[-1])
        if version.lost(span):
            gone.append(Visit(Version(version.old, ()), old_nest, [stop], stop))
            continue
        start = version.forward(span).start
        nest = nest_at(version.code, Span(span.path, start, start + 1))
        visit = Visit(version, nest, [stop], stop)
        for depth, node in enumerate(nest):
            if node in version.whole:
                visit.nest, visit.whole = nest[: depth + 1], True
        if visits and visits[-1].statement is visit.statement:
            visits[-1].stops.append(stop)
            visits[-1].guide = stop
        else:
            visits.append(visit)
    guides = [*visits, *gone]
    for version in versions.values():
        for visit in _patched(version):
            if all(visit.statement is not other.statement for other in visits):
                _place(visit, visits, guides)
                visit.guide = _aside_for(visit, asides) or visit.guide
    return visits


def _patched(version: Version) -> Iterator[Visit]:
    code = version.code
    for statement in version.whole:
        if not isinstance(statement, ast.Pass | ast.Import | ast.ImportFrom):
            start = code.span(statement).start
            yield Visit(version, nest_at(code, Span(code.path, start, start + 1)), whole=True)
    for span in version.edited:
        if (nest := nest_at(code, span)) and (visit := Visit(version, nest)).edits:
            yield visit


def _place(visit: Visit, visits: list[Visit], guides: list[Visit]) -> None:
    """Put a statement that has no stop among the others of its function."""
    start = visit.code.span(visit.statement).start
    near = [other for other in guides if other.frame == visit.frame]
    earlier = [other for other in near if other.origin < visit.origin]
    if near:
        visit.guide = (earlier[-1] if earlier else near[0]).guide
    fellows = [at for at, other in enumerate(visits) if other.frame == visit.frame]
    above = [at for at in fellows if visit.code.span(visits[at].statement).start < start]
    below = [at for at in fellows if at not in above]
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
    fellows = [
        stop
        for stop in asides
        if stop.span.path == old.path
        and Visit(visit.version, nest_at(old, stop.span)).frame == visit.frame
    ]
    nearest = min(fellows, key=lambda stop: abs(stop.span.start - visit.origin), default=None)
    return (
        nearest
        if nearest and (visit.guide is None or visit.old_span.contains(nearest.span))
        else None
    )


def nest_at(code: Code, span: Span) -> list[ast.stmt]:
    """The statements that hold `span`, outermost first."""
    return [node for node in code.enclosing(span) if isinstance(node, ast.stmt)]


def _statements_in(code: Code, span: Span) -> list[ast.stmt]:
    """The outermost statements that lie wholly in `span`."""
    found = []
    pending: list[ast.AST] = [code.tree]
    while pending:
        for node in ast.iter_child_nodes(pending.pop()):
            if isinstance(node, ast.stmt):
                own = code.span(node)
                if span.contains(own):
                    found.append(node)
                elif own.start < span.end and span.start < own.end:
                    pending.append(node)
            elif not isinstance(node, ast.expr):
                pending.append(node)
    return sorted(found, key=code.span)


def _header(code: Code, statement: ast.stmt) -> Span:
    """A simple statement, or the part of a compound one that comes before its body."""
    span, body = code.span(statement), getattr(statement, "body", None)
    return span._replace(end=code.span(body[0]).start - 1) if body else span


def around(code: Code, span: Span) -> list[ast.expr]:
    """The expressions that hold `span`, outermost first."""
    chain = code.enclosing(span)
    for depth, node in enumerate(chain):
        if isinstance(node, ast.JoinedStr):
            # Before Python 3.12 each part of an f-string has the span of the whole.
            inside = [it for it in ast.walk(node) if isinstance(it, ast.expr)]
            whole = code.span(node)
            chain[depth + 1 :] = [
                it for it in inside if (own := code.span(it)) != whole and own.contains(span)
            ]
            break
    return [node for node in chain if isinstance(node, ast.expr)]
