"""What `os.scandir` gives under the layer."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from stat import S_IFDIR, S_IFLNK, S_IFMT, S_IFREG
from typing import Any


class Entry:
    """An `os.DirEntry`, which Python code cannot make."""

    __slots__ = ("_path", "_stat", "_untouched", "name", "path")

    def __init__(
        self,
        name: Any,
        path: Any,
        untouched: os.DirEntry[str] | None,
        stat: Callable[..., os.stat_result],
        absolute: str,
    ) -> None:
        self.name, self.path = name, path
        self._untouched, self._stat, self._path = untouched, stat, absolute

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return os.DirEntry

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        try:
            return self._stat(self._path, follow_symlinks=follow_symlinks)
        except OSError as error:
            error.filename = self.path
            raise

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(S_IFDIR, follow_symlinks)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._is(S_IFREG, follow_symlinks)

    def is_symlink(self) -> bool:
        return self._is(S_IFLNK, False)

    def is_junction(self) -> bool:
        return False

    def _is(self, kind: int, follow: bool) -> bool:
        entry = self._untouched
        if entry is not None and not entry.is_symlink():  # this asks the disk nothing
            return kind != S_IFLNK and (entry.is_dir() if kind == S_IFDIR else entry.is_file())
        try:
            return S_IFMT(self.stat(follow_symlinks=follow).st_mode) == kind
        except FileNotFoundError:
            return False


class Scan(Iterator[Entry]):
    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> Entry:
        return next(self._entries)

    def __enter__(self) -> Scan:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
