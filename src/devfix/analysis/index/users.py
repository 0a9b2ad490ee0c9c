"""Who uses what across files: imports, and the definitions that a program can reach by name."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial

from devfix.analysis.index.contents import Contents
from devfix.analysis.index.decorators import may_be_registered
from devfix.analysis.index.file import File
from devfix.analysis.index.project import Project, submodule
from devfix.analysis.index.syntax import DEFINITIONS, imported_modules, is_main_guard
from devfix.libraries import COMMON_PREFIXES, effect_of, pytorch

# With one of these, a program can reach a definition that it never names.
_LOOKS_UP = frozenset({"eval", "exec", "globals", "locals", "vars"})
_MAY_LOOK_UP = _LOOKS_UP | {"getattr", "__dict__"}
# With one of these, it can reach a file that it never names.
IMPORTS_BY_NAME = frozenset({"import_module", "__import__", "instantiate", "locate"})


def imported_files(project: Project, file: File) -> set[str]:
    """The project's files that this one imports, with the packages on the way to them."""
    found: set[str | None] = set()
    for statement in file.import_statements:
        level = getattr(statement, "level", 0)
        is_from = isinstance(statement, ast.ImportFrom)
        for module in imported_modules(statement):
            parts = module.split(".")
            for end in range(1, len(parts) + 1):
                found.add(path := project.locate(file.code.path, ".".join(parts[:end]), level))
            if is_from and path and (os.path.isdir(path) or path.endswith("__init__.py")):
                folder = path if os.path.isdir(path) else os.path.dirname(path)
                found.update(submodule(folder, [alias.name]) for alias in statement.names)
    return {path for path in found if path and path.endswith(".py")}


def closure(project: Project, path: str) -> list[File]:
    """The file, and all that it imports, directly or not."""
    paths, files = [path], []
    seen = {path}
    for each in paths:
        if file := project.file(each):
            files.append(file)
            new = imported_files(project, file) - seen
            seen |= new
            paths += sorted(new)
    return files


def users(project: Project, paths: Sequence[str], candidates: Iterable[str]) -> Iterator[str]:
    """The candidates whose analysis can lead into one of these files, the nearest first."""
    # One of the files themselves may pass on the names of another, as `__init__.py` does.
    codes = ((path, project.code(path)) for path in (*paths, *candidates))
    texts = {path: code.text for path, code in codes if code is not None}
    imports = cache(lambda file: imported_files(project, file))

    def importers(path: str, names: set[str]) -> Iterator[File]:
        module, folder = _module_name(path), os.path.dirname(path)
        for other, text in texts.items():
            is_inside = path.endswith("__init__.py") and other.startswith(folder)
            if other == path or not (module in text or is_inside):
                continue
            if any(word in text for word in ("import *", "import*", *names, *_MAY_LOOK_UP)):
                file = project.file(other)
                yield from [file] if file and path in imports(file) else []

    # For each file, those of its names that lead into the paths; and those not yet followed.
    offered = {path: set(file.binders) for path in paths if (file := project.file(path))}
    pending = {path: set(names) for path, names in offered.items()}
    found = set(paths)

    def leading_in() -> Iterator[tuple[File, set[str], set[str]]]:
        """Each user, the names that it may import, and those by which it gets there."""
        # A file that imports by name comes last, since it may well mean another.
        by_name = _importing_by_name(project, list(offered), texts)
        while True:
            while pending:
                path = next(iter(pending))
                names = pending.pop(path)
                for file in importers(path, names):
                    yield file, names, (names & file.words) or _ways_to_look_up(file)
            if (importer := next(by_name, None)) is None:
                return
            yield importer, set(), set(IMPORTS_BY_NAME)

    for file, names, named in leading_in():
        other = file.code.path
        if named and other not in found:
            found.add(other)
            yield other
        passed_on = names if "*" in file.binders else named & file.binders.keys()
        known = offered.setdefault(other, set())
        if new := (passed_on | _definitions_using(file, named)) - known:
            known |= new
            pending.setdefault(other, set()).update(new)


def _ways_to_look_up(file: File) -> set[str]:
    return set(_MAY_LOOK_UP) if file.mentions(*_MAY_LOOK_UP) and _looks_up(file.whole) else set()


def _importing_by_name(project: Project, paths: list[str], texts: dict[str, str]) -> Iterator[File]:
    """The files beside or above these that may import them without naming them."""
    for other, text in texts.items():
        folder = os.path.join(os.path.dirname(other), "")
        if any(it in text for it in IMPORTS_BY_NAME) and any(p.startswith(folder) for p in paths):
            file = project.file(other)
            if file is not None and file.mentions(*IMPORTS_BY_NAME):
                yield file


def _module_name(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.basename(folder) if name == "__init__.py" else name.rpartition(".")[0]


def _definitions_using(file: File, names: set[str]) -> set[str]:
    aliases = {alias for alias, name in file.imports.items() if name.rpartition(".")[2] in names}
    known = new = names | aliases
    while new:
        new = {
            name
            for name, binders in file.binders.items()
            if name not in known
            and any(file.contents(outer).mentions(*new) for _, outer in binders)
        }
        known = known | new
    return known & file.binders.keys()


class Reach:
    """What a program can reach, going by names alone. It may say yes wrongly."""

    def __init__(self, files: list[File]) -> None:
        self.paths = {file.code.path for file in files}
        self.words: set[str] = set()
        self.looks_up = False
        self._is_registered = cache(partial(may_be_registered, files=files))
        waiting: list[tuple[File, ast.ClassDef | None, ast.AST]] = []
        for file in files:
            for statement in file.code.tree.body:
                if isinstance(statement, ast.ClassDef):
                    waiting += [
                        (file, statement, item) for item in (*statement.bases, *statement.body)
                    ]
                elif isinstance(statement, DEFINITIONS):
                    waiting.append((file, None, statement))
                elif file is files[0] or not is_main_guard(statement):
                    self._take(file, file.contents(statement))
        self._reached: set[tuple[str, str | None, str]] = set()
        while ready := [each for each in waiting if self._is_reached(*each)]:
            waiting = [each for each in waiting if not self._is_reached(*each)]
            for file, cls, node in ready:
                self._reached.add(
                    (file.code.path, cls.name if cls else None, getattr(node, "name", ""))
                )
                self._take(file, file.contents(node))

    @property
    def imports_by_name(self) -> bool:
        return not IMPORTS_BY_NAME.isdisjoint(self.words)

    def reaches(self, path: str, cls: str | None, function: str) -> bool:
        if path not in self.paths:
            is_called = cls is None or function in self.words or _is_implicit(function)
            return self.imports_by_name and is_called
        return (path, cls, function) in self._reached

    def _take(self, file: File, contents: Contents) -> None:
        self.words |= contents.strings | {
            file.imports.get(n, n).rpartition(".")[2] for n in contents.names
        }
        # `torch.load` is no use of a method called `load`.
        own = (
            n for n in contents.attribute_nodes if not file.qualified(n).startswith(COMMON_PREFIXES)
        )
        self.words.update(node.attr for node in own)
        self.looks_up |= _looks_up(contents)

    def _is_reached(self, file: File, cls: ast.ClassDef | None, node: ast.AST) -> bool:
        outer = cls or node
        is_named = self.looks_up or self.imports_by_name or getattr(outer, "name", "") in self.words
        if not (is_named or self._is_registered(file, outer)):
            return False
        if cls is None or not isinstance(node, DEFINITIONS):
            return True
        return node.name in self.words or _is_implicit(node.name) or _has_hooks(file, cls)


def _looks_up(contents: Contents) -> bool:
    for call in contents.calls:
        name = getattr(call.func, "id", "")
        is_computed = len(call.args) > 1 and not isinstance(call.args[1], ast.Constant)
        if name in _LOOKS_UP or (name == "getattr" and is_computed):
            return True
    return "__dict__" in contents.attributes


def _is_implicit(method: str) -> bool:
    return method.startswith("__") or method in pytorch.FORWARD_METHODS or method == "backward"


def _has_hooks(file: File, cls: ast.ClassDef) -> bool:
    """Whether a library's base class may call methods that the project never names."""
    return any(effect_of(file.qualified(base)) is not None for base in cls.bases)
