"""Where a statement sits among the lines of its file."""

from __future__ import annotations

import ast
import re

from devfix.code import Span
from devfix.rewrite.patches import RewriteError
from devfix.rewrite.sites import Site

_LINE_END = re.compile(r"\r\n|\r|\n")
_SPACE = r"(?:[ \t\f]|\\(?:\r\n|\r|\n))*"
_REST_OF_LINE = re.compile(rf"{_SPACE};?{_SPACE}(?:#[^\r\n]*)?(?:\r\n|\r|\n|\Z)")
# A comment that belongs to the file or to a cell, not to the statement under it.
_MARKER = re.compile(r"#(!| ?%%| In\[| ?@title|.*coding[:=]| *(fmt|ruff|flake8|mypy|devfix):)")


class Layout:
    def __init__(self, site: Site) -> None:
        assert isinstance(site.node, ast.stmt)
        self.site = site
        self.node = site.node
        self.code = site.code
        self.text = site.code.text
        self.block = self._block()
        self.index = self.block.index(self.node)

    def sibling(self, index: int) -> Layout:
        return Layout(Site(self.code, (*self.site.path[:-1], self.block[index])))

    @property
    def nested(self) -> bool:
        return len(self.site.path) > 1

    @property
    def start(self) -> int:
        """The offset of the first token, which may be a decorator's `@`."""
        for decorator in getattr(self.node, "decorator_list", ()):
            return self.text.rindex("@", 0, self.code.span(decorator).start)
        return self.site.span.start

    @property
    def end(self) -> int:
        return self.site.span.end

    @property
    def is_elif(self) -> bool:
        return isinstance(self.node, ast.If) and self.text.startswith("elif", self.start)

    @property
    def joint(self) -> Span | None:
        """What joins it to the statement or the header before it, where they share a line."""
        if self.index:
            previous = self.sibling(self.index - 1)
            if previous.line_end is None:
                return Span(self.code.path, previous.end, self.start)
        elif self.nested:
            header = re.compile(rf":({_SPACE})\Z")
            line = self.code.position(self.start)[0]
            while line > 1 and self._line(line - 1).endswith("\\"):
                if "#" in self._line(line - 1):
                    break
                line -= 1
            if found := header.search(self.text, self.code.line_starts[line - 1], self.start):
                return Span(self.code.path, *found.span(1))
        return None

    @property
    def line_start(self) -> int:
        return self.start - self.code.position(self.start)[1] + 1

    @property
    def line_end(self) -> int | None:
        """The offset after its last line; None where another statement follows on that line."""
        rest = _REST_OF_LINE.match(self.text, self.end)
        return rest.end() if rest else None

    @property
    def top(self) -> int:
        """Where its lines start, the comments directly above it included."""
        floor = self.block[self.index - 1].end_lineno or 0 if self.index else 0
        line = self.code.position(self.start)[0]
        while line - 1 > floor and self._is_own_comment(self._line(line - 1)):
            line -= 1
        # What opens a file, such as a licence, is about the file.
        return self.code.line_starts[line - 1] if line > 1 else self.line_start

    @property
    def indent(self) -> str:
        """The indentation of its block, or what that would be on lines of its own."""
        first = self.sibling(0)
        if first.joint:
            outer = self.site.parent.node
            header = outer.cases[0].pattern if isinstance(outer, ast.Match) else None
            if header:
                line = self._line(header.lineno)
                return line[: len(line) - len(line.lstrip())] + self.step
            return Layout(self.site.parent).indent + self.step
        return self.text[first.line_start : first.start].rpartition("\f")[2]

    @property
    def step(self) -> str:
        """One level of indentation, as the nearest block has it."""
        if self.nested:
            outer = Layout(self.site.parent)
            if self.sibling(0).joint or self.is_elif or isinstance(outer.node, ast.Match):
                return outer.step
            return self.indent[len(outer.indent) :]
        for index, node in enumerate(self.block):
            body = getattr(node, "body", None)
            if body:
                inner = Layout(Site(self.code, (self.block[index], body[0])))
                if not inner.joint:
                    return inner.indent
        return "    "

    @property
    def newline(self) -> str:
        """The line end of its line, or of the one before where the file stops short."""
        line = self.code.position(self.start)[0]
        found = _LINE_END.search(self.text, self.start) or _LINE_END.search(
            self.text, self.code.line_starts[max(line - 2, 0)]
        )
        return found.group() if found else "\n"

    def _line(self, line: int) -> str:
        starts = self.code.line_starts
        return self.text[starts[line - 1] : starts[line]].rstrip("\r\n")

    def _is_own_comment(self, line: str) -> bool:
        return line.startswith(self.indent + "#") and not _MARKER.match(line.lstrip())

    def _block(self) -> list[ast.stmt]:
        parent = self.site.parent.node if self.nested else self.code.tree
        holders = [parent, *getattr(parent, "handlers", ()), *getattr(parent, "cases", ())]
        for holder in holders:
            for field in ("body", "orelse", "finalbody"):
                block: list[ast.stmt] = getattr(holder, field, [])
                if self.node in block:
                    return block
        raise RewriteError("the statement is in no block")
