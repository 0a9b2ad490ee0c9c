"""Findings and fixes as text, for people and for other programs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

_STYLES = {
    "error": "1;31",
    "warning": "1;33",
    "possible": "1;34",
    "good": "32",
    "bad": "31",
    "strong": "1",
    "faint": "2",
    "margin": "36",
}
# A terminal would obey these, and the last few reorder the text around them.
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class Paint:
    def __init__(self, colour: bool) -> None:
        self._colour = colour

    def __call__(self, text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._colour and text else text


def printable(text: str) -> str:
    """Users' text as one line that does nothing to a terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def relative(path: str, folder: str | None = None) -> str:
    """The path from that folder, or else from the working folder, if it lies under it."""
    return path.removeprefix(os.path.join(folder or os.getcwd(), "")).replace(os.sep, "/")


def place(path: str, cell: int | None, *numbers: int | None) -> str:
    """`train.py:31:5`, or `train.ipynb:cell 3:2:5`."""
    parts = [relative(path), cell and f"cell {cell}", *numbers]
    return printable(":".join(str(part) for part in parts if part))


def counted(number: int, noun: str) -> str:
    ending = "" if number == 1 else "es" if noun.endswith("x") else "s"
    return f"{number:,} {noun}{ending}"


def listed(names: Iterable[str], most: int) -> str:
    every = list(map(printable, names))
    more = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + more
