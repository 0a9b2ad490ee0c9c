"""Following a call into one of the user's functions.

A call is read again for each caller, with that caller's values, since a helper that is right for
one may be wrong for the next. Limits on depth and on statements keep the cost linear.
"""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import parameters
from devfix.analysis.python.classes import written_in
from devfix.analysis.python.contexts import Paused, split_at_yield
from devfix.analysis.python.interpreter import CALLS, Frame, Interpreter
from devfix.analysis.python.joins import join, merge
from devfix.analysis.python.store import Cells
from devfix.analysis.python.values import (
    NONE,
    REST,
    UNKNOWN,
    Call,
    Function,
    Map,
    Seq,
    Value,
    members,
)

_DEEPEST = 24
_DEEPEST_RECURSION = 3
_REMEMBERED_CALLS = 16
# Of one call expression from one entry. Helpers that call helpers twice would cost exponentially.
_MOST_VISITS = 24


def _limit_reached(run: Interpreter, call: Call) -> str | None:
    run.visits[call.node] += 1
    if len(run.stack) >= _DEEPEST:
        return f"calls go more than {_DEEPEST} deep"
    if run.visits[call.node] > _MOST_VISITS:
        return f"this call is reached in more than {_MOST_VISITS} ways"
    return "too much code runs before it" if run.fuel < 0 else None


def _walks_container(run: Interpreter, function: Function) -> bool:
    """Whether a function calls itself directly, from a call that was given a list or a dict."""
    given = run.frame.arguments.values() if run.frame.function is function.node else ()
    return any(isinstance(value, (Seq, Map)) and members(value) for value in list(given)[:2])


def _does_not_fit(function: Function, call: Call) -> bool:
    """Whether the arguments, as they are written, are too many or too few for the function."""
    signature = function.node.args
    is_as_written = [it.node for it in call.arguments] == getattr(call.node, "args", None)
    # A decorator may add arguments, or take some for itself.
    if not is_as_written or call.spread or getattr(function.node, "decorator_list", None):
        return False
    given = len(call.arguments) + (function.receiver is not None)
    positional = len(signature.posonlyargs) + len(signature.args)
    if given > positional and signature.vararg is None:
        return True
    rest = parameters(function.node)[min(given, positional) :]
    return any(default is None and it.arg not in call.keywords for it, default in rest)


@CALLS.on(Function)
def follow_call(run: Interpreter, function: Function, call: Call, detail: str = "") -> Value:
    """`detail` goes into the trail of each argument."""
    if _does_not_fit(function, call):
        return run.call_unknown(call, foreign=True)  # it raises before the body runs
    if function.node in run.stack:
        # Going down a list or a dict comes to an end. Any other call would show nothing new.
        if not _walks_container(run, function):
            run.escape(function)
            return run.call_unknown(call, foreign=True)
        if run.stack.count(function.node) > _DEEPEST_RECURSION:
            return run.cut_short(function, call, detail, "it recurses too deep")
    if limit := _limit_reached(run, call):
        return run.cut_short(function, call, detail, limit)
    frame = new_frame(run, function, call.node)
    _bind_arguments(run, function, frame, call, detail)
    return run.follow(run_body(run, frame), "returned", call.node)


def new_frame(run: Interpreter, function: Function, node: ast.expr | None) -> Frame:
    frame = Frame(function.file, Cells(run.tick()), function.node, function.closure)
    frame.caller = run.site(node) if node is not None else None
    frame.owner, frame.receiver = function.owner, function.receiver
    frame.in_module = function.closure.in_module
    calls = run.reading.calls.setdefault(function.node, [])
    if len(calls) < _REMEMBERED_CALLS or node is None:
        calls.append(frame)
    return frame


def _bind_arguments(
    run: Interpreter, function: Function, frame: Frame, call: Call, detail: str
) -> None:
    signature = function.node.args
    given = [run.follow(a.whole, "passed", a.node, detail) for a in call.arguments]
    if function.receiver is not None:
        given.insert(0, function.receiver)
    keywords = {k: run.follow(a.whole, "passed", a.node, detail) for k, a in call.keywords.items()}
    positional = len(signature.posonlyargs) + len(signature.args)
    bound = frame.arguments
    for position, (parameter, default) in enumerate(parameters(function.node)):
        value = given[position] if position < min(len(given), positional) else None
        value = value or keywords.pop(parameter.arg, None)
        if value is None and default is not None and not call.spread:
            value = _default(run, function, default)
        bound[parameter.arg] = run.opaque() if value is None or value is UNKNOWN else value
    for item in call.extra:
        run.escape(item)
    if signature.vararg:
        rest = given[positional:] + [UNKNOWN] * call.spread
        bound[signature.vararg.arg] = run.sequence("tuple", rest, not call.spread)
    if signature.kwarg:
        mapping = bound[signature.kwarg.arg] = run.mapping(keywords.items())
        if call.spread_keywords:
            mapping.cells[REST] = UNKNOWN
    frame.cells.update(bound)


def _default(run: Interpreter, function: Function, node: ast.expr) -> Value:
    if isinstance(function.node, ast.Lambda):
        return UNKNOWN
    with written_in(run, function.closure, function.node):
        return run.eval_whole(node)


def run_body(run: Interpreter, frame: Frame) -> Value:
    node = frame.function
    assert node is not None
    caller, loops = run.frame, run.loops
    split = split_at_yield(frame.file, node) if frame.caller else None
    frame.path_start = len(run.path)
    run.frame = frame
    run.stack.append(node)
    try:
        with run.inside(frame):
            if isinstance(node, ast.Lambda):
                frame.statement = frame.file.statement_of(node)
                frame.returns.append((run.eval_whole(node.body), ()))
            elif run.execute(split.entering if split else node.body) is None:
                frame.returns.append((NONE, tuple(run.path[frame.path_start :][-4:])))
    finally:
        run.frame, run.loops = caller, loops
        run.stack.pop()
        del run.path[frame.path_start :]
    for changes in frame.returned:
        merge(run, {}, {k: c for k, c in changes.items() if c[0] is not frame.cells})
    if split is not None:
        return Paused(frame, split.leaving)
    if frame.yields is not None:
        return run.sequence("iterator", frame.yields, False)
    return _result(run, frame)


def _result(run: Interpreter, frame: Frame) -> Value:
    if not frame.returns:
        return UNKNOWN
    result, guards = frame.returns[-1]
    for value, given in reversed(frame.returns[:-1]):
        result = join(run, value, result, (given, guards))
        guards = tuple(guard for guard in guards if any(guard is other for other in given))
    return run.opaque() if result is UNKNOWN else result
