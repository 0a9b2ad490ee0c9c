"""The project's own code that a name or a method may mean."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from functools import cache

from devfix import libraries
from devfix.analysis.index.file import File
from devfix.analysis.index.syntax import last_name
from devfix.data.code import Code
from devfix.verify.doubts.copies.memory import Definition
from devfix.verify.source.project import Project, files_mentioning
from devfix.verify.source.statements import DEFINITIONS

_MOST_METHODS_OF_A_NAME = 3


def is_known_library(dotted: str) -> bool:
    """Whether it is torch's, NumPy's or Python's own, of which the tables know what writes."""
    package = dotted.partition(".")[0]
    return package in libraries.NEVER_READ or package in sys.stdlib_module_names


class Callees:
    def __init__(self, project: Project, rewritten: dict[str, Code]) -> None:
        self._imported, self.index = project.imported, project.index
        self._rewritten = rewritten
        self.named = cache(self._named)
        self.methods_named = cache(self._methods_named)

    def _named(self, code: Code, name: str) -> list[Definition]:
        """The function or class of this name, in the file or the nearest one that it imports."""
        return next(filter(None, self._search(code, name, False)), [])

    def _methods_named(self, code: Code, name: str) -> list[Definition]:
        return [it for found in self._search(code, name, True) for it in found][
            :_MOST_METHODS_OF_A_NAME
        ]

    def method(self, cls: Definition, name: str, inherited: bool = False) -> list[Definition]:
        """A class's own method, or else that of the nearest base that has it."""
        classes = [cls]
        for code, node in classes:
            assert isinstance(node, ast.ClassDef)
            own = [it for it in node.body if isinstance(it, DEFINITIONS) and it.name == name]
            if own and not (inherited and node is cls.node):
                return [Definition(code, own[-1])]
            names = [
                it for it in node.bases if not is_known_library(self.index(code).qualified(it))
            ]
            bases = (it for base in names for it in self.named(code, last_name(base)))
            classes += [b for b in bases if isinstance(b.node, ast.ClassDef) and b not in classes]
        return []

    def _search(self, code: Code, name: str, methods: bool) -> Iterator[list[Definition]]:
        yield _definitions(self.index(code), name, methods)
        others = [self._rewritten.get(it.path, it) for it in self._imported(code)]
        for other in files_mentioning(others, f"def {name}", f"class {name}"):
            yield _definitions(self.index(other), name, methods)


def _definitions(file: File, name: str, methods: bool) -> list[Definition]:
    return [Definition(file.code, it) for it in file.once(_by_name, methods).get(name, ())]


def _by_name(
    file: File, methods: bool
) -> dict[str, list[ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef]]:
    found: dict[str, list[ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef]] = {}
    for outer in ast.walk(file.code.tree):
        if isinstance(outer, ast.ClassDef) == methods:
            for node in ast.iter_child_nodes(outer):
                if isinstance(node, DEFINITIONS):
                    found.setdefault(node.name, []).append(node)
    return found
