"""Choose what libcst need not read. It is slow, and rejects some code that Python accepts."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from devfix.data.code import Code, Span
from devfix.data.edits import Patch
from devfix.rewrite.patches import RewriteError

PLACEHOLDER = re.compile(r"__devfix_(\d+)_(\d+)__")
# No transformer looks into one of these, unless it is the target.
_OPAQUE = (ast.BinOp, ast.BoolOp, ast.Call, ast.Dict, ast.List, ast.Set, ast.ListComp, ast.DictComp)
_MAX_DEPTH = 500
_WORD = re.compile(r"\w")
_FALSE_INDENT = re.compile(r"(?<![^\r\n])(?:[ \t\f]*\f(?=[ \t]*\S)|\\(?:\r\n?|\n))")


def elisions(code: Code, targets: Sequence[Span], whole: Sequence[Span]) -> Iterator[Patch]:
    """Patches that put a name in the place of code that holds no target and is not in `whole`."""
    lines = {code.position(target.start)[0] for target in targets}

    def is_needed(statement: ast.stmt) -> bool:
        first, last = _head(statement).lineno, statement.end_lineno or 0
        is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
        return is_future or any(first <= line <= last for line in lines)

    pending: list[ast.AST] = [code.tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.pattern):
            continue
        if isinstance(node, (ast.stmt, ast.expr)):
            span = code.span(node)
            if isinstance(node, ast.JoinedStr):
                _check_spans(code, node, [it for it in targets if span.contains(it) and it != span])
                continue
            if span in whole:
                continue
            if isinstance(node, _OPAQUE) and _can_be_elided(code, span, targets):
                yield _placeholder(span)
                continue
        fields = dict(ast.iter_fields(node))
        if isinstance(node, ast.FunctionDef) and (args := node.args.args):
            span = code.span(args[0])._replace(end=code.span(args[-1]).start)
            if not any(map(span.contains, targets)):
                yield Patch(span, "")
                del fields["args"]
        for value in fields.values():
            children = value if isinstance(value, list) else [value]
            if not (children and isinstance(children[0], ast.stmt)):
                pending += [it for it in children if isinstance(it, ast.AST)]
                continue
            for needed, run in groupby(children, is_needed):
                if needed:
                    pending += run
                else:
                    yield _elided(code, list(run))


def false_indents(code: Code) -> Iterator[Patch]:
    """Python skips a form feed or a lone backslash that starts a line. libcst trips on both."""
    for found in _FALSE_INDENT.finditer(code.text):
        span = Span(code.path, *found.span())
        if not any(isinstance(it, (ast.Constant, ast.JoinedStr)) for it in code.enclosing(span)):
            yield Patch(span, "")


def check_depth(code: Code) -> None:
    """libcst's parser overflows the stack, and ends the process, on a sum of thousands of terms."""
    level: list[ast.AST] = [code.tree]
    for _ in range(_MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise RewriteError("the code is nested too deeply to rewrite")


def _elided(code: Code, run: Sequence[ast.stmt]) -> Patch:
    start = code.span(_head(run[0])).start
    if _head(run[0]) is not run[0]:
        start = code.text.rindex("@", 0, start)
    is_elif = isinstance(run[0], ast.If) and code.text.startswith("elif", start)
    return _placeholder(code.span(run[-1])._replace(start=start), "else: " if is_elif else "")


def _head(statement: ast.stmt) -> ast.stmt | ast.expr:
    """A definition's own span starts after its decorators."""
    return next(iter(getattr(statement, "decorator_list", ())), statement)


def _placeholder(span: Span, prefix: str = "") -> Patch:
    return Patch(span, f"{prefix}__devfix_{span.start}_{span.end}__")


def _can_be_elided(code: Code, span: Span, targets: Sequence[Span]) -> bool:
    """A transformer must see the comments that it drops, and a name must not touch a keyword."""
    _, start, end = span
    return not (
        any(map(span.contains, targets))
        or (any(target.contains(span) for target in targets) and "#" in code.text[start:end])
        or _WORD.search(code.text[start - 1 : start] + code.text[end : end + 1])
    )


def _check_spans(code: Code, string: ast.JoinedStr, targets: Sequence[Span]) -> None:
    """Before Python 3.12 some parts of an f-string have the span of other text."""
    for node in ast.walk(string) if targets else ():
        if isinstance(node, ast.expr) and code.span(node) in targets:
            written = Code(code.path, f"({code.segment(node)}\n)").tree.body[0]
            if ast.dump(written) != ast.dump(ast.Expr(node)):
                raise RewriteError("this Python does not tell where it is in its f-string")
