"""The .ipynb format: read the cells, and change their source without touching another byte."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from devfix.sources.source import SourceError, split_lines

_GAP = re.compile(r"[ \t\r\n,:]*")
_STRING = re.compile(r'"([^"\\]*(?:\\.[^"\\]*)*)"')
_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u....|\\u....|\\.|.", re.DOTALL)


class Splice(NamedTuple):
    """New bytes for a range of the file."""

    start: int
    end: int
    data: bytes


def cells(data: bytes) -> list[str | None]:
    """The text of every cell, or None where it is not Python code."""
    try:
        notebook = json.loads(data.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise SourceError(f"not a notebook: invalid JSON at {where} ({error.msg})") from None
    except UnicodeDecodeError as error:
        raise SourceError(f"not a notebook: byte {error.start} is not UTF-8") from None
    if isinstance(notebook, dict) and "worksheets" in notebook:
        raise SourceError("notebook format 3 is not supported; save it again with Jupyter")
    try:
        is_python = _is_python(notebook.get("metadata") or {})
        return [_python_in(cell) if is_python else None for cell in notebook["cells"]]
    except (AttributeError, KeyError, TypeError):
        raise SourceError("not a notebook: it needs `cells`, each with a `source`") from None


def splices(data: bytes, changed: Mapping[int | None, str]) -> list[Splice]:
    """What to replace in a valid notebook to give the numbered cells new text."""
    # One character for each byte, so that the parser's offsets are the file's.
    raw = data.decode("latin-1")
    start = raw.index("{", len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0)
    found = []
    for number, (cell, _) in enumerate(_items(raw, _member(raw, start, "cells")[0]), 1):
        if number in changed:
            first, last = _member(raw, cell, "source")
            source = _respelled(data[first:last].decode(), changed[number], data.isascii())
            found.append(Splice(first, last, source.encode()))
    return found


def _is_python(metadata: dict[str, Any]) -> bool:
    kernel, language = (metadata.get(key) or {} for key in ("kernelspec", "language_info"))
    return "python" in (kernel.get("language") or language.get("name") or "python").lower()


def _python_in(cell: dict[str, Any]) -> str | None:
    editor = (cell.get("metadata") or {}).get("vscode") or {}
    if cell["cell_type"] != "code" or editor.get("languageId", "python") != "python":
        return None
    return "".join(cell["source"])


def _items(raw: str, start: int) -> Iterator[tuple[int, int]]:
    """The range of each value in the array at `start`, or of each key and value in the object."""
    decoder = json.JSONDecoder()
    end = start + 1
    while (gap := _GAP.match(raw, end)) and raw[gap.end()] not in "]}":
        end = decoder.raw_decode(raw, gap.end())[1]
        yield gap.end(), end


def _member(raw: str, start: int, name: str) -> tuple[int, int]:
    items = _items(raw, start)
    members = {json.loads(raw[a:b]): value for (a, b), value in zip(items, items, strict=True)}
    return members[name]


def _respelled(source: str, text: str, ascii_only: bool) -> str:
    """`text` as JSON, laid out and escaped as the old `source` is."""
    strings = list(_STRING.finditer(source))
    old = [json.loads(string[0]) for string in strings]
    spelling = {
        json.loads(f'"{written}"'): written
        for string in strings
        for written in _CHARACTER.findall(string[1])
    }
    kept = {line: string[0] for line, string in zip(old, strings, strict=True)}

    def quoted(line: str) -> str:
        spelt = (spelling.get(c) or json.dumps(c, ensure_ascii=ascii_only)[1:-1] for c in line)
        return kept.get(line) or f'"{"".join(spelt)}"'

    whole = "".join(old)
    if not source.startswith("["):
        return quoted(text)
    if not text:
        return "[]"
    if old == whole.splitlines(keepends=True):
        lines = text.splitlines(keepends=True)  # as Jupyter splits: also at form feeds
    elif len(old) == 1:
        lines = [text]
    else:
        lines = split_lines(text) + ([""] if old[-1] == "" else [])
    opening, closing = source[: strings[0].start()], source[strings[-1].end() :]
    between = source[strings[0].end() : strings[1].start()] if old[1:] else "," + opening[1:]
    return opening + between.join(map(quoted, lines)) + closing
