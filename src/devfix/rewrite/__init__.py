"""Turn the edits that rules ask for into patches that leave every other byte alone."""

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
