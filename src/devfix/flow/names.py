"""What a name means: variables, imports, and the globals of other files in the project."""

from __future__ import annotations

import ast
import builtins
import os
from functools import cache

from devfix import pytorch
from devfix.flow.run import ATTRIBUTES, EXPRESSIONS, STATEMENTS, Frame, Run
from devfix.flow.sources import Source, submodule
from devfix.flow.state import Cells
from devfix.flow.values import UNKNOWN, Const, Import, Package, Ref, Value

_MOST_STARS = 12
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


@cache
def ref(name: str) -> Ref:
    for alias, canonical in pytorch.ALIASES.items():
        if name == alias or name.startswith(alias + "."):
            return Ref(canonical + name[len(alias) :])
    return Ref(name)


@EXPRESSIONS.on(ast.Name)
def _name(run: Run, node: ast.Name) -> Value:
    value = run.frame.cells.get(node.id)
    if value is None or type(value) is Import:
        return lookup(run, run.frame, node.id)
    return value


def lookup(run: Run, frame: Frame, name: str) -> Value:
    value = frame.cells.get(name)
    while value is None and frame.closure is not None:
        frame = frame.closure
        value = frame.cells.get(name)
    if value is None:
        key = (frame, name)
        value = run.resolved.get(key)
        if value is None:
            run.resolved[key] = UNKNOWN  # a definition that needs itself
            value = run.resolved[key] = _global(run, frame, name, 0) or _unbound(run, name)
    if type(value) is Import:
        value = frame.imported[name] = resolve(run, value)
    elif name not in frame.cells and frame.lazy == (name in frame.source.binders):
        frame.imported[name] = value
    return value


def _unbound(run: Run, name: str) -> Value:
    if name in pytorch.CONVENTIONAL_NAMES:
        return ref(pytorch.CONVENTIONAL_NAMES[name])
    if hasattr(builtins, name) or name in ("exit", "quit"):
        return ref("builtins." + name)
    return run.opaque()


def bind(run: Run, name: str, value: Value) -> None:
    frame = run.frame
    if frame.outer_names and name in frame.outer_names:
        frame = frame.outer_names[name]
    run.store(frame.cells, name, value)


def resolve(run: Run, item: Import) -> Value:
    key = (item.importer.code.path, item.module, item.level, item.name)
    value = run.resolved.get(key)
    if value is None:
        run.resolved[key] = UNKNOWN
        path = run.survey.project.locate(key[0], item.module, item.level)
        if path is not None and (path != key[0] or item.level):
            value = _member(run, path, item.name) if item.name else Package(path)
        elif item.level:
            value = run.opaque()
        else:
            value = ref(f"{item.module}.{item.name}" if item.name else item.module)
        run.resolved[key] = value
    return value


def _namespace(run: Run, path: str) -> Frame | None:
    frame = run.namespaces.get(path)
    if frame is None and path.endswith(".py"):
        run.survey.imports.add(path)
        if source := run.survey.project.source(path):
            frame = run.namespaces[path] = Frame(source, Cells(0), lazy=True)
    return frame


@ATTRIBUTES.on(Package)
def _package_attribute(run: Run, package: Package, name: str, node: ast.expr | None) -> Value:
    return _member(run, package.path, name)


def _member(run: Run, path: str, name: str) -> Value:
    frame = _namespace(run, path)
    value: Value = UNKNOWN
    if frame is not None and name in frame.source.binders:
        value = lookup(run, frame, name)
    if value is not UNKNOWN:
        return value
    folder = os.path.dirname(path) if os.path.basename(path) == "__init__.py" else path
    if found := submodule(folder, [name]):
        return Package(found)
    return lookup(run, frame, name) if frame is not None else run.opaque()


def _global(run: Run, frame: Frame, name: str, depth: int) -> Value | None:
    """A global that no statement has bound yet: an imported file's, or one from a `*` import."""
    source = frame.source
    if frame.lazy and name in source.binders:
        return _evaluate_global(run, frame, name)
    if name == "__name__":
        return Const("imported" if frame.lazy else "__main__")
    stars = source.binders.get("*", []) if "import *" in source.code.text else []
    if depth > 2 or len(stars) > _MOST_STARS or hasattr(builtins, name):
        return None
    for statement, _ in reversed(stars):
        assert isinstance(statement, ast.ImportFrom)
        path = run.survey.project.locate(source.code.path, statement.module or "", statement.level)
        other = _namespace(run, path) if path else None
        if other is not None and name in other.source.binders:
            return lookup(run, other, name)
        if other is not None and (value := _global(run, other, name, depth + 1)):
            return value
    return None


def _evaluate_global(run: Run, frame: Frame, name: str) -> Value:
    """Run only the top-level statements that decide one global of an imported file."""
    source = frame.source
    if name in source.rebound_globals:
        return run.opaque()
    binders = source.binders[name]
    definitions: list[ast.stmt] = [
        statement for statement, _ in binders if isinstance(statement, _DEFINITIONS)
    ]
    last = binders[-1][0]
    if definitions and (last is definitions[-1] or last is not binders[-1][1]):
        # Of `try: import a` and `except: import b`, the first is the one that is meant.
        body = [definitions[-1] if last is binders[-1][1] else definitions[0]]
    else:
        body = _statements_about(source, name)
    scratch = Frame(source, Cells(run.tick()))
    scratch.closure = frame
    saved = run.frame, run.path, run.loops
    run.frame, run.path, run.loops = scratch, [], 0
    run.muted += 1  # that file's own findings are made when it is checked
    try:
        run.execute(body)
    finally:
        run.frame, run.path, run.loops = saved
        run.muted -= 1
    return scratch.cells.get(name, UNKNOWN)


def _statements_about(source: Source, name: str) -> list[ast.stmt]:
    binding = {outer for _, outer in source.binders[name]}
    first = min(statement.lineno for statement in binding)
    return [
        statement
        for statement in source.code.tree.body
        if statement in binding
        or (
            statement.lineno > first
            and not isinstance(statement, _DEFINITIONS)
            and name in (text := source.text_of(statement))
            and "__name__" not in text
        )
    ][:32]


@STATEMENTS.on(ast.Import)
def _import(run: Run, node: ast.Import) -> None:
    for alias in node.names:
        module = alias.name if alias.asname else alias.name.partition(".")[0]
        bind(run, alias.asname or module, Import(run.frame.source, module))


@STATEMENTS.on(ast.ImportFrom)
def _import_from(run: Run, node: ast.ImportFrom) -> None:
    for alias in node.names:
        value = Import(run.frame.source, node.module or "", node.level, alias.name)
        bind(run, alias.asname or alias.name, value)


@STATEMENTS.on(ast.Global, ast.Nonlocal)
def _outer(run: Run, node: ast.Global | ast.Nonlocal) -> None:
    frame = run.frame
    for name in node.names:
        outer = frame.closure
        while outer and outer.closure and (isinstance(node, ast.Global) or name not in outer.cells):
            outer = outer.closure
        if outer is not None:
            frame.outer_names = {**(frame.outer_names or {}), name: outer}
