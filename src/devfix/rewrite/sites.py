"""Find the node that an edit names, with what encloses it."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

from devfix.code import Code, Span
from devfix.rewrite.patches import RewriteError

# What may stand between two tokens inside brackets.
BLANK = r"(?:[\s\\]|#[^\r\n]*(?=[\r\n]))*"
_CLOSING = re.compile(BLANK + r"\)")

Node = ast.expr | ast.stmt


@dataclass(frozen=True)
class Site:
    code: Code
    # From the outermost statement down to the node itself.
    path: tuple[Node, ...]

    @property
    def node(self) -> Node:
        return self.path[-1]

    @property
    def span(self) -> Span:
        return self.code.span(self.node)

    @property
    def parent(self) -> Site:
        return Site(self.code, self.path[:-1])

    @property
    def statement(self) -> Site:
        return self if isinstance(self.node, ast.stmt) else self.parent.statement

    @property
    def f_string(self) -> ast.JoinedStr | None:
        """The outermost f-string that holds the node."""
        return next((node for node in self.path[:-1] if isinstance(node, ast.JoinedStr)), None)

    @property
    def borrows_brackets(self) -> bool:
        """Whether this is the generator of `f(x for x in y)`, whose brackets are the call's."""
        return (
            isinstance(self.node, ast.GeneratorExp)
            and isinstance(self.parent.node, ast.Call)
            and self.span.end == self.parent.span.end
        )

    def bracketed(self) -> Span | None:
        """The span of the expression with the round brackets that only group it, if it has any."""
        path, start, end = self.span
        text = self.code.text
        closing = _CLOSING.match(text, end)
        opening = start - 1
        while opening > 0 and text[opening].isspace():
            opening -= 1
        if not closing or text[opening] != "(" or isinstance(self.parent.node, ast.ClassDef):
            return None
        if isinstance(self.parent.node, ast.Call) and closing.end() == self.parent.span.end:
            return None
        line, column = self.code.position(opening)
        if line != self.node.lineno and "#" in text[opening - column + 1 : opening]:
            return None  # that bracket may end a comment
        return Span(path, opening, closing.end())


def expression_at(code: Code, span: Span) -> Site:
    path: list[Node] = code.enclosing(span)
    statements = [node for node in path if isinstance(node, ast.stmt)]
    if statements != path:
        # A decorator lies outside the span of its definition.
        outermost = path[len(statements)]
        path[len(statements) : len(statements)] = [
            node
            for node in _statements_in(statements[-1] if statements else code.tree)
            if outermost in getattr(node, "decorator_list", ())
        ]
    for depth, node in enumerate(path):
        if isinstance(node, ast.JoinedStr) and code.span(node) != span:
            path[depth:] = _within_f_string(code, node, span)
            break
    for depth, node in enumerate(path):
        if isinstance(node, ast.expr) and code.span(node) == span:
            return Site(code, tuple(path[: depth + 1]))
    raise RewriteError("the text to change is not an expression")


def statement_at(code: Code, span: Span) -> Site:
    """The statement with that span, or the one that is only the expression with that span."""
    path = [node for node in code.enclosing(span) if isinstance(node, ast.stmt)]
    if path:
        last = path[-1]
        if span == code.span(last) or (
            isinstance(last, ast.Expr) and span == code.span(last.value)
        ):
            return Site(code, tuple(path))
    raise RewriteError("the text to change is not a statement")


def read_expression(source: str) -> ast.expr:
    """Parse an expression that may run over several lines."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(f"({source}\n)", mode="eval").body


def _statements_in(parent: ast.AST) -> Iterator[ast.stmt]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.stmt):
            yield node
        elif isinstance(node, (ast.ExceptHandler, ast.match_case)):
            yield from _statements_in(node)


def _within_f_string(code: Code, string: ast.JoinedStr, span: Span) -> list[Node]:
    # Before Python 3.12 every part has the span of the whole string, and some spans are wrong.
    pending: list[tuple[ast.AST, list[Node]]] = [(string, [])]
    while pending:
        node, path = pending.pop()
        if isinstance(node, ast.expr):
            path = [*path, node]
            if code.span(node) == span:
                if ast.dump(read_expression(code.segment(node))) == ast.dump(node):
                    return path
                break
        pending += [(child, path) for child in ast.iter_child_nodes(node)]
    raise RewriteError("this Python does not tell where the expression is in its f-string")
