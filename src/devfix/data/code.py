"""Python text with its syntax tree, and the one place where positions are converted."""

from __future__ import annotations

import ast
import re
import warnings
from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

# Python ends lines at these alone; `str.splitlines` also splits at form feeds.
_LINE_END = re.compile(r"\r\n|\r|\n")


class Span(NamedTuple):
    """A range of character offsets in the `Code.text` of the file at `path`."""

    path: str
    start: int
    end: int

    def contains(self, other: Span) -> bool:
        return self.path == other.path and self.start <= other.start and other.end <= self.end


class Code:
    """The Python that is analysed: a file's text, or a notebook's cells one after another."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text
        self._spans: dict[ast.AST, Span] = {}

    @cached_property
    def tree(self) -> ast.Module:
        """The syntax tree. Raises `SyntaxError` where the text does not parse."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the user's invalid escapes are not ours to report
            return ast.parse(self.text, self.path)

    @cached_property
    def line_starts(self) -> list[int]:
        if "\r" not in self.text:
            return [0, *accumulate([len(line) + 1 for line in self.text.split("\n")[:-1]])]
        return [0, *(end.end() for end in _LINE_END.finditer(self.text))]

    def offset(self, line: int, byte_column: int) -> int:
        """The offset of an `ast` position, whose column counts UTF-8 bytes."""
        start = self.line_starts[line - 1]
        prefix = self.text[start : start + byte_column]
        if prefix.isascii():
            return start + byte_column
        return start + len(prefix.encode()[:byte_column].decode())

    def position(self, offset: int) -> tuple[int, int]:
        """The line and the column in characters, both from 1."""
        line = bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1] + 1

    def span(self, node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> Span:
        if (found := self._spans.get(node)) is None:
            assert node.end_lineno is not None and node.end_col_offset is not None
            start = self.offset(node.lineno, node.col_offset)
            end = self.offset(node.end_lineno, node.end_col_offset)
            found = self._spans[node] = Span(self.path, start, end)
        return found

    def segment(self, node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> str:
        span = self.span(node)
        return self.text[span.start : span.end]

    def enclosing(self, span: Span) -> list[ast.expr | ast.stmt]:
        """The statements and expressions that hold `span`, outermost first."""
        found: list[ast.expr | ast.stmt] = []
        line = self.position(span.start)[0]
        pending = _children_near(self.tree, line)
        while pending:
            node = pending.pop()
            if not isinstance(node, (ast.expr, ast.stmt)):
                pending.extend(ast.iter_child_nodes(node))
            elif self.span(node).contains(span):
                found.append(node)
                pending = _children_near(node, line)
            else:
                # A definition's span starts after its decorators.
                pending.extend(getattr(node, "decorator_list", ()))
        return found


def _children_near(node: ast.AST, line: int) -> list[ast.AST]:
    """A node's children, but for the statements of its blocks that cannot hold the line."""
    found: list[ast.AST] = []
    for _, held in ast.iter_fields(node):
        if isinstance(held, list) and held and isinstance(held[0], ast.stmt):
            first = bisect_left(held, line, key=attrgetter("end_lineno"))
            # The next one may have a decorator there.
            found += held[first : bisect_right(held, line, key=attrgetter("lineno")) + 1]
        else:
            found += [
                it for it in (held if isinstance(held, list) else [held]) if isinstance(it, ast.AST)
            ]
    return found


def dotted_names(node: ast.AST) -> list[str] | None:
    """`a.b.c` as its three names; None for any other expression."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return [node.id, *reversed(parts)] if isinstance(node, ast.Name) else None


def dotted_text(node: ast.AST) -> str:
    """`a.b.c` as text; empty for any other expression."""
    return ".".join(dotted_names(node) or ())
