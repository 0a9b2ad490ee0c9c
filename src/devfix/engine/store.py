"""The text of each file, read once, so that every stage sees the same one."""

from __future__ import annotations

from devfix.data.code import Code
from devfix.sources import Source, SourceError, read


class Store:
    def __init__(self) -> None:
        # From the disk, or from an editor or standard input in its place.
        self.originals: dict[str, Source] = {}
        # With fixes that are not written yet.
        self.drafts: dict[str, Source] = {}

    def original(self, path: str) -> Source:
        """Raises `SourceError`."""
        if path not in self.originals:
            self.originals[path] = read(path)
        return self.originals[path]

    def current(self, path: str) -> Source:
        return self.drafts.get(path) or self.original(path)

    def load(self, path: str) -> Code | None:
        try:
            return self.current(path).code()
        except SourceError:
            return None

    def size(self, path: str) -> int:
        return sum(map(len, self.current(path).texts.values()))


class Codes(dict[str, Code]):
    """The current code of any file. Its trees are shared for as long as this lives."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store

    def __missing__(self, path: str) -> Code:
        self[path] = self._store.current(path).code()
        return self[path]
