"""The project that a file belongs to. Evidence comes from all of it, whichever files are named."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from itertools import islice

from devfix.analysis.index.file import is_package
from devfix.analysis.index.project import is_root
from devfix.sources.discovery import ancestors, walk

# A home folder can be a git repository too.
_MOST_FILES = 20_000


class Surroundings:
    def __init__(self, checked: Collection[str], excludes: Callable[[str, bool], bool]) -> None:
        """`checked` is read as it is at each question."""
        self._checked, self._excludes = checked, excludes
        self._named: list[str] = []
        self._marked: dict[str, str | None] = {}
        self._listed: dict[str, list[str]] = {}

    def name(self, folder: str) -> None:
        """A folder whose files are all checked. It is their project if nothing marks another."""
        self._named.append(folder)

    def refresh(self) -> None:
        self._marked.clear()
        self._listed.clear()

    def root_of(self, path: str) -> str:
        """Text that stands for no file, such as `<stdin>`, is a project of its own."""
        folder, name = os.path.split(path)
        if name.startswith("<"):
            return path
        if root := self._marked_root(folder) or min(self._holding(folder), key=len, default=None):
            return root
        return next(up for up in ancestors(folder) if not is_package(up) or up == os.sep)

    def files(self, root: str) -> list[str]:
        own = (path for path in self._checked if self.root_of(path) == root)
        return sorted({*own, *self.unchecked(root)})

    def unchecked(self, root: str) -> list[str]:
        if not os.path.isdir(root) or self._holding(root):
            return []
        if root not in self._listed:
            is_marked = self._marked_root(root) == root

            def is_outside(path: str, is_folder: bool) -> bool:
                # With no mark of a project, a folder may be /tmp: only its packages count.
                is_foreign = is_folder and (is_root(path) or not (is_marked or is_package(path)))
                return is_foreign or self._excludes(path, is_folder)

            self._listed[root] = list(islice(walk(root, is_outside, lambda *_: None), _MOST_FILES))
        return [path for path in self._listed[root] if path not in self._checked]

    def _holding(self, folder: str) -> list[str]:
        inner = os.path.join(folder, "")
        return [named for named in self._named if inner.startswith(os.path.join(named, ""))]

    def _marked_root(self, folder: str) -> str | None:
        if folder not in self._marked:
            parent = os.path.dirname(folder)
            above = self._marked_root(parent) if parent != folder else None
            self._marked[folder] = folder if is_root(folder) else above
        return self._marked[folder]
