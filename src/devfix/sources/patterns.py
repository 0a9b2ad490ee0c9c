"""Patterns in the syntax of .gitignore, which also serves for devfix's own settings."""

from __future__ import annotations

import os
from collections.abc import Iterable


class Patterns:
    def __init__(self, folder: str, lines: Iterable[str]) -> None:
        """Raises `ValueError` for a malformed pattern."""
        from pathspec import GitIgnoreSpec

        self._prefix = os.path.join(folder, "")
        self._spec = GitIgnoreSpec.from_lines(lines)

    def verdict(self, path: str, is_folder: bool = False) -> bool | None:
        """True if the absolute path is matched, False if a `!` takes it back, else None."""
        if not path.startswith(self._prefix):
            return None
        return self._spec.check_file(path[len(self._prefix) :] + "/" * is_folder).include
