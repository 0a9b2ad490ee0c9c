"""What a name means: variables, imports, and the globals of other files in the project."""

from __future__ import annotations

import ast
import builtins
import os
from functools import cache

from devfix import libraries
from devfix.analysis.index.file import File
from devfix.analysis.index.project import submodule
from devfix.analysis.index.syntax import DECLARATIONS, is_main_guard
from devfix.analysis.python.interpreter import (
    ATTRIBUTES,
    EXPRESSIONS,
    STATEMENTS,
    Frame,
    Interpreter,
)
from devfix.analysis.python.store import Cells
from devfix.analysis.python.unions import Path
from devfix.analysis.python.values import UNKNOWN, Const, Import, Package, Ref, Value

_MOST_STARS = 12


@cache
def ref(name: str) -> Ref:
    return Ref(libraries.canonical(name))


@EXPRESSIONS.on(ast.Name)
def _name(run: Interpreter, node: ast.Name) -> Value:
    value = run.frame.cells.get(node.id)
    if value is None or type(value) is Import:
        return lookup(run, run.frame, node.id)
    return value


def lookup(run: Interpreter, frame: Frame, name: str) -> Value:
    value = frame.cells.get(name)
    while value is None and frame.closure is not None:
        frame = frame.closure
        value = frame.cells.get(name)
    if value is None:
        key = (frame, name)
        value = run.resolved.get(key)
        if value is None:
            run.resolved[key] = UNKNOWN  # a definition that needs itself
            value = run.resolved[key] = _global(run, frame, name, 0) or _unbound(run, frame, name)
    if type(value) is Import:
        value = frame.imported[name] = resolve(run, value)
    elif name not in frame.cells and frame.lazy == (name in frame.file.binders):
        frame.imported[name] = value
    return value


def _unbound(run: Interpreter, frame: Frame, name: str) -> Value:
    if name in libraries.CONVENTIONAL_NAMES:
        return ref(libraries.CONVENTIONAL_NAMES[name])
    if hasattr(builtins, name) or name in ("exit", "quit"):
        return ref("builtins." + name)
    is_bound_somehow = name.startswith("__") or "*" in frame.file.binders or name == "get_ipython"
    run.has_unbound |= (
        frame is run.globals and not is_bound_somehow and name not in frame.file.binders
    )
    return run.opaque()


def bind(run: Interpreter, name: str, value: Value) -> None:
    frame = run.frame
    if frame.outer_names and name in frame.outer_names:
        frame = frame.outer_names[name]
    run.store(frame.cells, name, value)


def resolve(run: Interpreter, item: Import) -> Value:
    key = (item.importer.code.path, item.module, item.level, item.name)
    value = run.resolved.get(key)
    if value is None:
        run.resolved[key] = UNKNOWN
        path = run.reading.project.locate(key[0], item.module, item.level)
        if path is not None and (path != key[0] or item.level):
            value = _member(run, path, item.name) if item.name else Package(path)
        elif item.level:
            value = run.opaque()
        else:
            value = ref(f"{item.module}.{item.name}" if item.name else item.module)
        run.resolved[key] = value
    return value


def _namespace(run: Interpreter, path: str) -> Frame | None:
    frame = run.namespaces.get(path)
    if frame is None and path.endswith(".py"):
        run.reading.imports.add(path)
        if file := run.reading.project.file(path):
            frame = run.namespaces[path] = Frame(file, Cells(0), lazy=True)
    return frame


@ATTRIBUTES.on(Package)
def _package_attribute(
    run: Interpreter, package: Package, name: str, node: ast.expr | None
) -> Value:
    return _member(run, package.path, name)


def _member(run: Interpreter, path: str, name: str) -> Value:
    frame = _namespace(run, path)
    value: Value = UNKNOWN
    if frame is not None and name in frame.file.binders:
        value = lookup(run, frame, name)
    if value is not UNKNOWN:
        return value
    folder = os.path.dirname(path) if os.path.basename(path) == "__init__.py" else path
    if found := submodule(folder, [name]):
        return Package(found)
    return lookup(run, frame, name) if frame is not None else run.opaque()


def _global(run: Interpreter, frame: Frame, name: str, depth: int) -> Value | None:
    """A global that no statement has bound yet: an imported file's, or one from a `*` import."""
    file = frame.file
    if frame.lazy and name in file.binders:
        return _evaluate_global(run, frame, name)
    if name == "__name__":
        return Const("imported" if frame.lazy else "__main__")
    stars = file.binders.get("*", [])
    if depth > 2 or len(stars) > _MOST_STARS or hasattr(builtins, name):
        return None
    for statement, _ in reversed(stars):
        assert isinstance(statement, ast.ImportFrom)
        path = run.reading.project.locate(file.code.path, statement.module or "", statement.level)
        other = _namespace(run, path) if path else None
        if other is not None and name in other.file.binders:
            return lookup(run, other, name)
        if other is not None and (value := _global(run, other, name, depth + 1)):
            return value
    return None


def _evaluate_global(run: Interpreter, frame: Frame, name: str) -> Value:
    """Run only the top-level statements that decide one global of an imported file."""
    file = frame.file
    if name in file.rebound_globals:
        return run.opaque()
    binders = file.binders[name]
    definitions: list[ast.stmt] = [
        statement for statement, _ in binders if isinstance(statement, DECLARATIONS)
    ]
    last = binders[-1][0]
    if definitions and (last is definitions[-1] or last is not binders[-1][1]):
        # Of `try: import a` and `except: import b`, the first is the one that is meant.
        body = [definitions[-1] if last is binders[-1][1] else definitions[0]]
    else:
        body = _statements_about(file, name)
    scratch = Frame(file, Cells(run.tick()))
    scratch.closure = frame
    saved = run.frame, run.path, run.loops
    run.frame, run.path, run.loops = scratch, Path(), 0
    run.muted += 1  # that file's own findings are made when it is checked
    try:
        run.execute(body)
    finally:
        run.frame, run.path, run.loops = saved
        run.muted -= 1
    return scratch.cells.get(name, UNKNOWN)


def _statements_about(file: File, name: str) -> list[ast.stmt]:
    binding = {outer for _, outer in file.binders[name]}
    first = min(statement.lineno for statement in binding)
    return [
        statement
        for statement in file.code.tree.body
        if statement in binding
        or (
            statement.lineno > first
            and not isinstance(statement, DECLARATIONS)
            and not is_main_guard(statement)
            and name in file.contents(statement).names
        )
    ][:32]


@STATEMENTS.on(ast.Import)
def _import(run: Interpreter, node: ast.Import) -> None:
    for alias in node.names:
        module = alias.name if alias.asname else alias.name.partition(".")[0]
        bind(run, alias.asname or module, Import(run.frame.file, module))


@STATEMENTS.on(ast.ImportFrom)
def _import_from(run: Interpreter, node: ast.ImportFrom) -> None:
    for alias in node.names:
        value = Import(run.frame.file, node.module or "", node.level, alias.name)
        bind(run, alias.asname or alias.name, value)


@STATEMENTS.on(ast.Global, ast.Nonlocal)
def _outer(run: Interpreter, node: ast.Global | ast.Nonlocal) -> None:
    frame = run.frame
    for name in node.names:
        outer = frame.closure
        while outer and outer.closure and (isinstance(node, ast.Global) or name not in outer.cells):
            outer = outer.closure
        if outer is not None:
            frame.outer_names = {**(frame.outer_names or {}), name: outer}
