"""Finds what a rewrite changes that its snippet has left out, and so shows nothing about."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator

from devfix.analysis.index.syntax import flatten
from devfix.data.code import Span
from devfix.verify.source.statements import header_nodes
from devfix.verify.source.versions import FileVersion

_WORDS = (ast.Name, ast.Attribute, ast.Constant)


def first_unrun_change(versions: Iterable[FileVersion], copied: Collection[ast.AST]) -> str | None:
    """Its file and line. `copied` has the nodes of the rewritten files that the snippet holds."""
    for version in versions:
        # A patch may move the user's own text, or write it again.
        old = set(map(version.old.segment, _patched_words(version.original)))
        for word in _patched_words(version):
            if word not in copied and version.code.segment(word) not in old:
                return version.where(version.origin(word))
    return None


def _patched_words(version: FileVersion) -> Iterator[ast.expr]:
    """The names, attributes and constants in the text that the patches remove or add."""
    for statement in flatten(version.whole_statements):
        yield from (it for it in header_nodes(statement) if isinstance(it, _WORDS))
    for edit in version.edited:
        for root in version.code.enclosing(edit)[-1:] or version.code.tree.body:
            words = (it for it in ast.walk(root) if isinstance(it, _WORDS))
            yield from (it for it in words if _is_edited(it, version.code.span(it), edit))


def _is_edited(word: ast.expr, span: Span, edit: Span) -> bool:
    """Of `a.b`, only the `b` counts."""
    start = span.end - len(word.attr) if isinstance(word, ast.Attribute) else span.start
    return start < edit.end and edit.start < span.end
