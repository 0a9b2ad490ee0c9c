"""The user's classes: their bases, and finding a member."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager

from devfix import pytorch
from devfix.flow.devices import last_name
from devfix.flow.run import Frame, Run
from devfix.flow.sources import bound_names, flatten
from devfix.flow.state import Cells
from devfix.flow.values import (
    UNKNOWN,
    Call,
    Class,
    Function,
    Instance,
    Lineage,
    Ref,
    Value,
)

# Bases that add nothing that flow cares about.
_EMPTY_BASES = ("builtins.object", "abc.ABC", "typing.", "torch.utils.data.")


@contextmanager
def inside(run: Run, closure: Frame, statement: ast.stmt) -> Iterator[None]:
    """Evaluate an expression that is written elsewhere: a base, a default, a class attribute."""
    caller = run.frame
    run.frame = Frame(closure.source, Cells(run.tick()), closure=closure, statement=statement)
    try:
        yield
    finally:
        run.frame = caller


def lineage(run: Run, cls: Class) -> Lineage:
    if cls.lineage is None:
        found = cls.lineage = Lineage([cls], [])
        for node in cls.node.bases:
            with inside(run, cls.closure, cls.node):
                base = run.eval(node.value if isinstance(node, ast.Subscript) else node)
            if isinstance(base, Class) and base is not cls:
                inherited = lineage(run, base)
                # A base that two parents share comes after both.
                mine = [known for known in found.classes if known not in inherited.classes]
                found.classes = mine + inherited.classes
                found.foreign.extend(inherited.foreign)
            elif not isinstance(base, Ref):
                found.foreign.append("")
            elif not base.name.startswith(_EMPTY_BASES):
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


def decorators(node: ast.AST) -> list[str]:
    return [
        last_name(decorator.func if isinstance(decorator, ast.Call) else decorator)
        for decorator in getattr(node, "decorator_list", ())
    ]


def module_base(run: Run, cls: Class) -> str | None:
    """The torch class that makes `cls` a module; "" for a base that flow cannot read."""
    foreign = lineage(run, cls).foreign
    for base in foreign:
        if base.startswith(pytorch.NN):
            return base
    if any(pytorch.FOREIGN_MODULE_BASES.search(base) for base in foreign):
        return ""
    return "" if foreign and defines(run, cls, "forward") and not _is_function(foreign) else None


def _is_function(bases: list[str]) -> bool:
    return any(base.endswith("Function") for base in bases)


def defines(run: Run, cls: Class, name: str) -> bool:
    return any(name in members_of(owner) for owner in lineage(run, cls).classes)


def is_open(run: Run, cls: Class) -> bool:
    """Whether a base that flow cannot read may give it attributes and behaviour."""
    return any(not base.startswith(pytorch.NN) for base in lineage(run, cls).foreign)


def find_member(
    run: Run,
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
        if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)):
            return _method(
                run, receiver, cls, Function(statement, owner.source, owner.closure, owner), node
            )
        if isinstance(statement, ast.ClassDef):
            return Class(statement, owner.source, owner.closure)
        if isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value is not None:
            return _class_attribute(run, receiver, owner, name, statement, statement.value)
    return None


def _method(
    run: Run, receiver: Value, cls: Class, function: Function, node: ast.expr | None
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
    run: Run, receiver: Value, owner: Class, name: str, statement: ast.stmt, node: ast.expr
) -> Value:
    key = (owner, name)
    if key not in run.resolved:
        run.resolved[key] = UNKNOWN
        # Subclasses and callers change such defaults, so only a known instance may trust them.
        if name not in owner.source.attribute_stores:
            with inside(run, owner.closure, statement):
                run.resolved[key] = run.eval(node)
    value = run.resolved[key]
    overridable = isinstance(receiver, Instance) and receiver.symbolic
    if value is UNKNOWN or (overridable and not isinstance(node, ast.Call)):
        return run.opaque()
    return value
