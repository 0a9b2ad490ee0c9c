"""A program's questions about types and attributes, answered where the answer is sure."""

from __future__ import annotations

import ast
from fnmatch import fnmatchcase

from devfix.analysis.index.syntax import annotated_types
from devfix.analysis.python.branches import IS_PLAIN
from devfix.analysis.python.classes import defines, lineage
from devfix.analysis.python.conditions import TypeOf, ask, boolean
from devfix.analysis.python.interpreter import CLASS_NAMES, LIBRARY, SET_ATTRIBUTES, Interpreter
from devfix.analysis.python.values import (
    ANY_NAME,
    NONE,
    NUMBER,
    UNKNOWN,
    Call,
    Claim,
    Class,
    Const,
    Function,
    Instance,
    Map,
    Ref,
    Seq,
    Text,
    Unknown,
    Value,
    members,
)
from devfix.libraries import is_concrete_class, is_plain_class, is_tensor_class

_NUMBERS = ("builtins.int", "builtins.float", "builtins.bool", "builtins.complex")


@LIBRARY.on("builtins.getattr")
def _getattr(run: Interpreter, name: str, call: Call) -> Value:
    owner, attribute = call.value(0) or UNKNOWN, call.value(1)
    if not isinstance(attribute, Const):
        if isinstance(owner, Ref):
            return run.attribute(owner, ANY_NAME)
        if isinstance(owner, Instance) and not owner.symbolic:
            run.escape(owner)
        return run.opaque()
    present = _has(run, owner, str(attribute.value))
    if len(call.arguments) < 3 or present:
        return run.attribute(owner, str(attribute.value))
    return call.arguments[2].whole if present is False else run.opaque()


@LIBRARY.on("builtins.setattr")
def _setattr(run: Interpreter, name: str, call: Call) -> Value:
    if len(call.arguments) != 3:
        return run.call_unknown(call)
    owner, attribute, value = call.arguments
    known = str(attribute.value.value) if isinstance(attribute.value, Const) else ""
    SET_ATTRIBUTES[type(owner.whole)](run, owner.whole, known, owner.node, value)
    return NONE


@LIBRARY.on("builtins.globals")
def _globals(run: Interpreter, name: str, call: Call) -> Value:
    """A write through it changes each variable that its key may name."""
    code, cells = run.frame.file.code, run.globals.cells
    patterns = _written_keys(code.enclosing(code.span(call.node)))
    for variable in list(cells) if patterns and run.frame.file is run.reading.file else ():
        is_written = any(fnmatchcase(str(variable), pattern) for pattern in patterns)
        if is_written and not isinstance(cells[variable], (Class, Function, Ref)):
            run.store(cells, variable, run.opaque())
    return run.call_unknown(call)


def _written_keys(around: list[ast.expr | ast.stmt]) -> list[str]:
    match around:
        case [*_, ast.Subscript(ctx=ast.Store(), slice=key), _]:
            return [_key_pattern(key)]
        case [*_, ast.Call(_, arguments, keywords), ast.Attribute(attr="update"), _]:
            keys = [key for it in arguments for key in getattr(it, "keys", [None])]
            return [*map(_key_pattern, keys), *(it.arg or "*" for it in keywords)]
    return []


def _key_pattern(key: ast.expr | None) -> str:
    if isinstance(key, ast.JoinedStr):
        return "".join(map(_key_pattern, key.values))
    return str(key.value) if isinstance(key, ast.Constant) else "*"


@LIBRARY.on("builtins.hasattr")
def _hasattr(run: Interpreter, name: str, call: Call) -> Value:
    attribute = call.value(1)
    if not isinstance(attribute, Const):
        return UNKNOWN
    wanted, subject = str(attribute.value), call.arguments[0].whole
    return boolean(ask(run, call.node, subject, lambda it: _has(run, it, wanted), "has", wanted))


def _has(run: Interpreter, owner: Value, name: str) -> bool | None:
    if (answer := run.has_attribute(owner, name)) is not None:
        return answer
    if isinstance(owner, Const):
        return hasattr(owner.value, name)
    if isinstance(owner, Seq) and owner.kind != "iterator":
        return hasattr([] if owner.kind == "list" else (), name)
    if type(owner) is Map:
        return hasattr({}, name)
    if not isinstance(owner, Instance) or owner.symbolic:
        return None
    held = owner.cells.get(name)
    if (held is not None and not isinstance(held, Unknown)) or (
        owner.cls and defines(run, owner.cls, name)
    ):
        return None if (id(owner.cells), name) in run.reading.unsure else True
    return None


@LIBRARY.on("builtins.isinstance")
def _isinstance(run: Interpreter, name: str, call: Call) -> Value:
    if len(call.arguments) != 2:
        return UNKNOWN
    subject, kinds = call.arguments
    listed = kinds.value
    if isinstance(kinds.node, ast.BinOp) and isinstance(kinds.node.op, ast.BitOr):
        listed = run.sequence("tuple", map(run.seen, annotated_types(kinds.node)))
    return boolean(ask_type(run, call.node, subject.whole, listed))


@LIBRARY.on("builtins.type")
def _type(run: Interpreter, name: str, call: Call) -> Value:
    if len(call.arguments) != 1:
        return run.call_unknown(call)
    subject = call.arguments[0].whole
    return TypeOf(lambda run, node, kinds: ask_type(run, node, subject, kinds, exact=True))


def ask_type(
    run: Interpreter, node: ast.expr, subject: Value, kinds: Value, exact: bool = False
) -> bool | None:
    """Whether a value is an instance of a class, or of one of a tuple of them."""
    listed = members(kinds) if isinstance(kinds, Seq) else (kinds,)
    is_complete = not isinstance(kinds, Seq) or kinds.items.exact

    def question(value: Value) -> bool | None:
        answers = [_is_instance(run, value, kind, exact) for kind in listed]
        return True if True in answers else None if None in answers or not is_complete else False

    names = [kind.name if isinstance(kind, Ref) else "" for kind in listed]
    answer = ask(run, node, subject, question, "is a", tuple(names) if all(names) else listed)
    if answer is None and isinstance(subject, Unknown):
        yes, no = run.frame.claims[node]
        plain = Claim(subject, IS_PLAIN, None, True)
        if any(map(is_tensor_class, names)):
            run.frame.claims[node] = yes, (*no, plain)
        elif any(map(is_plain_class, names)):
            run.frame.claims[node] = (*yes, plain), no
    return answer


@CLASS_NAMES.on(Value)
def _class_names(run: Interpreter, value: Value) -> list[str] | None:
    if isinstance(value, Seq) and value.kind != "iterator":
        return [f"builtins.{value.kind}"]
    if type(value) is Map:
        return ["builtins.dict"]
    if isinstance(value, Const):
        return [f"builtins.{kind.__name__}" for kind in type(value.value).__mro__]
    return None


def _is_instance(run: Interpreter, value: Value, kind: Value, exact: bool) -> bool | None:
    if isinstance(kind, Class):
        if isinstance(value, Instance) and value.cls is not None and not value.symbolic:
            classes = [value.cls] if exact else lineage(run, value.cls).classes
            return any(cls.node is kind.node for cls in classes)
        return False if value is NUMBER or isinstance(value, (Const, Seq, Text)) else None
    if not isinstance(kind, Ref):
        return None
    if value is NUMBER:
        return False if is_concrete_class(kind.name) and kind.name not in _NUMBERS else None
    if exact and isinstance(value, Instance) and value.cls is not None:
        return False
    names = CLASS_NAMES[type(value)](run, value)
    if names is None:
        return None
    if kind.name in (names[:1] if exact else names):
        return True
    return False if is_concrete_class(kind.name) else None
