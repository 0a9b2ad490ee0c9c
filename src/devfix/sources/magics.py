"""Turn an IPython cell into Python and back, line for line.

What is not Python moves into a marked comment on its own line. An edit that moves a statement
takes its comments along, so `unmask` can put the magic back wherever the line ends up.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest

from devfix.data.code import Code
from devfix.sources.source import split_lines

# The comment holds the whole line, or the magic that stood in front of the line's Python.
_LINE = "  #<line>"
_PREFIX = "  #<prefix>"
# The value is used, since to time a move and drop its result is no bug.
_BENCHMARK = " is None  #<benchmark>"
_REMARK = "#<remark>"
# This holds a pasted prompt, which stands in front of the indent.
_PROMPT = "  #<prompt>"

# Cell magics whose body runs in the notebook's own namespace. `%%timeit` has its own.
_PYTHON_BODY = {"time", "capture", "prun", "debug", "memit"}
_CELL_MAGIC = re.compile(r"(?:\s*#.*\n)*\s*%%(\w*)")
# IPython takes these without their "%" in a cell of one line, and users write them anywhere.
_AUTOMAGIC = re.compile(
    r"\s*(?:pip|conda|mamba|uv|cd|ls|ll|pwd|cat|cp|mv|rm|mkdir|env|run|load_ext|matplotlib)"
    r"[ \t]+[^\s=(].*\s*"
)
_TIMED = re.compile(r"%time[ \t]+(?=[^\s-])")
_BENCHMARKED = re.compile(
    r"(%timeit(?:[ \t]+-(?:[nrpv][ \t]*\w+|[a-z]+))*[ \t]+(?:[\w, ]+=(?!=)[ \t]*)?)(.*)"
)
_PROMPTED = re.compile(r"[ \t]*(?:>>>|\.\.\.|In \[\d+\]:|\.{3,}:)(?: |(?=[\r\n])|\Z)")
_FIRST_PROMPT = re.compile(r"(?:\s*#.*\n)*\s*(?:>>>|In \[\d+\]:) ")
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
    lines = split_lines(cell)
    # With a prompt gone, a lone carriage return could join the next line's end.
    if not _FIRST_PROMPT.match(cell) or any(line.endswith("\r") for line in lines):
        return "".join(_masked_lines(cell))
    prompts = [found[0] if (found := _PROMPTED.match(line)) else "" for line in lines]
    bare = "".join(map(str.removeprefix, lines, prompts))
    masked = split_lines("".join(_masked_lines(bare)))
    return "".join(_with_prompt(*pair) for pair in zip_longest(masked, prompts, fillvalue=""))


def unmask(python: str) -> str:
    return "".join(map(_unmasked, split_lines(python)))


def hidden_width(line: str) -> int:
    """How far to the right the Python on a masked line stands in the cell."""
    line, _, prompt = line.rstrip("\r\n").partition(_PROMPT)
    magic = line.partition(_PREFIX)[2] or line.partition(_BENCHMARK)[2].partition(_REMARK)[0]
    return len(prompt) + len(magic)


def _with_prompt(line: str, prompt: str) -> str:
    body = line.rstrip("\r\n")
    return f"{body}{_PROMPT}{prompt}{line[len(body) :]}" if prompt else line


def _masked_lines(cell: str) -> Iterator[str]:
    start = 0
    while start < len(cell):
        match = _REST_OF_MAGIC.match(cell, start)
        assert match is not None
        first, *continued = split_lines(match[0])
        indent, text, end = _parts(first)
        assigned = _ASSIGNED.match(text)
        stop = _end_of_statement(cell, start)
        is_command = _AUTOMAGIC.fullmatch(text) and not _statements(cell[start:stop].lstrip())
        if not (assigned or is_command or _ESCAPED.match(text)):
            yield cell[start:stop]
            start = stop
            continue
        timed = _TIMED.match(text)
        if timed and not continued and _statements(text[timed.end() :]):
            yield f"{indent}{text[timed.end() :]}{_PREFIX}{timed[0]}{end}"
        elif not continued and (benchmark := _benchmark(text)):
            yield f"{indent}{benchmark}{end}"
        else:
            stand_in = f"{assigned[1]} get_ipython()" if assigned else "pass"
            yield f"{indent}{stand_in}{_LINE}{text}{end}"
            for indent, text, end in map(_parts, continued):
                yield f"{indent}{_LINE}{text}{end}"
        start = match.end()


def _benchmark(text: str) -> str | None:
    """What `%timeit` evaluates. A name that it assigns is its own, and goes with the magic."""
    found = _BENCHMARKED.fullmatch(text)
    match _statements(found[2]) if found else []:
        case [ast.Expr(value=ast.Call() | ast.BinOp() | ast.Subscript()) as statement] if found:
            width = (statement.end_col_offset or 0) - statement.col_offset
            value = found[2].encode()[:width].decode(errors="ignore")
            return f"{value}{_BENCHMARK}{found[1]}{_REMARK}{found[2][len(value) :]}"
    return None


def _unmasked(line: str) -> str:
    if _PROMPT in line:
        body = line.rstrip("\r\n")
        rest, _, prompt = body.rpartition(_PROMPT)
        return prompt + _unmasked(rest + line[len(body) :])
    if _BENCHMARK in line:
        indent, text, end = _parts(line)
        value, _, hidden = text.partition(_BENCHMARK)
        magic, _, remark = hidden.partition(_REMARK)
        return indent + magic + value + remark + end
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


def _statements(text: str) -> list[ast.stmt]:
    """Of Python that could follow a semicolon, and so will stay on its line."""
    try:
        return Code("", f"pass; {text}").tree.body[1:]
    except (SyntaxError, ValueError):
        return []
