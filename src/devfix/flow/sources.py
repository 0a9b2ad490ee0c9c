"""The project's files: where an import leads, and what each file defines at its top level."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import cached_property

from devfix.code import Code

# Trees are some 60 times the size of their text.
_CACHED_CHARACTERS = 8_000_000
# Flow has these built in, so a copy of one inside a project is not read.
_NEVER_READ = frozenset({"torch", "numpy", "torchvision"})
_ATTRIBUTE_STORE = re.compile(r"\.(\w+)(?:\[[^\]\n]*\])?\s*(?:,[\w., ]+|:[^=\n]+|[-+*/|])?=(?!=)")
_GLOBAL = re.compile(r"^[ \t]+global[ \t]+([\w, \t]+)", re.MULTILINE)


def blocks(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    """The blocks of a compound statement that run in its own scope."""
    if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        return
    for name in ("body", "orelse", "finalbody"):
        if block := getattr(statement, name, None):
            yield block
    for clause in getattr(statement, "handlers", None) or getattr(statement, "cases", ()):
        yield clause.body


def flatten(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Every statement that runs in the scope of `body`, in order."""
    pending = body[::-1]
    while pending:
        statement = pending.pop()
        yield statement
        if hasattr(statement, "body") or hasattr(statement, "cases"):
            for block in reversed(list(blocks(statement))):
                pending.extend(reversed(block))


def bound_names(statement: ast.stmt) -> Iterator[str]:
    """The names that a statement binds itself, leaving its blocks aside."""
    targets: list[ast.expr] = []
    if isinstance(statement, ast.Assign):
        targets = list(statement.targets)
    elif isinstance(statement, (ast.AugAssign, ast.AnnAssign, ast.For, ast.AsyncFor)):
        targets = [statement.target]
    elif isinstance(statement, (ast.With, ast.AsyncWith)):
        targets = [item.optional_vars for item in statement.items if item.optional_vars]
    elif isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        yield statement.name
    elif isinstance(statement, (ast.Import, ast.ImportFrom)):
        for alias in statement.names:
            yield alias.asname or alias.name.partition(".")[0]
    while targets:
        target = targets.pop()
        if isinstance(target, ast.Name):
            yield target.id
        elif isinstance(target, (ast.Tuple, ast.List)):
            targets.extend(target.elts)
        elif isinstance(target, ast.Starred):
            targets.append(target.value)


def is_main_guard(statement: ast.stmt) -> bool:
    return (
        isinstance(statement, ast.If)
        and isinstance(statement.test, ast.Compare)
        and isinstance(statement.test.left, ast.Name)
        and statement.test.left.id == "__name__"
    )


class Source:
    """A file, with what can be learnt of it without running flow."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.scans: dict[ast.AST, tuple[int, frozenset[str]]] = {}
        self._all_torch: dict[ast.AST, bool] = {}
        self._assigned: dict[ast.stmt, frozenset[str]] = {}
        self._statements: dict[ast.expr, ast.stmt] = {}

    def assigned_in(self, statement: ast.stmt) -> frozenset[str]:
        """The names that a statement binds, its blocks included."""
        names = self._assigned.get(statement)
        if names is None:
            inner = (self.assigned_in(child) for block in blocks(statement) for child in block)
            names = self._assigned[statement] = frozenset(bound_names(statement)).union(*inner)
        return names

    def statement_of(self, node: ast.expr) -> ast.stmt:
        if node not in self._statements:
            chain = self.code.enclosing(self.code.span(node))
            self._statements[node] = [each for each in chain if isinstance(each, ast.stmt)][-1]
        return self._statements[node]

    @cached_property
    def classes(self) -> list[tuple[ast.ClassDef, dict[str, ast.FunctionDef]]]:
        """Each top-level class with its methods."""
        return [
            (cls, {item.name: item for item in cls.body if isinstance(item, ast.FunctionDef)})
            for cls in flatten(self.code.tree.body)
            if isinstance(cls, ast.ClassDef)
        ]

    @cached_property
    def functions(self) -> dict[str, ast.FunctionDef]:
        return {s.name: s for s in self.code.tree.body if isinstance(s, ast.FunctionDef)}

    @cached_property
    def methods(self) -> dict[str, list[ast.FunctionDef]]:
        found: dict[str, list[ast.FunctionDef]] = {}
        for _, methods in self.classes:
            for name, method in methods.items():
                found.setdefault(name, []).append(method)
        return found

    @cached_property
    def module_methods(self) -> frozenset[ast.AST]:
        """The methods of the classes that have a `forward`."""
        return frozenset(m for _, all_ in self.classes if "forward" in all_ for m in all_.values())

    @cached_property
    def defined_names(self) -> frozenset[str]:
        return frozenset((*self.binders, *self.methods))

    @cached_property
    def binders(self) -> dict[str, list[tuple[ast.stmt, ast.stmt]]]:
        """For each global: the statements that bind it on import, each with its outermost."""
        found: dict[str, list[tuple[ast.stmt, ast.stmt]]] = {}
        for outer in self.code.tree.body:
            if not is_main_guard(outer):
                for statement in flatten([outer]):
                    for name in bound_names(statement):
                        found.setdefault(name, []).append((statement, outer))
        return found

    @cached_property
    def is_in_package(self) -> bool:
        return os.path.exists(os.path.join(os.path.dirname(self.code.path), "__init__.py"))

    @cached_property
    def minds_devices(self) -> bool:
        """Whether the file asks anywhere what device something is on."""
        return (
            re.search(r"\b(?!torch|args|opt|cfg|config)\w+\.device\b", self.code.text) is not None
        )

    @cached_property
    def rebound_globals(self) -> frozenset[str]:
        if "global " not in self.code.text:
            return frozenset()
        lines = _GLOBAL.findall(self.code.text)
        return frozenset(name.strip() for line in lines for name in line.split(","))

    @cached_property
    def attribute_stores(self) -> dict[str, list[int]]:
        """The lines on which each attribute name may be assigned."""
        found: dict[str, list[int]] = {}
        for match in _ATTRIBUTE_STORE.finditer(self.code.text):
            line = self.code.position(match.start())[0]
            for name in re.findall(r"\.(\w+)", match.group()):
                found.setdefault(name, []).append(line)
        return found

    @cached_property
    def _constructor_lines(self) -> frozenset[int]:
        """The lines of each `__init__`, and of the methods that nothing else calls."""
        lines: set[int] = set()
        for cls, methods in self.classes:
            constructor = self.text_of(methods["__init__"]) if "__init__" in methods else ""
            for name, method in methods.items():
                calls = constructor.count(f"self.{name}(") if name.startswith("_") else 0
                if name == "__init__" or (calls and calls == self.text_of(cls).count(f".{name}(")):
                    lines.update(range(method.lineno, (method.end_lineno or 0) + 1))
        return frozenset(lines)

    def is_all_torch(self, function: ast.stmt | ast.expr | None) -> bool:
        """Whether a function uses torch and not NumPy, so that what has a shape is a tensor."""
        if function is not None and function not in self._all_torch:
            text = self.text_of(function)
            self._all_torch[function] = "torch." in text and not re.search(r"np\.|numpy", text)
        return function is not None and self._all_torch[function]

    def is_constructor_line(self, line: int) -> bool:
        return line in self._constructor_lines

    def text_of(self, node: ast.stmt | ast.expr) -> str:
        """The whole lines that a node is on."""
        starts = self.code.line_starts
        end = node.end_lineno or node.lineno
        return self.code.text[starts[node.lineno - 1] : starts[end] if end < len(starts) else None]


class Project:
    def __init__(self, load: Callable[[str], Code | None]) -> None:
        self._load = load
        self._sources: OrderedDict[str, Source | None] = OrderedDict()
        self._characters = 0
        # What the last file needed, which an editor will need again at the next keystroke.
        self._used: set[str] = set()
        self._located: dict[tuple[str, str, int], str | None] = {}

    def source(self, path: str) -> Source | None:
        self._used.add(path)
        if path in self._sources:
            self._sources.move_to_end(path)
            return self._sources[path]
        code = self._load(path)
        try:
            source = Source(code) if code is not None and code.tree else None
        except (SyntaxError, ValueError, RecursionError):
            source = None  # reported when that file is checked itself
        self._keep(path, source)
        return source

    def adopt(self, code: Code) -> Source:
        """The source for a file that is being checked, reusing its tree if it was imported."""
        known = self._sources.get(code.path)
        if known is not None and known.code.text == code.text:
            return known
        source = Source(code)
        if code.tree:
            self._keep(code.path, source)
        return source

    def _keep(self, path: str, source: Source | None) -> None:
        self._drop(path)
        self._sources[path] = source
        self._characters += len(source.code.text) if source else 0

    def _drop(self, path: str) -> None:
        if source := self._sources.pop(path, None):
            self._characters -= len(source.code.text)

    def trim(self) -> None:
        """Call between files, so that one file's analysis sees one tree for each import."""
        while self._characters > _CACHED_CHARACTERS and len(self._sources) > len(self._used):
            self._drop(next(iter(self._sources)))
        self._used.clear()

    def forget(self, path: str) -> None:
        self._drop(path)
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
    if parts[0] in _NEVER_READ or parts[0] in sys.stdlib_module_names:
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
        if not os.path.exists(os.path.join(folder, "__init__.py")):
            plain_folders += 1
            yield os.path.join(folder, "src")
        markers = (".git", "pyproject.toml", "setup.py")
        parent = os.path.dirname(folder)
        if parent == folder or any(os.path.exists(os.path.join(folder, m)) for m in markers):
            return
        folder = parent
