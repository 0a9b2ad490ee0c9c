"""Reading and assigning the attributes of Python's own values."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import decorators
from devfix.analysis.python.classes import defines, find_member, lineage, members_of
from devfix.analysis.python.interpreter import ATTRIBUTES, EXPRESSIONS, SET_ATTRIBUTES, Interpreter
from devfix.analysis.python.joins import across
from devfix.analysis.python.names import ref
from devfix.analysis.python.values import (
    REST,
    UNKNOWN,
    Argument,
    Class,
    Const,
    Instance,
    Map,
    Method,
    Ref,
    Seq,
    Super,
    Text,
    Union,
    Unknown,
    Value,
    alternatives,
)


@EXPRESSIONS.on(ast.Attribute)
def _attribute(run: Interpreter, node: ast.Attribute) -> Value:
    return run.attribute(run.eval_whole(node.value), node.attr, node)


@ATTRIBUTES.on(Value)
def _of_anything(run: Interpreter, value: Value, name: str, node: ast.expr | None) -> Value:
    return run.opaque()


@ATTRIBUTES.on(Union)
def _of_either(run: Interpreter, union: Union, name: str, node: ast.expr | None) -> Value:
    if (principal := run.principal(union)) is not union:
        return run.attribute(principal, name, node)
    return across(run, union, lambda option: run.attribute(option, name, node))


@ATTRIBUTES.on(Unknown)
def _of_unknown(run: Interpreter, value: Unknown, name: str, node: ast.expr | None) -> Value:
    return value.cells.setdefault(name, run.opaque())


@ATTRIBUTES.on(Ref)
def _of_library(run: Interpreter, value: Ref, name: str, node: ast.expr | None) -> Value:
    return ref(f"{value.name}.{name}")


def own_attribute(
    run: Interpreter, value: Instance, name: str, node: ast.expr | None
) -> Value | None:
    """An attribute that the user's code gives an instance or its class."""
    found = value.cells.get(name)
    if found is UNKNOWN:
        found = run.opaque()
        run.store(value.cells, name, found)
    if found is not None or (found := find_member(run, value, name, node)) is not None:
        return found
    if name == "__dict__":
        run.escape(value)
    return (value.cls or UNKNOWN) if name == "__class__" else None


@ATTRIBUTES.on(Instance)
def _of_instance(run: Interpreter, value: Instance, name: str, node: ast.expr | None) -> Value:
    return own_attribute(run, value, name, node) or value.cells.setdefault(name, run.opaque())


@ATTRIBUTES.on(Class)
def _of_class(run: Interpreter, value: Class, name: str, node: ast.expr | None) -> Value:
    return find_member(run, value, name) or run.opaque()


@ATTRIBUTES.on(Super)
def _of_base(run: Interpreter, value: Super, name: str, node: ast.expr | None) -> Value:
    return find_member(run, value.instance, name, node, value.after) or Method(value, name, None)


@ATTRIBUTES.on(Seq, Map)
def _of_container(run: Interpreter, value: Seq | Map, name: str, node: ast.expr | None) -> Value:
    if isinstance(value, Map):
        return value.cells.get(name) or value.cells.get(REST) or run.opaque()
    held = value.items.members
    return held[0] if held and name in ("values", "indices") else run.opaque()


@ATTRIBUTES.on(Const, Text)
def _of_text(run: Interpreter, value: Value, name: str, node: ast.expr | None) -> Value:
    return UNKNOWN


@SET_ATTRIBUTES.on(Value)
def _set_on_anything(
    run: Interpreter, owner: Value, name: str, node: ast.expr | None, argument: Argument
) -> None:
    run.escape(argument.whole)


@SET_ATTRIBUTES.on(Union)
def _set_on_either(
    run: Interpreter, union: Union, name: str, node: ast.expr | None, argument: Argument
) -> None:
    for owner in alternatives(union):
        if not isinstance(owner, Const):
            SET_ATTRIBUTES[type(owner)](run, owner, name, node, argument)


@SET_ATTRIBUTES.on(Instance, Unknown)
def set_own_attribute(
    run: Interpreter,
    owner: Instance | Unknown,
    name: str,
    node: ast.expr | None,
    argument: Argument,
) -> None:
    value = argument.whole
    if not name:
        run.escape(owner)
    if not name or (isinstance(owner, Instance) and _is_changed_on_the_way(run, owner, name)):
        run.escape(value)
    else:
        value = (
            run.opaque() if value is UNKNOWN else run.follow(value, "stored", argument.node, name)
        )
        run.store(owner.cells, name, value)


def _is_changed_on_the_way(run: Interpreter, owner: Instance, name: str) -> bool:
    has_own_setter = owner.cls is not None and defines(run, owner.cls, "__setattr__")
    return has_own_setter or is_intercepted(run, owner, name)


def is_intercepted(run: Interpreter, owner: Instance, name: str) -> bool:
    """Whether a property's setter gets the value, and may store another."""
    classes = lineage(run, owner.cls).classes if owner.cls else []
    members = (members_of(cls).get(name) for cls in classes)
    return any(member is not None and "property" in decorators(member) for member in members)
