"""One statement of one version of a file, with what the analysis knows there."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from devfix.data.code import Code, Span
from devfix.data.findings import Event, Stop
from devfix.data.known import UNKNOWN, Known
from devfix.verify.source.versions import FileVersion

Function = ast.FunctionDef | ast.AsyncFunctionDef
# A file, then the names of the classes and functions around a statement.
Frame = tuple[str, ...]


@dataclass(eq=False)
class Visit:
    """One statement, with the stops of the bug's witness that lie in it."""

    version: FileVersion
    # The statement, last, and the statements around it.
    nesting: list[ast.stmt]
    stops: list[Stop] = field(default_factory=list)
    # The stop that tells what is known here, if this function has one.
    nearest_stop: Stop | None = None
    # The rewrite adds or removes the whole statement.
    is_whole_change: bool = False
    # What some expressions are taken for, by their source, whatever the analysis found.
    assumed: Mapping[str, Known] = field(default_factory=dict)

    @property
    def statement(self) -> ast.stmt:
        return self.nesting[-1]

    @property
    def code(self) -> Code:
        return self.version.code

    @property
    def event(self) -> Event | None:
        return self.stops[-1].event if self.stops else None

    @cached_property
    def definitions(self) -> list[Function | ast.ClassDef]:
        inside = self.nesting if self.event == "received" else self.nesting[:-1]
        return [node for node in inside if isinstance(node, Function | ast.ClassDef)]

    @cached_property
    def frame(self) -> Frame:
        return (self.code.path, *(node.name for node in self.definitions))

    @cached_property
    def origin(self) -> int:
        return self.version.origin(self.statement)

    @property
    def is_changed(self) -> bool:
        return bool(self.edits or self.is_whole_change)

    @property
    def where(self) -> str:
        return self.version.where(self.origin)

    @cached_property
    def edits(self) -> list[Span]:
        """The changed text in the statement; in a compound one, in its first line."""
        span = _header(self.code, self.statement)
        return [edit for edit in self.version.edited if span.contains(edit)]

    def has_stop(self, stop: Stop) -> bool:
        return any(it is stop for it in self.stops)

    def is_edited_between(self, start: int, end: int) -> bool:
        return any(it.start < end and start < it.end for it in self.edits)

    def node(self, stop: Stop, *others: Span) -> ast.expr | None:
        """The smallest expression that holds what was at the stop, and the other spans."""
        spans = [self.version.forward(stop.span), *others]
        span = Span(stop.span.path, min(s.start for s in spans), max(s.end for s in spans))
        found = expressions_at(self.code, span)
        return found[-1] if found else None

    def known(self, text: str) -> Known:
        """What the analysis found for an expression, by its source, here or else just before."""
        if text in self.assumed or self.nearest_stop is None:
            return self.assumed.get(text, UNKNOWN)
        found = self._evaluated.get(text, [])
        if not self.is_whole_change:
            # The last one, since the first may be the target of an assignment.
            own = [it for it in found if self.old_span.contains(it[0])][-1:]
        elif self.nearest_stop.event == "batch":
            own = [it for it in found if it[0].start >= self.nearest_stop.span.start][:1]
        else:
            own = []
        if own and own[0][1] != UNKNOWN:
            return own[0][1]
        if (known := self.nearest_stop.scope.get(text, UNKNOWN)) != UNKNOWN or own or not found:
            return known
        return min(
            found, key=lambda it: (it[0].start > self.origin, abs(it[0].start - self.origin))
        )[1]

    def before_rewrite(self) -> Visit:
        return replace(self, version=self.version.original, nesting=self.old_nesting)

    @cached_property
    def old_nesting(self) -> list[ast.stmt]:
        """The statement that was here before the rewrite, and those around it."""
        old = self.version.old
        return nesting_at(old, Span(old.path, self.origin, self.origin + 1))

    @cached_property
    def old_span(self) -> Span:
        old = self.version.old
        return _header(old, self.old_nesting[-1]) if self.old_nesting else Span(old.path, 0, 0)

    @cached_property
    def _evaluated(self) -> dict[str, list[tuple[Span, Known]]]:
        assert self.nearest_stop
        by_text: dict[str, list[tuple[Span, Known]]] = {}
        for span, known in sorted(self.nearest_stop.values.items(), key=lambda it: it[0]):
            if span.path == self.code.path:
                text = self.version.old.text[span.start : span.end]
                by_text.setdefault(text, []).append((span, known))
        return by_text


def nesting_at(code: Code, span: Span) -> list[ast.stmt]:
    """The statements that hold `span`, outermost first."""
    return [node for node in code.enclosing(span) if isinstance(node, ast.stmt)]


def expressions_at(code: Code, span: Span) -> list[ast.expr]:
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


def _header(code: Code, statement: ast.stmt) -> Span:
    """A simple statement, or the part of a compound one that comes before its body."""
    span, body = code.span(statement), getattr(statement, "body", None)
    return span._replace(end=code.span(body[0]).start - 1) if body else span
