"""From a file's bytes to a source, and back."""

from __future__ import annotations

import os
import stat
import tokenize
from io import BytesIO
from typing import TYPE_CHECKING

from devfix.sources.source import Script, Source, SourceError

if TYPE_CHECKING:
    from devfix.sources.ipynb import Splice

MEGABYTE = 1_000_000
# A syntax tree takes about a hundred times the memory of its text.
PYTHON_LIMIT = 10 * MEGABYTE
NOTEBOOK_LIMIT = 500 * MEGABYTE


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def read(path: str) -> Source:
    return decode(path, read_bytes(path))


def read_bytes(path: str) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise SourceError("cannot read: not a regular file")
        _limit(status.st_size, NOTEBOOK_LIMIT if is_notebook(path) else PYTHON_LIMIT, "the file")
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise SourceError(f"cannot read: {error.strerror}") from None


def decode(path: str, data: bytes) -> Source:
    source: Source
    if is_notebook(path):
        from devfix.sources import ipynb
        from devfix.sources.notebook import Notebook

        source = Notebook.of(path, ipynb.cells(data))
    else:
        try:
            source = Script(path, data.decode(_encoding(data)))
        except (SyntaxError, ValueError, LookupError) as error:
            raise SourceError(f"cannot decode: {error}") from None
    _limit(sum(map(len, source.texts.values())), PYTHON_LIMIT, "the code")
    return source


def encode(data: bytes, old: Source, new: Source) -> bytes:
    """`data`, which holds the text of `old`, with that of `new` in its place."""
    if decode(old.path, data).texts != old.texts:
        raise SourceError("the file has changed since it was read")
    if is_notebook(old.path):
        pieces, done = [], 0
        for start, end, replacement in notebook_splices(data, old, new):
            pieces += [data[done:start], replacement]
            done = end
        return b"".join([*pieces, data[done:]])
    encoding = _encoding(data)
    try:
        if old.python.encode(encoding) != data:
            raise SourceError(f"saving it as {encoding} would change bytes outside the edit")
        return new.python.encode(encoding)
    except UnicodeEncodeError as error:
        raise SourceError(f"{encoding} cannot hold {error.object[error.start]!r}") from None


def notebook_splices(data: bytes, old: Source, new: Source) -> list[Splice]:
    from devfix.sources import ipynb

    return ipynb.splices(data, {n: text for n, text in new.texts.items() if text != old.texts[n]})


def _encoding(data: bytes) -> str:
    return tokenize.detect_encoding(BytesIO(data).readline)[0]


def _limit(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise SourceError(
            f"too large: {what} is {size / MEGABYTE:.1f} MB, "
            f"and the limit is {limit // MEGABYTE} MB"
        )
