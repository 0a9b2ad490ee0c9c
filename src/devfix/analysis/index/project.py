"""The project's files, read as they are needed, and where an import leads."""

from __future__ import annotations

import os
import sys
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator

from devfix import libraries
from devfix.analysis.index.file import File, is_package
from devfix.data.code import Code

# Trees are some 60 times the size of their text.
_CACHED_CHARACTERS = 8_000_000
_PACKAGING_FILES = ("pyproject.toml", "setup.py")
ROOT_MARKERS = (".git", *_PACKAGING_FILES)


class Project:
    def __init__(self, load: Callable[[str], Code | None]) -> None:
        self._load = load
        self._files: OrderedDict[str, File | None] = OrderedDict()
        self._characters = 0
        # What the last file needed, which an editor will need again at the next keystroke.
        self._used: set[str] = set()
        # Answers about a file, which outlast its tree.
        self._answers: dict[str, dict[Hashable, bool]] = {}
        self._located: dict[tuple[str, str, int], str | None] = {}

    def file(self, path: str) -> File | None:
        self._used.add(path)
        if path in self._files:
            self._files.move_to_end(path)
            return self._files[path]
        code = self._load(path)
        try:
            file = File(code) if code is not None and code.tree else None
        except (SyntaxError, ValueError, RecursionError):
            file = None  # reported when that file is checked itself
        self._keep(path, file)
        return file

    def code(self, path: str) -> Code | None:
        """A file's text, with no parsing."""
        known = self._files.get(path)
        return known.code if known else self._load(path)

    def asks(self, path: str, question: Callable[..., bool], *about: str, word: str = "") -> bool:
        """A question about a file that has `word` in its text, answered once until it changes."""
        answers, key = self._answers.setdefault(path, {}), (question, about)
        if key not in answers:
            code, was_kept = self.code(path), path in self._files
            file = self.file(path) if code is not None and word in code.text else None
            answers[key] = file is not None and question(file, *about)
            if not was_kept and self._characters > _CACHED_CHARACTERS:
                self._drop(path)
                self._used.discard(path)
        return answers[key]

    def adopt(self, code: Code) -> File:
        """The index of a file that is being checked, reusing its tree if it was imported."""
        known = self._files.get(code.path)
        if known is not None and known.code.text == code.text:
            return known
        file = File(code)
        if code.tree:
            self._keep(code.path, file)
        return file

    def _keep(self, path: str, file: File | None) -> None:
        self._drop(path)
        self._files[path] = file
        self._characters += len(file.code.text) if file else 0

    def _drop(self, path: str) -> None:
        if file := self._files.pop(path, None):
            self._characters -= len(file.code.text)

    def trim(self) -> None:
        """Call between files, so that one file's analysis sees one tree for each import."""
        while self._characters > _CACHED_CHARACTERS and len(self._files) > len(self._used):
            self._drop(next(iter(self._files)))
        self._used.clear()

    def forget(self, path: str) -> None:
        self._drop(path)
        self._answers.pop(path, None)
        self._located.clear()

    def locate(self, importer: str, module: str, level: int) -> str | None:
        """The file, or the folder of a namespace package, that an import names."""
        folder = os.path.dirname(importer)
        key = (folder, module, level)
        if key not in self._located:
            self._located[key] = _locate(folder, module.split(".") if module else [], level)
        return self._located[key]


def submodule(folder: str, parts: list[str]) -> str | None:
    path = os.path.join(folder, *parts)
    for candidate in (os.path.join(path, "__init__.py"), path + ".py"):
        if os.path.isfile(candidate):
            return candidate
    return path if os.path.isdir(path) else None


def _locate(folder: str, parts: list[str], level: int) -> str | None:
    if level:
        for _ in range(level - 1):
            folder = os.path.dirname(folder)
        return submodule(folder, parts)
    if parts[0] in libraries.NEVER_READ or parts[0] in sys.stdlib_module_names:
        return None
    for root in _roots(folder):
        found = submodule(root, parts)
        # A plain folder is a package only if there is Python in it: `datasets/` may hold data.
        if found and (found.endswith(".py") or any(n.endswith(".py") for n in os.listdir(found))):
            return found
    return None


def _roots(folder: str) -> Iterator[str]:
    """The folders that may be on the import path of a file in `folder`, nearest first."""
    plain_folders = 0
    while plain_folders < 3:
        yield folder
        if not is_package(folder):
            plain_folders += 1
            yield os.path.join(folder, "src")
        parent = os.path.dirname(folder)
        if parent == folder or is_root(folder):
            return
        folder = parent


def is_root(folder: str, markers: tuple[str, ...] = ROOT_MARKERS) -> bool:
    return any(os.path.exists(os.path.join(folder, marker)) for marker in markers)


def is_published(root: str, path: str) -> bool:
    """Whether the file is in a package that can be installed, and so has callers out of sight."""
    return is_package(os.path.dirname(path)) and is_root(root, _PACKAGING_FILES)
