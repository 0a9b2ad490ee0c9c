"""A notebook's cells, one after another, as one piece of Python."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache

from devfix.data.code import Code
from devfix.sources import magics
from devfix.sources.source import Position, Source, SourceError

# A statement starts each cell: a comment would travel with the statement below it.
# IPython allows a cell to be indented as a whole, and then the statement opens a block.
_HEADER = re.compile(r"(?<![^\r\n])(?:pass|if True:)  #<cell>(\d+)\r?\n")
_INDENTED = re.compile(r"(?:[ \t]*(?:#[^\r\n]*)?\r?\n)*[ \t]+[^\s#]")
_LAST_LINE_END = re.compile(r"\r?\n\Z")


class Notebook(Source):
    @classmethod
    def of(cls, path: str, cells: Sequence[str | None]) -> Notebook:
        """From all of the cells in order, with None for each that is not Python code."""
        return cls(path, {n: text for n, text in enumerate(cells, 1) if text is not None})

    @cached_property
    def python(self) -> str:
        return "".join(
            f"{_opening(body)}  #<cell>{cell}{self._newline}{body}{self._newline}"
            for cell, body in self._bodies.items()
            if _syntax_error(body) is None
        )

    @property
    def broken_cells(self) -> dict[int, SyntaxError]:
        errors = ((cell, _syntax_error(body)) for cell, body in self._bodies.items())
        return {cell: error for cell, error in errors if error is not None}

    def locate(self, offset: int) -> Position:
        line, column = self._index.position(offset)
        after = bisect_right(self._headers, line, key=lambda header: header[0])
        header, cell = self._headers[after - 1]
        if line == header:
            # A span that takes in a line's end stops here.
            return self.locate(offset - column) if after > 1 else Position(cell, 1, 1)
        return Position(cell, line - header, column + self._hidden_width(line))

    def offset(self, position: Position) -> int | None:
        for header, cell in self._headers:
            if cell == position.cell and position.line <= len(self.lines(cell)):
                line = header + position.line
                column = position.column - 1 - self._hidden_width(line)
                return self._index.line_starts[line - 1] + column if column >= 0 else None
        return None

    def with_python(self, python: str) -> Source:
        old, new = _split(self.python), _split(python)
        if list(old) != list(new) or not _HEADER.match(python):
            raise SourceError("the edit would join or reorder cells")
        texts = dict(self.texts)
        for cell, body in new.items():
            if body != old[cell]:
                texts[cell] = magics.unmask(body)
                if magics.mask(texts[cell]) != body or _syntax_error(body):
                    raise SourceError(f"the edit does not fit the magics of cell {cell}")
        before, after = (sum(map(magics.count_timed, it.values())) for it in (old, new))
        if after < before:
            raise SourceError("the edit would take a statement out of what a magic times")
        edited = Notebook(self.path, texts)
        # Joining the cells again could differ by a blank line, and the patches' offsets must hold.
        edited.__dict__["python"] = python
        return edited

    def with_texts(self, texts: Mapping[int | None, str]) -> Source:
        return Notebook(self.path, texts)

    @cached_property
    def _bodies(self) -> dict[int, str]:
        masked = ((cell, magics.mask(text)) for cell, text in self.texts.items())
        return {cell: body for cell, body in masked if cell is not None and body}

    @cached_property
    def _newline(self) -> str:
        return "\r\n" if any("\r\n" in text for text in self.texts.values()) else "\n"

    @cached_property
    def _headers(self) -> list[tuple[int, int]]:
        """The line of each cell's header, and the cell's number."""
        found = _HEADER.finditer(self.python)
        return [(self._index.position(header.start())[0], int(header[1])) for header in found]

    def _hidden_width(self, line: int) -> int:
        starts = self._index.line_starts
        if line >= len(starts):
            return 0
        return magics.hidden_width(self.python[starts[line - 1] : starts[line]])


def _opening(body: str) -> str:
    return "if True:" if _INDENTED.match(body) else "pass"


def _split(python: str) -> dict[int, str]:
    _, *parts = _HEADER.split(python)
    return {
        int(cell): _LAST_LINE_END.sub("", body)
        for cell, body in zip(parts[::2], parts[1::2], strict=True)
    }


@lru_cache(maxsize=1024)
def _syntax_error(body: str) -> SyntaxError | None:
    try:
        # The statement at the end shows up a cell that stops at a backslash.
        _ = Code("", f"{_opening(body)}\n{body}\npass\n").tree
    except SyntaxError as error:
        line = min(max((error.lineno or 2) - 1, 1), body.count("\n") + 1)
        return SyntaxError(error.msg, ("", line, error.offset, error.text))
    except ValueError as error:
        return SyntaxError(str(error), ("", 1, 1, ""))
    return None
