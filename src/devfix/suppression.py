"""`# devfix: ignore[rule]` and `# devfix: ignore-file[rule]`: reading them, and adding them."""

from __future__ import annotations

import re
import tokenize
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from devfix.data.code import Code, Span
from devfix.rules.names import RULE_NAMES
from devfix.sources.source import Position, Source, split_lines

_DIRECTIVE = re.compile(r"#\s*devfix:\s*ignore(-file)?(?:\s*\[([^\]]*)\]|(?![\w-]|\s*\[))")


class Directive(NamedTuple):
    # The offset of the comment, and of the text that it covers.
    offset: int
    start: int
    end: int
    # None stands for every rule.
    rules: tuple[str, ...] | None


class _LineEnd(NamedTuple):
    """A line that can take a comment, and the lines for which that comment speaks."""

    line: int
    covers: range
    comment: tokenize.TokenInfo | None


def directives(source: Source) -> list[Directive]:
    if "devfix:" not in source.python:
        return []
    code = source.code()
    starts = [*code.line_starts, len(code.text) + 1]
    found = []
    for line, covers, comment in _line_ends(code):
        if comment is None:
            continue
        for match in _DIRECTIVE.finditer(comment.string):
            first, last = (1, len(starts)) if match[1] else (covers.start, covers.stop)
            rules = _rules(match)
            offset = starts[line - 1] + comment.start[1] + match.start()
            found.append(Directive(offset, starts[first - 1], starts[last - 1], rules))
    return found


def _rules(directive: re.Match[str]) -> tuple[str, ...] | None:
    if directive[2] is not None:
        return tuple(directive[2].replace(",", " ").split())
    # `ignore(rule)` and `ignore=rule`, as other tools have it, must not silence every rule.
    rest = directive.string[directive.end() :].partition("#")[0]
    words = re.findall(r"[\w-]+", rest)
    if rest[:1] in "(=" and words and all("-" in word or "_" in word for word in words):
        return tuple(words)  # a misspelt one gets its note
    named = tuple(word for word in words if word in RULE_NAMES)
    return named if named and named[0] == words[0] else None


def silences(found: Iterable[Directive], rule: str, span: Span) -> bool:
    return any(
        directive.start <= span.end
        and span.start < directive.end
        and (directive.rules is None or rule in directive.rules)
        for directive in found
    )


def add_ignores(source: Source, findings: Iterable[tuple[str, Span]]) -> Source:
    """The source with a comment that silences each rule at its span."""
    code = source.code()
    ends = list(_line_ends(code))
    wanted: dict[Position, set[str]] = defaultdict(set)
    commented = set()
    for rule, span in findings:
        line = code.position(span.start)[0]
        end = next(end for end in ends if end.line >= line)
        position = source.locate(code.line_starts[end.line - 1])
        wanted[position].add(rule)
        if end.comment:
            commented.add(position)
    lines = {cell: source.lines(cell) for cell in {position.cell for position in wanted}}
    for position, rules in wanted.items():
        cell, index = lines[position.cell], position.line - 1
        cell[index] = _with_ignore(cell[index], rules, position in commented)
    return source.with_texts({**source.texts, **{n: "".join(text) for n, text in lines.items()}})


def _with_ignore(line: str, rules: set[str], has_comment: bool) -> str:
    text = line.rstrip("\r\n")
    matches = [match for match in _DIRECTIVE.finditer(text) if match[2] and not match[1]]
    # With a quote after it, the match may lie in a string.
    if has_comment and matches and not re.search("['\"]", text[matches[-1].end() :]):
        end = matches[-1].end(2)
        return f"{line[:end].rstrip(', ')}, {', '.join(sorted(rules))}{line[end:]}"
    return f"{text.rstrip()}  # devfix: ignore[{', '.join(sorted(rules))}]{line[len(text) :]}"


def _line_ends(code: Code) -> Iterator[_LineEnd]:
    """A comment speaks for its line and for those that run into it by a backslash or a string.

    On the first or the last line of a statement, it speaks for the whole statement.
    """
    lines = (line.rstrip("\r\n") + "\n" for line in split_lines(code.text))
    statement: list[_LineEnd] = []
    comment, first, started, strings = None, 1, False, 0
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(lines.__next__):
            name = tokenize.tok_name[token.type]
            # From Python 3.12, an f-string's lines are tokens too.
            strings += name.endswith("STRING_START") - name.endswith("STRING_END")
            if name == "COMMENT":
                comment = token
            elif name not in ("NL", "NEWLINE"):
                started = True
            elif not strings:
                line = token.start[0]
                statement.append(_LineEnd(line, range(first, line + 1), comment))
                comment, first = None, line + 1
                if name == "NEWLINE" or not started:
                    whole = range(statement[0].covers.start, line + 1)
                    for edge in (0, -1):
                        statement[edge] = statement[edge]._replace(covers=whole)
                    yield from statement
                    statement, started = [], False
