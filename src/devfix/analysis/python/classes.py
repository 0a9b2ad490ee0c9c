"""The user's classes: their bases, and finding a member."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from devfix import libraries
from devfix.analysis.index.syntax import DEFINITIONS, bound_names, decorators, flatten
from devfix.analysis.python.interpreter import Frame, Interpreter
from devfix.analysis.python.store import Cells
from devfix.analysis.python.values import (
    UNKNOWN,
    Call,
    Class,
    Function,
    Instance,
    Lineage,
    Ref,
    Value,
)


@contextmanager
def written_in(run: Interpreter, closure: Frame, statement: ast.stmt) -> Iterator[None]:
    """Evaluate an expression that is written elsewhere: a base, a default, a class attribute."""
    caller = run.frame
    run.frame = Frame(closure.file, Cells(run.tick()), closure=closure, statement=statement)
    try:
        yield
    finally:
        run.frame = caller


def lineage(run: Interpreter, cls: Class) -> Lineage:
    if cls.lineage is None:
        found = cls.lineage = Lineage([cls], [])
        for node in cls.node.bases:
            with written_in(run, cls.closure, cls.node):
                base = run.eval(node.value if isinstance(node, ast.Subscript) else node)
            if isinstance(base, Class) and base is not cls:
                inherited = lineage(run, base)
                # A base that two parents share comes after both.
                mine = [known for known in found.classes if known not in inherited.classes]
                found.classes = mine + inherited.classes
                found.foreign.extend(inherited.foreign)
            elif not isinstance(base, Ref):
                found.foreign.append("")
            elif not base.name.startswith(libraries.EMPTY_BASES):
                found.foreign.append(base.name)
    return cls.lineage


def members_of(cls: Class) -> dict[str, ast.stmt]:
    if cls.members is None:
        cls.members = {}
        for statement in flatten(cls.node.body):
            accessors = {"setter", "deleter", "overload"}
            if accessors.isdisjoint(decorators(statement)):
                cls.members.update(dict.fromkeys(bound_names(statement), statement))
    return cls.members


def defines(run: Interpreter, cls: Class, name: str) -> bool:
    return any(name in members_of(owner) for owner in lineage(run, cls).classes)


def find_member(
    run: Interpreter,
    receiver: Instance | Class,
    name: str,
    node: ast.expr | None = None,
    after: Class | None = None,
) -> Value | None:
    """A class attribute as `receiver` sees it. A property is evaluated if `node` reads it."""
    cls = receiver if isinstance(receiver, Class) else receiver.cls
    if cls is None:
        return None
    classes = lineage(run, cls).classes
    for owner in classes[classes.index(after) + 1 if after in classes else 0 :]:
        statement = members_of(owner).get(name)
        if isinstance(statement, DEFINITIONS):
            return _method(
                run, receiver, cls, Function(statement, owner.file, owner.closure, owner), node
            )
        if isinstance(statement, ast.ClassDef):
            return Class(statement, owner.file, owner.closure)
        if isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value is not None:
            return _class_attribute(run, receiver, owner, name, statement, statement.value)
    return None


def _method(
    run: Interpreter, receiver: Value, cls: Class, function: Function, node: ast.expr | None
) -> Value:
    kinds = decorators(function.node)
    if "classmethod" in kinds:
        function.receiver = cls
    elif "staticmethod" not in kinds and isinstance(receiver, Instance):
        function.receiver = receiver
    if any(kind.endswith("property") for kind in kinds):
        if node is None or function.receiver is None:
            return UNKNOWN
        return run.call(function, Call(node, [], {}))
    return function


def _class_attribute(
    run: Interpreter, receiver: Value, owner: Class, name: str, statement: ast.stmt, node: ast.expr
) -> Value:
    key = (owner, name)
    if key not in run.resolved:
        run.resolved[key] = UNKNOWN
        # Subclasses and callers change such defaults, so only a known instance may trust them.
        if not owner.file.stores(name):
            with written_in(run, owner.closure, statement):
                run.resolved[key] = run.eval_whole(node)
    value = run.resolved[key]
    overridable = isinstance(receiver, Instance) and receiver.symbolic
    if value is UNKNOWN or (overridable and not isinstance(node, ast.Call)):
        return run.opaque()
    if isinstance(value, Function) and isinstance(node, ast.Name) and value.receiver is None:
        # `setup = helper` in a class's body makes a method of it.
        return replace(value, receiver=receiver) if isinstance(receiver, Instance) else value
    return value
