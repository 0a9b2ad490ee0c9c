"""The files around a rewrite, which a proof reads and never runs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import islice

from devfix.analysis.index.file import File, is_package
from devfix.analysis.index.project import is_root
from devfix.data.code import Code
from devfix.sources import SourceError, read
from devfix.sources.discovery import ancestors, walk

_MOST_FILES = 20_000
# How many files an import is followed through, as by way of a package's `__init__`.
_FURTHEST = 3
_IMPORT = re.compile(
    r"^[ \t]*(?:from [\w. ]+ )?import (?:\([^)]*|.*)|import_module\(.*", re.MULTILINE
)


class Project:
    """Imports are matched by the last names of modules, so it finds too many files, not too few."""

    def __init__(self, codes: Mapping[str, Code]) -> None:
        self.codes = codes
        self._code = cache(self._read)
        self.index = cache(File)
        self._files = cache(_files_under)
        self._imports = cache(self._imported_names)
        self.importers = cache(self._importers)
        self.imported = cache(self._imported)

    def _importers(self, code: Code) -> list[Code]:
        """The other files that can reach what this one defines."""
        files, found = self._files_of_project(code), {code.path}
        for _ in range(_FURTHEST):
            names = set(map(_module_name, found))
            found |= {it for it in files if not names.isdisjoint(self._imports(it))}
        return [it for path in sorted(found - {code.path}) if (it := self._code(path))]

    def _imported(self, code: Code) -> list[Code]:
        """The other files that this one can reach, nearest first."""
        files, found = self._files_of_project(code), {code.path}
        for _ in range(_FURTHEST):
            names = {name for it in found for name in self._imports(it)}
            found |= {it for it in files if _module_name(it) in names}
        nearest = sorted(
            found - {code.path}, key=lambda it: (-len(os.path.commonpath([it, code.path])), it)
        )
        return [it for path in nearest if (it := self._code(path))]

    def _files_of_project(self, code: Code) -> list[str]:
        if not (os.path.isabs(code.path) and os.path.isfile(code.path)):
            return []
        above = list(ancestors(os.path.dirname(code.path)))
        roots = [*filter(is_root, above), *(it for it in above if not is_package(it))]
        return self._files(roots[0])

    def _imported_names(self, path: str) -> set[str]:
        code = self._code(path)
        return set(re.findall(r"\w+", " ".join(_IMPORT.findall(code.text)))) if code else set()

    def _read(self, path: str) -> Code | None:
        with suppress(SourceError):
            try:
                return self.codes[path]
            except KeyError:
                return read(path).code()
        return None


def files_mentioning(codes: list[Code], *words: str) -> Iterator[Code]:
    """Those that have one of the words in their text, and parse."""
    for code in codes:
        if any(word in code.text for word in words):
            try:
                if code.tree:
                    yield code
            except (SyntaxError, ValueError):
                continue


def _files_under(root: str) -> list[str]:
    def is_outside(path: str, is_folder: bool) -> bool:
        # With no mark of a project, the root may be /tmp: only its packages count.
        return is_folder and (is_root(path) or not (is_root(root) or is_package(path)))

    return list(islice(walk(root, is_outside, lambda *_: None), _MOST_FILES))


def _module_name(path: str) -> str:
    folder, name = os.path.split(os.path.splitext(path)[0])
    return os.path.basename(folder) if name == "__init__" else name
