"""The edits that add and move whole statements."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from devfix.code import Code, Span
from devfix.edits import Insert, MoveStatement, Patch
from devfix.rewrite.layout import Layout
from devfix.rewrite.patches import RewriteError, apply
from devfix.rewrite.sites import statement_at
from devfix.rewrite.transformers import indent_statements


class Statements:
    """Adds statement edits to the patches that the rest of a fix has made."""

    def __init__(self, code: Code, patches: Sequence[Patch]) -> None:
        self._code = code
        self._patches = list(patches)
        # For each statement that must start a line: the statement, and the lines to put above it.
        self._breaks: dict[Span, tuple[Layout, list[str]]] = {}

    def edit(self, edits: Sequence[Insert | MoveStatement]) -> list[Patch]:
        moved = [self._layout(edit.target) for edit in edits if isinstance(edit, MoveStatement)]
        leaving = {layout.node for layout in moved}
        if len(leaving) < len(moved):
            raise RewriteError("two edits move the same statement")
        texts = {layout.node: self._lift(layout) for layout in moved}
        refilled = set()
        for edit in edits:
            if isinstance(edit, Insert):
                anchor, after = self._layout(edit.target), edit.after
                source = (edit.code.rstrip("\n") + "\n").replace("\n", anchor.newline)
                lines = indent_statements(source, "", anchor.indent, anchor.step)
            else:
                anchor, after, target = self._layout(edit.before), False, self._layout(edit.target)
                if edit.before.path != edit.target.path or anchor.start >= target.start:
                    raise RewriteError("a statement can only move up in its own file")
                lines = indent_statements(texts[target.node], target.indent, anchor.indent)
            if leaving.intersection(anchor.site.path[:-1]):
                raise RewriteError("one edit moves the block that another adds to")
            self._insert(anchor, lines, after or _must_come_first(anchor))
            refilled.add(anchor.block[0])
        for layout in moved:
            emptied = leaving.issuperset(layout.block) and layout.block[0] not in refilled
            self._remove(layout, leave_pass=layout.nested and emptied and layout.index == 0)
        for joint, (layout, above) in self._breaks.items():
            self._patches.append(Patch(joint, layout.newline + "".join(above) + layout.indent))
        if moved and not self._code.text.endswith(("\n", "\r")):
            self._keep_last_line_open()
        return self._patches

    def _keep_last_line_open(self) -> None:
        """Where the last line moves away, the one above it takes its place, with no line end."""
        text, path = self._code.text, self._code.path
        removed = {p.span.end: p.span.start for p in self._patches if not p.text}
        end = len(text)
        while end in removed:
            end = removed.pop(end)
        start = end - 2 if text.endswith("\r\n", 0, end) else end - 1
        if text[start] in "\r\n" and not any(
            patch.text
            and Span(path, start, end).contains(patch.span._replace(start=patch.span.end))
            for patch in self._patches
        ):
            self._add(start, end, "")

    def _layout(self, span: Span) -> Layout:
        layout = Layout(statement_at(self._code, span))
        if layout.is_elif:
            raise RewriteError("an `elif` cannot be parted from its `if`")
        return layout

    def _insert(self, anchor: Layout, lines: str, after: bool) -> None:
        self._break_before(anchor.sibling(0))
        end = anchor.line_end
        if not after:
            if not self._break_before(anchor, lines):
                self._add(anchor.top, anchor.top, lines)
        elif end is None:
            self._break_before(anchor.sibling(anchor.index + 1), lines)
        elif self._code.text[end - 1] in "\r\n":
            self._add(end, end, lines)
        else:
            self._add(end, end, anchor.newline + lines.rstrip("\r\n"))

    def _break_before(self, layout: Layout, *lines: str) -> bool:
        """Where the statement shares a line with what comes before, give it a new one."""
        joint = layout.joint
        if joint:
            self._breaks.setdefault(joint, (layout, []))[1].extend(lines)
        return joint is not None

    def _extent(self, layout: Layout) -> tuple[int, int, bool]:
        """What goes when the statement moves, and whether that is whole lines."""
        end = layout.line_end
        if end is None or layout.joint:
            return layout.start, layout.end, False
        return layout.top, end, True

    def _lift(self, layout: Layout) -> str:
        """The statement as lines of its own, taking along the patches inside it."""
        start, end, whole_lines = self._extent(layout)
        inside = [p for p in self._patches if start <= p.span.start and p.span.end <= layout.end]
        self._patches = [patch for patch in self._patches if patch not in inside]
        text = apply(self._code.text[:end], inside)[start:]
        if not whole_lines:
            text = layout.indent + text
        return text if text.endswith(("\n", "\r")) else text + layout.newline

    def _remove(self, layout: Layout, leave_pass: bool) -> None:
        start, end, whole_lines = self._extent(layout)
        text = self._code.text
        if whole_lines:
            ending = layout.newline if text[end - 1] in "\r\n" else ""
            left = f"{layout.indent}pass{ending}" if leave_pass else ""
            if layout.nested and layout.index + 1 < len(layout.block):
                # Reach to the next statement, so that two fixes which together would empty the
                # block count as overlapping.
                reach = layout.sibling(layout.index + 1).top
                left, end = left + text[end:reach], reach
            self._add(start, end, left)
            return
        following = layout.sibling(layout.index + 1) if layout.line_end is None else None
        joint = layout.joint
        if not leave_pass and following and self._is_free(following.joint):
            self._add(start, following.start, "")
        elif not leave_pass and layout.index and joint and self._is_free(joint):
            self._add(joint.start, end, "")
        else:
            self._add(start, end, "pass")

    def _is_free(self, joint: Span | None) -> bool:
        return (
            joint is not None
            and joint not in self._breaks
            and not any(patch.span.contains(joint) for patch in self._patches)
        )

    def _add(self, start: int, end: int, text: str) -> None:
        self._patches.append(Patch(Span(self._code.path, start, end), text))


def _must_come_first(layout: Layout) -> bool:
    """Whether it is a docstring, which stops being one behind another statement."""
    node = layout.node
    return (
        layout.index == 0
        and isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Constant)
        and isinstance(node.value.value, str)
    )
