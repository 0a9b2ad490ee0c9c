"""Turns the edits that rules ask for into patches that leave every other byte alone.

An *edit* (`devfix.data.edits`) says what to do to a node. A *patch* is new text for a span.
Start at `compose`, which takes the edits of one file through the rest:

- `elision` and `excerpt` cut the file down to what libcst must read, and map the result back.
- `inline` and `statements` have a transformer for each kind of edit. They build on `base`,
  and on `arguments` for calls, `precedence` for brackets and `blocks` for lines and comments.
- `differences` finds the smallest patches between the old text and the new.
- `patches` orders, applies and compares patches, without libcst.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from devfix.data.code import Code
from devfix.data.edits import Edit, Patch
from devfix.rewrite.patches import RewriteError, apply, ordered, overlap, shift, unshift

__all__ = ["RewriteError", "apply", "ordered", "overlap", "patches_for", "shift", "unshift"]


def patches_for(edits: Sequence[Edit], codes: Mapping[str, Code]) -> list[Patch]:
    """The patches for the edits of one fix, in order. Raises `RewriteError`."""
    from devfix.rewrite.compose import rewrite  # libcst is slow to import

    by_path: dict[str, list[Edit]] = {}
    for edit in dict.fromkeys(edits):
        by_path.setdefault(edit.target.path, []).append(edit)
    return [patch for path in sorted(by_path) for patch in rewrite(codes[path], by_path[path])]
