"""The message for a file that does not parse, which may only be too new for this Python."""

from __future__ import annotations

import re
import sys

from devfix.sources import Source

# The release that brought some syntax, and how a line with it looks.
_NEWER_SYNTAX = (
    ((3, 11), r"^\s*except\s*\*|\w\[[^\]]*(?<=[\[,])\s*\*\w|\*\w+\s*:\s*\*\w"),
    ((3, 12), r"^\s*type\s+\w+\s*(\[.*\])?\s*=|^\s*(async\s+)?(def|class)\s+\w+\s*\["),
    ((3, 12), r"""\b[rR]?[fF][rR]?(["'])(?:(?!\1).)*\{[^}]*(\1.*\1.*\}|\\.*\}|^\s*$)"""),
    ((3, 13), r"^\s*(type|(async\s+)?def|class)\s+\w+\s*\[[^\]]*=[^=]"),
    ((3, 14), r"""\b[rR]?[tT][rR]?["'].*\{"""),
    ((3, 15), r"^\s*lazy\s+(import|from)\s"),
)


def cannot_parse(error: SyntaxError, source: Source, cell: int | None) -> str:
    message = f"cannot parse: {error.msg}"
    line = source.line(cell, error.lineno or 0)[:500]
    needed = [version for version, pattern in _NEWER_SYNTAX if re.search(pattern, line)]
    if needed and max(needed) > sys.version_info:
        message += (
            f"; this looks like Python 3.{max(needed)[1]} syntax, which is newer than the "
            f"Python 3.{sys.version_info.minor} that runs devfix: install devfix under that one"
        )
    return message
