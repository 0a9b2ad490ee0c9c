"""Turn an IPython cell into Python and back, line for line.

What is not Python moves into a marked comment on its own line. An edit that moves a statement
takes its comments along, so `unmask` can put the magic back wherever the line ends up.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from devfix.code import Code
from devfix.sources.source import split_lines

# The comment holds the whole line, or the magic that stood in front of the line's Python.
_LINE = "  #<line>"
_PREFIX = "  #<prefix>"

# Cell magics whose body runs in the notebook's own namespace. `%%timeit` has its own.
_PYTHON_BODY = {"time", "capture", "prun", "debug", "memit"}
_CELL_MAGIC = re.compile(r"(?:\s*#.*\n)*\s*%%(\w*)")
# IPython takes these without their "%" in a cell of one line.
_AUTOMAGIC = re.compile(
    r"\s*(?:pip|conda|mamba|uv|cd|ls|ll|pwd|cat|cp|mv|rm|mkdir|env|run|load_ext|matplotlib)"
    r"[ \t]+[^\s=(].*\s*"
)
_TIMED = re.compile(r"%time[ \t]+(?=[^\s-])")
_ESCAPED = re.compile(r"[%!?,;/]|[\w.*\[\]]+\?\??\s*$")
_ASSIGNED = re.compile(r"([\w.,*()\[\] \t]+=)[ \t]*(?:!|%\w)")
_TOKEN = re.compile(
    r"""
      \#[^\r\n]*
    | '''(?:[^\\]|\\.)*?''' | \"\"\"(?:[^\\]|\\.)*?\"\"\"
    | '(?:[^\\'\r\n]|\\\r\n|\\.)*' | "(?:[^\\"\r\n]|\\\r\n|\\.)*"
    | \\(?:\r\n|.)
    | (?P<open>[(\[{]) | (?P<close>[)\]}]) | (?P<end>\r\n|\r|\n)
    """,
    re.VERBOSE | re.DOTALL,
)
_REST_OF_MAGIC = re.compile(r"(?:\\\r?\n|[^\r\n])*(?:\r\n|\r|\n)?")


@lru_cache(maxsize=1024)
def mask(cell: str) -> str | None:
    """The cell as Python with the same lines, or None if it is in another language."""
    magic = _CELL_MAGIC.match(cell)
    if (magic and magic[1] not in _PYTHON_BODY) or _AUTOMAGIC.fullmatch(cell):
        return None
    return "".join(_masked_lines(cell))


def unmask(python: str) -> str:
    return "".join(map(_unmasked, split_lines(python)))


def hidden_width(line: str) -> int:
    """How far to the right the Python on a masked line stands in the cell."""
    return len(line.partition(_PREFIX)[2].rstrip("\r\n"))


def _masked_lines(cell: str) -> Iterator[str]:
    start = 0
    while start < len(cell):
        match = _REST_OF_MAGIC.match(cell, start)
        assert match is not None
        first, *continued = split_lines(match[0])
        indent, text, end = _parts(first)
        assigned = _ASSIGNED.match(text)
        if not assigned and not _ESCAPED.match(text):
            stop = _end_of_statement(cell, start)
            yield cell[start:stop]
            start = stop
            continue
        timed = _TIMED.match(text)
        if timed and not continued and _is_simple(text[timed.end() :]):
            yield f"{indent}{text[timed.end() :]}{_PREFIX}{timed[0]}{end}"
        else:
            stand_in = f"{assigned[1]} get_ipython()" if assigned else "pass"
            yield f"{indent}{stand_in}{_LINE}{text}{end}"
            for indent, text, end in map(_parts, continued):
                yield f"{indent}{_LINE}{text}{end}"
        start = match.end()


def _unmasked(line: str) -> str:
    if _LINE in line:
        before, _, original = line.partition(_LINE)
        return _parts(before)[0] + original
    indent, text, end = _parts(line)
    python, _, prefix = text.partition(_PREFIX)
    return indent + prefix + python + end


def _parts(line: str) -> tuple[str, str, str]:
    """A line's indent, text and end."""
    body = line.rstrip("\r\n")
    text = body.lstrip(" \t\f")
    return body[: len(body) - len(text)], text, line[len(body) :]


def _end_of_statement(cell: str, start: int) -> int:
    """A "%" or "!" inside brackets or a string starts no magic, so those are stepped over."""
    depth = 0
    for token in _TOKEN.finditer(cell, start):
        depth += (token.lastgroup == "open") - (token.lastgroup == "close")
        if token.lastgroup == "end" and depth <= 0:
            return token.end()
    return len(cell)


def _is_simple(statement: str) -> bool:
    """Whether this is Python that could follow a semicolon, and so will stay on its line."""
    try:
        return len(Code("", f"pass; {statement}").tree.body) > 1
    except (SyntaxError, ValueError):
        return False
