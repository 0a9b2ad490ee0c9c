"""Call expressions: their arguments, and the methods of plain values."""

from __future__ import annotations

import ast

from devfix.flow.containers import report_move
from devfix.flow.expressions import formatted
from devfix.flow.iteration import iterate
from devfix.flow.run import CALLS, EXPRESSIONS, METHODS, Run
from devfix.flow.trails import escape, unknown_call
from devfix.flow.values import (
    ARRAY,
    NUMBER,
    REST,
    SHAPE,
    UNKNOWN,
    Argument,
    Call,
    Const,
    Distribution,
    Generator,
    Loader,
    Map,
    Method,
    Opaque,
    Optimizer,
    Partial,
    Seq,
    StateDict,
    Tensor,
    Text,
    Value,
    Weight,
    home,
)

_BUILT_IN = (
    Tensor,
    Weight,
    Seq,
    Map,
    Optimizer,
    StateDict,
    Generator,
    Distribution,
    Loader,
    Const,
    Text,
    Value,
)


@EXPRESSIONS.on(ast.Call)
def _call(run: Run, node: ast.Call) -> Value:
    function = node.func
    if isinstance(function, ast.Attribute):
        receiver = run.eval(function.value)
        kind = type(receiver)
        if kind in _BUILT_IN or (kind is Opaque and not _holds(receiver, function.attr)):
            callee: Value = Method(receiver, function.attr, function.value)
        else:
            callee = run.frame.seen[function] = run.attribute(receiver, function.attr, function)
    else:
        callee = run.eval(function)
    call = Call(node, [], {})
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            _spread(run, call, argument.value)
        elif call.spread:
            escape(run, run.eval(argument))
        else:
            call.arguments.append(Argument(run.eval(argument), argument))
    for keyword in node.keywords:
        value = run.eval(keyword.value)
        if keyword.arg is not None:
            call.keywords[keyword.arg] = Argument(value, keyword.value)
        else:
            _spread_keywords(run, call, value, keyword.value)
    return run.call(callee, call)


def _holds(receiver: Value, name: str) -> bool:
    assert isinstance(receiver, Opaque)
    held = receiver._cells and receiver._cells.get(name)
    return bool(held) and (not isinstance(held, Opaque) or bool(held._cells and home(held.cells)))


def _spread(run: Run, call: Call, node: ast.expr) -> None:
    items = iterate(run, run.eval(node), node)
    if not items.exact:
        call.spread = True
        call.extra.extend(items.members)
    elif not call.spread:
        call.arguments.extend(Argument(item, None) for item in items.members)


def _spread_keywords(run: Run, call: Call, value: Value, node: ast.expr) -> None:
    if isinstance(value, Map):
        for key, item in value.cells.items():
            if isinstance(key, str):
                call.keywords[key] = Argument(item, node if value.movable else None)
            else:
                call.extra.append(item)
    elif isinstance(value, Opaque):
        value.not_tensor = True
    if not isinstance(value, Map) or REST in value.cells:
        call.spread = call.spread_keywords = True


@CALLS.on(Value)
def _unknown(run: Run, callee: Value, call: Call) -> Value:
    return unknown_call(run, call, foreign=True)


@CALLS.on(Method)
def _method(run: Run, method: Method, call: Call) -> Value:
    receiver = method.receiver
    result: Value = (METHODS.get(type(receiver)) or METHODS[Value])(run, receiver, method, call)
    return result


@METHODS.on(Value)
def _other_method(run: Run, receiver: Value, method: Method, call: Call) -> Value:
    if receiver is UNKNOWN:
        return run.call(Method(run.opaque(), method.name, method.node), call)
    if (receiver is ARRAY or isinstance(receiver, Loader)) and method.name in ("to", "cuda"):
        report_move(run, receiver, method, call)
    elif receiver is ARRAY:
        return ARRAY if method.name in ("astype", "reshape", "copy", "transpose") else UNKNOWN
    if receiver is SHAPE and method.name == "numel":
        return NUMBER
    escape(run, receiver)
    return unknown_call(run, call, foreign=True)


@METHODS.on(Const, Text)
def _text_method(run: Run, receiver: Value, method: Method, call: Call) -> Value:
    if method.name == "format":
        return formatted(receiver)
    if isinstance(receiver, Const) and isinstance(receiver.value, str):
        prefix = call.value(0)
        if method.name == "startswith" and isinstance(prefix, Const):
            return Const(receiver.value.startswith(str(prefix.value)))
    return UNKNOWN


@CALLS.on(Partial)
def _partial(run: Run, partial: Partial, call: Call) -> Value:
    given = [Argument(argument.value, None) for argument in partial.arguments]
    keywords = {name: Argument(argument.value, None) for name, argument in partial.keywords.items()}
    whole = Call(call.node, given + call.arguments, keywords | call.keywords, call.spread)
    return run.call(partial.callee, whole)
