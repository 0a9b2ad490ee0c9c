"""The patch that `fix` would apply, for a reader and for `git apply`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from io import BytesIO

from devfix.display import Paint, printable, relative
from devfix.sources import Source, encode
from devfix.sources.discovery import repository
from devfix.sources.files import is_notebook, notebook_splices

_CONTEXT = 3
_STYLES = {"+": "good", "-": "bad", "@": "margin"}


def for_git(old: Source, new: Source, data: bytes) -> bytes:
    """The patch for the file whose bytes are `data`. Raises `SourceError`."""
    edited = encode(data, old, new)
    # git patches a file, not a link to it.
    path = os.path.realpath(old.path)
    if not is_notebook(old.path):
        # Latin-1 carries any bytes through, and git ends lines at "\n" alone.
        before, after = (
            [line.decode("latin-1") for line in BytesIO(one)] for one in (data, edited)
        )
        name = relative(path).lstrip("/")
        tab = "\t" * (" " in name)
        header = f"--- {_quoted('a/' + name)}{tab}\n+++ {_quoted('b/' + name)}{tab}\n"
        return os.fsencode(header) + "".join(_hunks(before, after)).encode("latin-1")
    # git takes the cells for a comment, and applies the few lines after them.
    from devfix.display.delta import binary_patch

    top = repository(os.getcwd())
    name = os.path.relpath(path, top).replace(os.sep, "/") if top else relative(path).lstrip("/")
    header = f"diff --git {_quoted('a/' + name)} {_quoted('b/' + name)}\n"
    return (
        for_reader(old, new, Paint(False)).encode(errors="backslashreplace")
        + os.fsencode(header)
        + binary_patch(data, edited, notebook_splices(data, old, new))
    )


def for_reader(old: Source, new: Source, paint: Paint) -> str:
    """The change as code, cell by cell."""
    lines = []
    for cell, text in old.texts.items():
        if text != new.texts[cell]:
            name = printable(relative(old.path).lstrip("/")) + (f":cell {cell}" if cell else "")
            lines += [paint(f"--- a/{name}", "strong"), paint(f"+++ b/{name}", "strong")]
            before, after = (
                [printable(line.rstrip("\r\n")) + "\n" for line in source.lines(cell)]
                for source in (old, new)
            )
            for line in _hunks(before, after, cell):
                lines.append(paint(line[:-1], _STYLES[line[0]]) if line[0] != " " else line[:-1])
    return "".join(f"{line}\n" for line in lines)


def _hunks(old: Sequence[str], new: Sequence[str], cell: int | None = None) -> Iterator[str]:
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        (_, start, _, new_start, _), (_, _, end, _, new_end) = group[0], group[-1]
        if cell is None:
            yield f"@@ -{_range(start, end)} +{_range(new_start, new_end)} @@\n"
        else:
            yield f"@@ cell {cell}, line {start + 1} @@\n"
        for tag, first, last, new_first, new_last in group:
            yield from _marked(" " if tag == "equal" else "-", old[first:last])
            yield from _marked("+", () if tag == "equal" else new[new_first:new_last])


def _marked(mark: str, lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line + ("" if line.endswith("\n") else "\n\\ No newline at end of file\n")


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _quoted(name: str) -> str:
    escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda match: f"\\{ord(match[0]):03o}", name)
    return name if escaped == name else f'"{escaped}"'
