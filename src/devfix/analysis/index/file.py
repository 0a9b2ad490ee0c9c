"""One file: what it defines, imports and mentions. Each answer is worked out when asked for."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, wraps
from typing import Any, NamedTuple, TypeVar, cast

from devfix import libraries
from devfix.analysis.index.contents import Contents, gather
from devfix.analysis.index.syntax import (
    DEFINITIONS,
    FUNCTIONS_AND_CLASSES,
    IMPORTS,
    Definition,
    blocks,
    bound_names,
    flatten,
    is_main_guard,
    last_name,
)
from devfix.data.code import Code

T = TypeVar("T")
Question = TypeVar("Question", bound=Callable[..., Any])


def once_per_file(question: Question) -> Question:
    """Keep a function's answers on the `File` that is its first argument, to go when that does."""

    def answer(file: File, about: tuple[object, ...]) -> object:
        return question(file, *about)

    return cast(Question, wraps(question)(lambda file, *about: file.once(answer, about)))


class Store(NamedTuple):
    """An assignment to an attribute, or to an item of one."""

    # The method or the top-level statement that it is in.
    unit: ast.stmt
    value: ast.expr | None
    # The name that the attribute's owner ends in.
    owner: str


class File:
    def __init__(self, code: Code) -> None:
        self.code = code
        self._contents: dict[ast.AST, Contents] = {}
        self._answers: dict[tuple[object, object], Any] = {}

    def once(self, question: Callable[[File, Any], T], about: object = None) -> T:
        """The answer to a question about this file, which is asked only once."""
        key = (question, about)
        if key not in self._answers:
            self._answers[key] = question(self, about)
        answer: T = self._answers[key]
        return answer

    # ---- What it mentions

    def contents(self, node: ast.AST) -> Contents:
        found = self._contents.get(node)
        if found is None:
            if isinstance(node, (ast.Module, ast.ClassDef)):
                found = gather(getattr(node, "bases", ()))
                for part in (*getattr(node, "decorator_list", ()), *node.body):
                    found.include(self.contents(part))
            else:
                found = gather([node])
            self._contents[node] = found
        return found

    @cached_property
    def whole(self) -> Contents:
        return self.contents(self.code.tree)

    def may_mention(self, *words: str) -> bool:
        """A cheap test, with no parsing: False only if none of the words is in the code."""
        return any(word in self.code.text for word in words)

    def mentions(self, *words: str) -> bool:
        """Whether one of these is a name, an attribute, a keyword or a whole string in the code."""
        return self.may_mention(*words) and not self.words.isdisjoint(words)

    @cached_property
    def words(self) -> set[str]:
        imported = {part for name in self.imports.values() for part in name.split(".")}
        return self.whole.words | imported

    @cached_property
    def units(self) -> list[ast.stmt]:
        """Its top-level statements, with each class's own in place of the class."""
        body = self.code.tree.body
        return [u for s in body for u in (s.body if isinstance(s, ast.ClassDef) else [s])]

    def stores(self, attribute: str) -> list[Store]:
        return self._stores.get(attribute, []) if self.may_mention(attribute) else []

    @cached_property
    def _stores(self) -> dict[str, list[Store]]:
        found: dict[str, list[Store]] = {}
        for unit in self.units:
            for assignment in self.contents(unit).assignments:
                for target in _stored_attributes(assignment):
                    store = Store(unit, assignment.value, last_name(target.value))
                    found.setdefault(target.attr, []).append(store)
        return found

    @cached_property
    def rebound_globals(self) -> frozenset[str]:
        declared = self.whole.declarations if self.may_mention("global") else ()
        return frozenset(n for each in declared if isinstance(each, ast.Global) for n in each.names)

    def rebound_after(self, definition: ast.stmt) -> list[str]:
        """The globals that the top level gives more than one value from that definition on."""
        return [
            name
            for name, lines in self._global_assignments.items()
            if len(lines) > 1 and lines[-1] > definition.lineno
        ]

    @cached_property
    def _global_assignments(self) -> dict[str, list[int]]:
        """By name, the lines of the top level's statements that give it a wholly new value."""
        lines: dict[str, list[int]] = {}
        for statement in self.code.tree.body:
            if not isinstance(statement, FUNCTIONS_AND_CLASSES):
                assignments = self.contents(statement).assignments
                for name in {name for it in assignments for name in _assigned_names(it)}:
                    lines.setdefault(name, []).append(statement.lineno)
        return lines

    # ---- What it imports

    @cached_property
    def import_statements(self) -> list[ast.Import | ast.ImportFrom]:
        """Those in functions too."""
        found, pending = [], list(self.code.tree.body)
        for statement in pending:
            if isinstance(statement, IMPORTS):
                found.append(statement)
            elif isinstance(statement, ast.ClassDef):
                pending.extend(statement.body)
            elif isinstance(statement, DEFINITIONS):
                found += [
                    d for d in self.contents(statement).declarations if isinstance(d, IMPORTS)
                ]
            elif hasattr(statement, "body"):
                pending.extend(inner for block in blocks(statement) for inner in block)
        return found

    @cached_property
    def imports(self) -> dict[str, str]:
        """The dotted name that each imported name stands for. A relative one starts with a dot."""
        found: dict[str, str] = {}
        for statement in self.import_statements:
            for alias in statement.names:
                if isinstance(statement, ast.ImportFrom):
                    module = "." * statement.level + (statement.module or "")
                    found.setdefault(alias.asname or alias.name, f"{module}.{alias.name}")
                else:
                    top = alias.name.partition(".")[0]
                    found.setdefault(alias.asname or top, alias.name if alias.asname else top)
        return found

    def qualified(self, node: ast.expr) -> str:
        """The dotted name of an imported thing, whatever this file calls it; "" for any other."""
        if isinstance(node, ast.Attribute):
            owner = self.qualified(node.value)
            return owner and libraries.canonical(f"{owner}.{node.attr}")
        if not isinstance(node, ast.Name):
            return ""
        name = self.imports.get(node.id)
        if name is None and node.id not in self.binders:
            name = libraries.CONVENTIONAL_NAMES.get(node.id)
        return libraries.canonical(name) if name else ""

    def original_name(self, node: ast.expr) -> str:
        """The name that an expression ends in, with an import's alias undone."""
        if isinstance(node, ast.Name):
            return self.imports.get(node.id, node.id).rpartition(".")[2]
        return node.attr if isinstance(node, ast.Attribute) else ""

    def calls(self, function: str) -> bool:
        """Whether it calls the imported function with this dotted name."""
        name = function.rpartition(".")[2]
        calls = (call.func for call in self.whole.calls if self.original_name(call.func) == name)
        return any(self.qualified(callee) == function for callee in calls)

    @once_per_file
    def packages_in(self, node: ast.AST) -> frozenset[str]:
        """The top-level packages that a piece of code uses, in its signature too."""
        names = self.contents(node).names
        if isinstance(node, DEFINITIONS):
            names = (
                names | gather(argument.annotation or argument for argument in node.args.args).names
            )
        known = {**libraries.CONVENTIONAL_NAMES, **self.imports}
        return frozenset(known[name].partition(".")[0] for name in names & known.keys())

    def imports_any(self, *modules: str) -> bool:
        prefixes = tuple(f"{module}." for module in modules)
        return any(f"{name}.".startswith(prefixes) for name in self.imports.values())

    # ---- What it defines

    @cached_property
    def classes(self) -> list[tuple[ast.ClassDef, dict[str, Definition]]]:
        """Each top-level class with its methods."""
        return [
            (cls, {item.name: item for item in cls.body if isinstance(item, DEFINITIONS)})
            for cls in flatten(self.code.tree.body)
            if isinstance(cls, ast.ClassDef)
        ]

    @cached_property
    def functions(self) -> dict[str, Definition]:
        return {s.name: s for s in self.code.tree.body if isinstance(s, DEFINITIONS)}

    @cached_property
    def methods(self) -> dict[str, list[Definition]]:
        found: dict[str, list[Definition]] = {}
        for _, methods in self.classes:
            for name, method in methods.items():
                found.setdefault(name, []).append(method)
        return found

    @cached_property
    def constructors(self) -> frozenset[ast.stmt]:
        """Each `__init__`, and the private methods that nothing else in their class mentions."""
        found: set[ast.stmt] = set()
        for _, methods in self.classes:
            if constructor := methods.get("__init__"):
                found.add(constructor)
                others = [self.contents(m) for m in methods.values() if m is not constructor]
                for name in self.contents(constructor).attributes & methods.keys():
                    if name.startswith("_") and not any(name in o.attributes for o in others):
                        found.add(methods[name])
        return frozenset(found)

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

    @once_per_file
    def assigned_in(self, node: ast.stmt) -> frozenset[str]:
        """The names that a statement binds, its blocks included; for a function, its locals."""
        body = node.body if isinstance(node, DEFINITIONS) else [node]
        return frozenset(name for statement in flatten(body) for name in bound_names(statement))

    @once_per_file
    def statement_of(self, node: ast.expr) -> ast.stmt:
        chain = self.code.enclosing(self.code.span(node))
        return [each for each in chain if isinstance(each, ast.stmt)][-1]

    @cached_property
    def is_in_package(self) -> bool:
        return is_package(os.path.dirname(self.code.path))


@lru_cache(maxsize=4)
def index_of(code: Code) -> File:
    """For code that has a file's text but not its project."""
    return File(code)


def _stored_attributes(
    assignment: ast.Assign | ast.AnnAssign | ast.AugAssign,
) -> Iterator[ast.Attribute]:
    targets: list[ast.expr] = (
        list(assignment.targets) if isinstance(assignment, ast.Assign) else [assignment.target]
    )
    for target in targets:
        if isinstance(target, (ast.Tuple, ast.List)):
            targets.extend(target.elts)
        elif isinstance(target, (ast.Subscript, ast.Starred)):
            targets.append(target.value)
        elif isinstance(target, ast.Attribute):
            yield target


def is_package(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, "__init__.py"))


def _assigned_names(assignment: ast.Assign | ast.AnnAssign | ast.AugAssign) -> list[str]:
    """But for one that goes on from its own value, as in `model = model.to(device)`."""
    targets = assignment.targets if isinstance(assignment, ast.Assign) else [assignment.target]
    nodes = (node for target in targets for node in ast.walk(target))
    names = (it.id for it in nodes if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Store))
    read = gather(filter(None, [assignment.value])).names
    return [name for name in names if name not in read]
