"""A file's text as its author sees it, and the way to and from the Python that is analysed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from io import StringIO
from itertools import accumulate
from typing import NamedTuple

from devfix.data.code import Code


class SourceError(Exception):
    """A file cannot be read, changed or written. The message gives the cause."""


class Position(NamedTuple):
    """A place in a source. All count from 1, columns in characters; a script has no cell."""

    cell: int | None
    line: int
    column: int


class TextEdit(NamedTuple):
    start: Position
    end: Position
    text: str


class Source(ABC):
    """The text of a script or a notebook. It never changes, and it holds no syntax tree."""

    def __init__(self, path: str, texts: Mapping[int | None, str]) -> None:
        self.path = path
        # By cell number; a script's one text is under None.
        self.texts = texts

    @property
    @abstractmethod
    def python(self) -> str:
        """What the analysis reads. Spans are offsets in this."""

    @abstractmethod
    def locate(self, offset: int) -> Position:
        """Where the author sees an offset in `python`."""

    @abstractmethod
    def offset(self, position: Position) -> int | None:
        """The inverse of `locate`; None where the analysis does not read."""

    @abstractmethod
    def with_python(self, python: str) -> Source:
        """This source after an edit to `python`. Raises `SourceError` if it cannot hold it."""

    @abstractmethod
    def with_texts(self, texts: Mapping[int | None, str]) -> Source:
        """This source after an edit to what the author sees."""

    @property
    def broken_cells(self) -> dict[int, SyntaxError]:
        """The cells that the analysis passes over because they do not parse."""
        return {}

    def code(self) -> Code:
        """A new `Code` each time, so that a tree lives only as long as its user needs it."""
        return Code(self.path, self.python)

    def lines(self, cell: int | None) -> list[str]:
        return split_lines(self.texts[cell])

    def line(self, cell: int | None, number: int) -> str:
        """That line without its end; empty if there is none."""
        lines = self.lines(cell) if cell in self.texts else []
        return lines[number - 1].rstrip("\r\n") if 0 < number <= len(lines) else ""

    def edits_to(self, new: Source) -> list[TextEdit]:
        """Small edits, in order and apart, that turn this text into that of `new`."""
        edits = []
        for cell, text in self.texts.items():
            if new.texts[cell] != text:
                index = Code(self.path, text)
                for start, end, replacement in _differences(text, new.texts[cell]):
                    first, last = (Position(cell, *index.position(at)) for at in (start, end))
                    edits.append(TextEdit(first, last, replacement))
        return edits

    @cached_property
    def _index(self) -> Code:
        return self.code()


class Script(Source):
    def __init__(self, path: str, text: str) -> None:
        super().__init__(path, {None: text})

    @property
    def python(self) -> str:
        return self.texts[None]

    def locate(self, offset: int) -> Position:
        return Position(None, *self._index.position(offset))

    def offset(self, position: Position) -> int | None:
        starts = self._index.line_starts
        if position.line > len(starts):
            return None
        return starts[position.line - 1] + position.column - 1

    def with_python(self, python: str) -> Source:
        return Script(self.path, python)

    def with_texts(self, texts: Mapping[int | None, str]) -> Source:
        return Script(self.path, texts[None])


def split_lines(text: str) -> list[str]:
    """The lines as Python counts them, with their ends."""
    return StringIO(text, newline="").readlines()


def _differences(old: str, new: str) -> Iterator[tuple[int, int, str]]:
    from difflib import SequenceMatcher

    old_lines, new_lines = split_lines(old), split_lines(new)
    starts = [0, *accumulate(map(len, old_lines))]
    for tag, first, last, new_first, new_last in SequenceMatcher(
        None, old_lines, new_lines
    ).get_opcodes():
        if tag == "equal":
            continue
        if last - first == new_last - new_first:
            for line, changed in enumerate(new_lines[new_first:new_last], first):
                if changed != old_lines[line]:
                    yield _trimmed(starts[line], old_lines[line], changed)
        else:
            before, after = old_lines[first:last], new_lines[new_first:new_last]
            yield _trimmed(starts[first], "".join(before), "".join(after))


def _trimmed(start: int, old: str, new: str) -> tuple[int, int, str]:
    # No position lies between the two characters of a CRLF.
    head = len(old[: common_start(old, new)].removesuffix("\r"))
    tail = common_start(old[head:][::-1], new[head:][::-1])
    if tail and old[: len(old) - tail + 1].endswith("\r\n"):
        tail -= 1
    return start + head, start + len(old) - tail, new[head : len(new) - tail]


def common_start(old: Sequence[str], new: Sequence[str]) -> int:
    """How many characters, or lines, both start with."""
    differences = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differences, min(len(old), len(new)))
