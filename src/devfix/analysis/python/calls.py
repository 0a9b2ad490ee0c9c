"""Call expressions: their arguments, and the methods of plain values."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis.python.expressions import formatted
from devfix.analysis.python.interpreter import CALLS, EXPRESSIONS, LIBRARY, METHODS, Interpreter
from devfix.analysis.python.joins import across
from devfix.analysis.python.unions import narrowed
from devfix.analysis.python.values import (
    REST,
    UNKNOWN,
    Argument,
    Call,
    Class,
    Const,
    Instance,
    Map,
    Method,
    Package,
    Partial,
    Ref,
    Super,
    Text,
    Union,
    Unknown,
    Value,
)


def _method_of(run: Interpreter, receiver: Value, function: ast.Attribute) -> Value:
    """What is called in `receiver.name(...)`."""
    if isinstance(receiver, (Instance, Ref, Package, Class, Super)) or _holds(
        receiver, function.attr
    ):
        return run.attribute(receiver, function.attr, function)
    return Method(receiver, function.attr, function.value)


@EXPRESSIONS.on(ast.Call)
def _call(run: Interpreter, node: ast.Call) -> Value:
    function = node.func
    if not isinstance(function, ast.Attribute):
        callee = run.eval_whole(function)
        return run.call(callee, _arguments(run, node))
    receiver = run.eval(function.value)
    if isinstance(receiver, Union):
        call = _arguments(run, node)
        return across(run, receiver, lambda it: run.call(_method_of(run, it, function), call))
    callee = _method_of(run, receiver, function)
    if type(callee) is Union:
        callee = narrowed(callee, run.path.shown())
    if (
        not isinstance(callee, Method)
        or callee.receiver is not receiver
        or isinstance(receiver, Instance)
    ):
        run.frame.seen[function] = callee
    return run.call(callee, _arguments(run, node))


def _arguments(run: Interpreter, node: ast.Call) -> Call:
    call = Call(node, [], {})
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            _spread(run, call, argument.value)
        elif call.spread:
            run.escape(run.eval(argument))
        else:
            call.arguments.append(run.argument(argument))
    for keyword in node.keywords:
        if keyword.arg is not None:
            call.keywords[keyword.arg] = run.argument(keyword.value)
        else:
            _spread_keywords(run, call, run.eval(keyword.value), keyword.value)
    return call


def _holds(receiver: Value, name: str) -> bool:
    """Whether an unknown thing was given this attribute, or something is known of it."""
    held = isinstance(receiver, Unknown) and receiver._cells and receiver._cells.get(name)
    if isinstance(held, Unknown):
        return any(not isinstance(key, str) for key in held._cells or ())
    return bool(held)


def _spread(run: Interpreter, call: Call, node: ast.expr) -> None:
    items = run.iterate(run.eval(node), node)
    if call.spread or not items.exact:
        call.spread = True
        call.extra.extend(items.members)
    else:
        call.arguments.extend(run.offer(item) for item in items.members)


def _spread_keywords(run: Interpreter, call: Call, value: Value, node: ast.expr) -> None:
    if isinstance(value, Map):
        for key, item in value.cells.items():
            if isinstance(key, str):
                call.keywords[key] = run.offer(item, None if type(value) is Map else node)
            else:
                call.extra.append(item)
    elif isinstance(value, Unknown):
        run.attribute(value, "keys")  # which shows that it is a mapping
    if not isinstance(value, Map) or REST in value.cells:
        call.spread = call.spread_keywords = True


@CALLS.on(Value)
def _unknown(run: Interpreter, callee: Value, call: Call) -> Value:
    return run.call_unknown(call, foreign=True)


@CALLS.on(Union)
def _either(run: Interpreter, callee: Union, call: Call) -> Value:
    return across(run, callee, lambda option: run.call(option, call))


@CALLS.on(Ref)
def _library(run: Interpreter, callee: Ref, call: Call) -> Value:
    handler = LIBRARY.get(callee.name) or LIBRARY[Ref]
    first = call.arguments[0] if call.arguments else None
    if first and type(first.value) is Union and not callee.name.startswith("builtins."):
        return across(run, first.value, lambda it: handler(run, callee.name, _with_first(call, it)))
    result: Value = handler(run, callee.name, call)
    return result


def _with_first(call: Call, value: Value) -> Call:
    return replace(call, arguments=[Argument(value, call.arguments[0].node), *call.arguments[1:]])


@LIBRARY.on(Ref)
def _unknown_library(run: Interpreter, name: str, call: Call) -> Value:
    return run.call_unknown(call, foreign=True)


@CALLS.on(Method)
def _method(run: Interpreter, method: Method, call: Call) -> Value:
    result: Value = METHODS[type(method.receiver)](run, method.receiver, method, call)
    return result


@METHODS.on(Value)
def _other_method(run: Interpreter, receiver: Value, method: Method, call: Call) -> Value:
    if receiver is UNKNOWN:
        return run.call(Method(run.opaque(), method.name, method.node), call)
    return run.call_unknown_method(method, call)


@METHODS.on(Const, Text)
def _text_method(run: Interpreter, receiver: Value, method: Method, call: Call) -> Value:
    if method.name == "format":
        return formatted(receiver)
    if isinstance(receiver, Const) and isinstance(receiver.value, str):
        prefix = call.value(0)
        if method.name == "startswith" and isinstance(prefix, Const) and len(call.arguments) == 1:
            return Const(receiver.value.startswith(str(prefix.value)))
    return UNKNOWN


@CALLS.on(Partial)
def _partial(run: Interpreter, partial: Partial, call: Call) -> Value:
    given = [run.offer(argument.whole) for argument in partial.arguments]
    keywords = {name: run.offer(argument.whole) for name, argument in partial.keywords.items()}
    whole = replace(call, arguments=given + call.arguments, keywords=keywords | call.keywords)
    return run.call(partial.callee, whole)
