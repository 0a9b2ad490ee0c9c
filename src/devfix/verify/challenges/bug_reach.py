"""Whether a run can get past the bug, and so may work today."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from devfix.analysis.index.memory import is_counted_by_caller
from devfix.analysis.index.syntax import flatten, is_main_guard
from devfix.data.code import Span
from devfix.data.findings import Witness
from devfix.verify.source.flow import enclosing_blocks
from devfix.verify.source.statements import function_of
from devfix.verify.source.versions import FileVersion
from devfix.verify.source.visits import Visit, nesting_at

_CHOICES = (ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.Match)
_EXITS = (ast.Return, ast.Continue, ast.Break)


class BugReach:
    def __init__(self, witness: Witness, route: Sequence[Visit]) -> None:
        files = {it.code.path: it.version.original for it in route}
        # The failing operation, then each call around it. None is in a file off the route.
        self._spans = [witness.stops[-1].span, *witness.calls]
        self._levels = [_visit(files.get(it.path), it) for it in self._spans]

    def is_certain_in(self, call: Span) -> bool:
        """Whether the statement holds a call in which every way leads to the bug."""
        at = next((at for at, it in enumerate(self._spans) if at and call.contains(it)), None)
        return at is not None and not self._can_be_bypassed(at, None)

    def is_avoidable_after(self, start: Visit) -> bool:
        frames = [it and it.frame for it in self._levels]
        depth = frames.index(start.frame) + 1 if start.frame in frames else len(frames)
        return self._can_be_bypassed(depth, start)

    def _can_be_bypassed(self, depth: int, start: Visit | None) -> bool:
        for level, span in zip(self._levels[:depth], self._spans, strict=False):
            if level is not None:
                since = start.origin if start and start.frame == level.frame else -1
                if any(level.code.span(it).start > since for it in _choices_and_exits(level, span)):
                    return True
        return False


def _visit(version: FileVersion | None, span: Span) -> Visit | None:
    nesting = nesting_at(version.code, span) if version else []
    return Visit(version, nesting) if version and nesting else None


def _choices_and_exits(visit: Visit, span: Span) -> Iterator[ast.stmt | ast.expr]:
    """The choices around the span in its function, and the exits above it."""
    around = visit.code.enclosing(span)
    inside = around[around.index(visit.definitions[-1]) :] if visit.definitions else around
    yield from (it for it in inside if isinstance(it, _CHOICES) and not is_main_guard(it))
    yield from (it for it in visit.nesting[:-1] if is_counted_by_caller(it, function_of(visit)))
    for _, block, at in enclosing_blocks(visit):
        yield from (it for it in flatten(block[:at]) if isinstance(it, _EXITS))
