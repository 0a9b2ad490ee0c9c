"""The lines that one fix changes, for its report."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from difflib import unified_diff

from devfix import rewrite
from devfix.data.edits import Patch
from devfix.engine.drafts import by_path
from devfix.engine.workspace import Workspace
from devfix.sources.source import common_start


def new_lines(workspace: Workspace, patches: Sequence[Patch]) -> tuple[str, ...]:
    """The lines that the patches change or add, as the author will see them."""
    lines = []
    for path, own in by_path(patches).items():
        old = workspace.store.current(path)
        new = old.with_python(rewrite.apply(old.python, own))
        shown = {}
        for patch in own:
            if patch.text.strip() or "\n" not in old.python[patch.span.start : patch.span.end]:
                # Where the patch's own text starts; insertions push `shift` past themselves.
                start = rewrite.shift(patch.span.start - 1, own) + 1 if patch.span.start else 0
                first = new.locate(start + len(patch.text) - len(patch.text.lstrip()))
                for line in range(patch.text.strip().count("\n") + 1):
                    shown[first.cell, first.line + line] = new.line(first.cell, first.line + line)
        lines += textwrap.dedent("\n".join(shown.values())).split("\n") if shown else []
    return tuple(lines)


def line_diff(workspace: Workspace, patches: Sequence[Patch]) -> tuple[str, ...]:
    """The whole lines that go and come, with one line around them, marked as in a patch."""
    lines: list[str] = []
    for path, own in by_path(patches).items():
        old = workspace.store.current(path)
        new = old.with_python(rewrite.apply(old.python, own))
        for cell in (cell for cell, text in old.texts.items() if text != new.texts[cell]):
            before, after = ([it.rstrip("\r\n") for it in one.lines(cell)] for one in (old, new))
            # difflib is slow on a long file, and the line above shows where an insertion goes.
            start = max(common_start(before, after) - 1, 0)
            end = common_start(before[:start:-1], after[:start:-1])
            before, after = (it[start : len(it) - end] for it in (before, after))
            hunks = list(unified_diff(before, after, n=1, lineterm=""))[3:]
            lines += [" ..." if line.startswith("@@") else line for line in hunks]
    return tuple(lines)
