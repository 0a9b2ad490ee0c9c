"""Columns as the client counts them: in the code units of the encoding agreed at the start."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from lsprotocol import types

from devfix.data.code import Code

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


@dataclass(frozen=True)
class Text:
    """A document's text. Lines and columns outside LSP's own types count from 1, in characters."""

    content: str
    encoding: str

    @cached_property
    def _index(self) -> Code:
        return Code("", self.content)  # Python and LSP end lines at the same three sequences

    @property
    def _mark(self) -> int:
        """The length of a byte order mark, which a client may count and the engine never sees."""
        return int(self.content.startswith("\ufeff"))

    @property
    def unmarked(self) -> str:
        return self.content[self._mark :]

    def to_client(self, line: int, column: int) -> types.Position:
        codec, width = _CODECS[self.encoding]
        before = self._line(line - 1)[: column - 1 + self._mark * (line == 1)]
        return types.Position(line - 1, len(before.encode(codec, "surrogatepass")) // width)

    def from_client(self, position: types.Position) -> tuple[int, int]:
        line, column = self._index.position(self._offset(position))
        return line, max(column - self._mark * (line == 1), 1)

    def changed(self, change: types.TextDocumentContentChangeEvent) -> Text:
        if not isinstance(change, types.TextDocumentContentChangePartial):
            return Text(change.text, self.encoding)
        start, end = self._offset(change.range.start), self._offset(change.range.end)
        return Text(self.content[:start] + change.text + self.content[end:], self.encoding)

    def _offset(self, position: types.Position) -> int:
        """A position past the end of its line, or of the text, means that end."""
        starts = self._index.line_starts
        if position.line >= len(starts):
            return len(self.content)
        codec, width = _CODECS[self.encoding]
        units = self._line(position.line).encode(codec, "replace")[: position.character * width]
        return starts[position.line] + len(units.decode(codec, "ignore"))

    def _line(self, index: int) -> str:
        start, end, *_ = *self._index.line_starts[index : index + 2], None, None
        return "" if start is None else self.content[start:end].rstrip("\r\n")
