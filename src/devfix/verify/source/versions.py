"""A file before and after a rewrite, and where its text goes from one to the other."""

from __future__ import annotations

import ast
import os
from collections.abc import Sequence

from devfix.data.code import Code, Span
from devfix.data.edits import Patch
from devfix.rewrite import apply, ordered, shift, unshift


class FileVersion:
    """A file as it is before a rewrite, or after it."""

    def __init__(self, old: Code, patches: Sequence[Patch] = (), new: Code | None = None) -> None:
        self.old = old
        self.code = new or old
        self.original = self
        self._applied = patches if new else ()
        # The text that the patches change: inside a statement, or as whole statements.
        self.edited: list[Span] = []
        self.whole_statements: list[ast.stmt] = []

    @classmethod
    def pair(cls, old: Code, patches: Sequence[Patch]) -> tuple[FileVersion, FileVersion]:
        patches = ordered(patches)
        new = Code(old.path, apply(old.text, patches)) if patches else old
        before, after = cls(old, patches), cls(old, patches, new)
        after.original = before
        growth = 0
        for patch in patches:
            start = patch.span.start + growth
            added = Span(old.path, start, start + len(patch.text))
            growth += len(patch.text) - (patch.span.end - patch.span.start)
            gone, come = _statements_in(old, patch.span), _statements_in(new, added)
            before.whole_statements += gone
            after.whole_statements += come
            if not (gone or come):
                before.edited.append(patch.span)
                after.edited.append(added)
        return before, after

    def forward(self, span: Span) -> Span:
        """Where the text that was at `span` is now."""
        end = min(shift(span.end - 1, self._applied) + 1, shift(span.end, self._applied))
        return Span(span.path, shift(span.start, self._applied), end)

    def origin(self, node: ast.stmt | ast.expr) -> int:
        """The offset at which the node started before the rewrite."""
        return unshift(self.code.span(node).start, self._applied)

    def where(self, origin: int) -> str:
        """The file's name and the line of an offset, as they are before the rewrite."""
        # `ascii` keeps a line end in a file's name from ending a comment.
        name = ascii(os.path.basename(self.old.path))[1:-1]
        return f"{name}:{self.old.position(origin)[0]}"

    def lost(self, span: Span) -> bool:
        """Whether the rewrite has replaced all of this span of the old text."""
        return any(patch.span.contains(span) for patch in self._applied)


def _statements_in(code: Code, span: Span) -> list[ast.stmt]:
    """The outermost statements that lie wholly in `span`."""
    found = []
    pending: list[ast.AST] = [code.tree]
    while pending:
        for node in ast.iter_child_nodes(pending.pop()):
            if isinstance(node, ast.stmt):
                own = code.span(node)
                if span.contains(own):
                    found.append(node)
                elif own.start < span.end and span.start < own.end:
                    pending.append(node)
            elif not isinstance(node, ast.expr):
                pending.append(node)
    return sorted(found, key=code.span)
