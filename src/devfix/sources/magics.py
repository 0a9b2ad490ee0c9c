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
# The magic stood behind the `=`, as in `y = %time f(x)`.
_INFIX = "  #<infix>"
# The value is used, since to time a move and drop its result is no bug.
_BENCHMARK = " is None  #<benchmark>"
_REMARK = "#<remark>"
# This holds a pasted prompt, which stands in front of the indent.
_PROMPT = "  #<prompt>"

# Cell magics whose body runs in the notebook's own namespace.
_PYTHON_BODY = {"time", "capture", "prun", "debug", "memit"}
_CELL_MAGIC = re.compile(r"(?:\s*#.*\n)*\s*%%(\w*)")
# IPython takes these without their "%" in a cell of one line, and users write them anywhere.
_AUTOMAGIC = re.compile(
    r"\s*(?:pip3?|conda|mamba|uv|cd|ls|ll|pwd|cat|cp|mv|rm|mkdir|env|run|load_ext|matplotlib)"
    r"[ \t]+[^\s=(].*\s*"
)
_TARGET = r"[\w.,*()\[\] \t]+=[ \t]*"
# Line magics that run their Python in the notebook's namespace. Only `%time` gives its value.
_TIMED = re.compile(rf"(?:%(?:prun|memit)|({_TARGET})?%time)[ \t]+(?=[^\s-])")
_TIMER = re.compile(r"%(?:time|prun|memit)")
_TIMEIT = r"%timeit(?:[ \t]+-(?:[nrpv][ \t]+\w+|\w+))*"
_BENCHMARKED = re.compile(rf"(?:{_TARGET})?{_TIMEIT}[ \t]+")
_BENCHMARKED_CELL = re.compile(rf"\s*%{_TIMEIT}[ \t]*\r?\n")
_PLAIN_WITH = re.compile(r"with [\w.]+\([^()]*\):")
_WORK = (ast.Call, ast.BinOp, ast.Subscript)
_IN_FRONT = "pass; "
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
    if _BENCHMARKED_CELL.match(cell):
        return "".join(_benchmarked_lines(cell))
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
    magic = line.partition(_PREFIX)[2] or line.partition(_INFIX)[2]
    magic = magic or line.partition(_BENCHMARK)[2].partition(_REMARK)[0]
    return len(prompt) + len(magic)


def unread_code(cell: str) -> str:
    """What a timer runs in the cell, of which the masked text has nothing."""
    is_timed = cell.lstrip().startswith("%%timeit")
    if (masked := mask(cell)) is None:
        return cell if is_timed else ""
    hidden = []
    for line in masked.splitlines():
        whole = line.partition(_LINE)[2]
        hidden.append(whole if is_timed or _TIMER.search(whole) else "")
        hidden += line.partition(_BENCHMARK)[2].split(_REMARK)
    return "\n".join(it.partition("#")[0] for it in hidden if it)


def count_timed(python: str) -> int:
    """How many statements of a masked cell stand behind a line magic."""
    timed = (line for line in python.splitlines() if _PREFIX in line or _INFIX in line)
    return sum(len(_statements(line.strip())) for line in timed)


def without_prompt(line: str) -> str:
    return line.removeprefix(found[0]) if (found := _PROMPTED.match(line)) else line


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
        if not continued and (python := _timed(text) or _benchmarked(text)):
            yield f"{indent}{python}{end}"
        else:
            stand_in = f"{assigned[1]} get_ipython()" if assigned else "pass"
            yield f"{indent}{stand_in}{_LINE}{text}{end}"
            for indent, text, end in map(_parts, continued):
                yield f"{indent}{_LINE}{text}{end}"
        start = match.end()


def _timed(text: str) -> str | None:
    found = _TIMED.match(text)
    if found is None:
        return None
    target = found[1] or ""
    python, magic = target + text[found.end() :], found[0].removeprefix(target)
    count = len(_statements(python))
    # Of several statements, the target gets the value of the last.
    fits = count == 1 if target else count > 0
    return f"{python}{_INFIX if target else _PREFIX}{magic}" if fits else None


def _benchmarked(text: str) -> str | None:
    found = _BENCHMARKED.match(text)
    return _measured(found[0], text[found.end() :]) if found else None


def _measured(magic: str, python: str) -> str | None:
    """The first value that `%timeit` computes, past calls such as `synchronize()`.

    A name that it assigns is its own, so the rest of the line goes with the magic.
    """
    for statement in _statements(python):
        match statement:
            case ast.Expr(value=ast.Call(args=[], keywords=[])) if ";" in _after(statement, python):
                continue
            case ast.Expr(value=value) | ast.Assign(value=value) if isinstance(value, _WORK):
                rest = _after(value, python)
                start, end = _column(python, value.col_offset), len(python) - len(rest)
                return f"{python[start:end]}{_BENCHMARK}{magic}{python[:start]}{_REMARK}{rest}"
        break
    return None


def _benchmarked_lines(cell: str) -> Iterator[str]:
    """A `%%timeit` cell as far as its first assignment, since the names in it are its own."""
    is_read = True
    for indent, text, end in map(_parts, split_lines(cell)):
        if not is_read or text.startswith("%%"):
            yield f"{indent}{_LINE}{text}{end}"
        elif not text or text.startswith("#") or _PLAIN_WITH.fullmatch(text):
            yield f"{indent}{text}{end}"
        else:
            measured = _measured("", text)
            yield f"{indent}{measured or f'pass{_LINE}{text}'}{end}"
            is_read = bool(measured) and all(isinstance(it, ast.Expr) for it in _statements(text))


def _after(node: ast.expr | ast.stmt, python: str) -> str:
    return python[_column(python, node.end_col_offset or 0) :]


def _column(python: str, offset: int) -> int:
    """In characters of `python`, for a node that `_statements` gave."""
    return len(python.encode()[: offset - len(_IN_FRONT)].decode(errors="ignore"))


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
    if _INFIX in text:
        python, _, infix = text.partition(_INFIX)
        target = found[0] if (found := re.match(_TARGET, python)) else ""
        return indent + target + infix + python.removeprefix(target) + end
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
        return Code("", _IN_FRONT + text).tree.body[1:]
    except (SyntaxError, ValueError):
        return []
