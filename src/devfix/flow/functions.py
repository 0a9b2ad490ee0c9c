"""Following a call into one of the user's functions.

A call is read again for each caller, with that caller's values, since a helper that is right for
one may be wrong for the next. Limits on depth and on statements keep the cost linear.
"""

from __future__ import annotations

import ast
import re

from devfix import pytorch
from devfix.flow.classes import (
    decorators,
    inside,
)
from devfix.flow.guards import looks_at_device
from devfix.flow.joins import join, merge
from devfix.flow.meetings import is_tensor
from devfix.flow.optimizers import note_restore
from devfix.flow.relevance import IRRELEVANT, PLACES, relevance
from devfix.flow.run import CALLS, Frame, Run
from devfix.flow.state import Cells
from devfix.flow.trails import escape, follow, on_cpu, unknown_call
from devfix.flow.values import (
    LIKELY,
    NONE,
    REST,
    UNKNOWN,
    Call,
    Dataset,
    Device,
    Function,
    FunctionNode,
    Generator,
    Instance,
    Loader,
    Map,
    Module,
    Opaque,
    Optimizer,
    Parameters,
    Seq,
    StateDict,
    Tensor,
    Value,
    Weight,
    home,
    members,
)

DEEPEST = 14
# With no value of known place to follow, a call matters only for what it makes.
DEEPEST_BLIND = 4
_REMEMBERED_CALLS = 16
# Of one function from one entry. Without it, helpers that call helpers twice cost exponentially.
_MOST_VISITS = 40


def _is_concrete(value: Value | None, depth: int = 0) -> bool:
    """Whether a callee could do something with this value that flow needs to see."""
    if isinstance(value, (Tensor, Opaque, Device, Weight, Generator)):
        at = value.at
        if isinstance(value, Opaque) and (value.checkpoint or (value._cells and home(value.cells))):
            return value.checkpoint is not None or _is_placed(value.cells)
        return at is not None and at.place.kind != "caller"
    if isinstance(value, Module):
        return _is_placed(value.cells) and not value.symbolic
    if isinstance(value, Instance):
        return not value.symbolic
    if isinstance(value, (Seq, Map)):
        return depth < 2 and any(_is_concrete(item, depth + 1) for item in members(value))
    return isinstance(value, (Optimizer, Loader, Dataset, StateDict, Parameters))


def _is_placed(cells: Cells) -> bool:
    at = home(cells)
    return at is not None and at.place.kind != "caller"


@CALLS.on(Function)
def call_function(run: Run, function: Function, call: Call, detail: str = "") -> Value:
    node = function.node
    needed = _is_needed(run, function, call)
    if getattr(node, "name", "") in pytorch.RESTORING_METHODS:
        note_restore(call)
    if not needed:
        if _is_inherited_setup(run, function):
            return run.opaque()
        level = relevance(run, function)
        if level != PLACES:
            return _pass_through(run, call, bool(detail)) if level == IRRELEVANT else run.opaque()
    too_deep = len(run.stack) >= (DEEPEST if needed else DEEPEST_BLIND)
    run.visits[node] += 1
    spent = run.fuel < 0 or run.visits[node] > _MOST_VISITS
    is_inert = spent and getattr(node, "name", "") != "__init__" and not _holds_cpu(call)
    if is_inert and relevance(run, function) == IRRELEVANT:
        return _pass_through(run, call, bool(detail))
    if too_deep or spent or node in run.stack or (not detail and _is_disguised(node)):
        escape(run, function)
        return unknown_call(run, call, foreign=True)
    frame = new_frame(run, function, call.node)
    _bind_arguments(run, function, frame, call, detail)
    return follow(run, run_body(run, frame), "returned", call.node)


def _holds_cpu(call: Call) -> bool:
    return any(on_cpu(getattr(argument.value, "at", None)) for argument in call)


def _is_needed(run: Run, function: Function, call: Call) -> bool:
    if run.eager or function.closure.function is not None or isinstance(function.node, ast.Lambda):
        return True
    if _is_concrete(function.receiver) or any(_is_concrete(each.value) for each in call):
        return True
    if _is_inherited_setup(run, function):
        return False
    # A constructor's helpers may be what sets its attributes.
    helps = run.sketching and getattr(function.receiver, "symbolic", False) and _assigns(function)
    return helps or function.node.name == "__init__"


def _is_inherited_setup(run: Run, function: Function) -> bool:
    """What a base in another file does to a new instance is read with that file."""
    is_own = getattr(function.receiver, "symbolic", False)
    return run.sketching and is_own and function.source is not run.survey.source


def _assigns(function: Function) -> bool:
    text = function.source.text_of(function.node)
    return re.search(r"self\.\w+ = |\.append\(|register_|add_module|setattr", text) is not None


def _is_disguised(node: FunctionNode) -> bool:
    return not pytorch.PLAIN_DECORATORS.issuperset(decorators(node))


def _pass_through(run: Run, call: Call, is_forward: bool) -> Value:
    """The result of code that makes and moves nothing: any tensor in it is where its inputs are."""
    result = run.opaque()
    for argument in call:
        value = argument.value
        if isinstance(value, (Tensor, Opaque)) and value.at and is_tensor(value):
            result.at, result.evidence = value.at, LIKELY if is_forward else 0
            break
    return result


def new_frame(run: Run, function: Function, node: ast.expr | None) -> Frame:
    frame = Frame(function.source, Cells(run.tick()), function.node, function.closure)
    frame.caller = run.site(node) if node is not None else None
    frame.owner, frame.receiver = function.owner, function.receiver
    frame.in_module = isinstance(function.receiver, Module) or function.closure.in_module
    if node is not None and not run.machine and not any(looks_at_device(g.test) for g in run.path):
        run.survey.reached.add(function.node)
    calls = run.survey.calls.setdefault(function.node, [])
    if len(calls) < _REMEMBERED_CALLS or node is None:
        calls.append(frame)
    return frame


def _bind_arguments(run: Run, function: Function, frame: Frame, call: Call, detail: str) -> None:
    signature = function.node.args
    given = [follow(run, a.value, "passed", a.node, detail) for a in call.arguments]
    if function.receiver is not None:
        given.insert(0, function.receiver)
    keywords = {k: follow(run, a.value, "passed", a.node, detail) for k, a in call.keywords.items()}
    positional = [*signature.posonlyargs, *signature.args]
    defaults = [None] * (len(positional) - len(signature.defaults)) + list(signature.defaults)
    bound = frame.arguments
    for position, (parameter, default) in enumerate(
        zip(positional + signature.kwonlyargs, defaults + signature.kw_defaults, strict=True)
    ):
        value = given[position] if position < min(len(given), len(positional)) else None
        value = value or keywords.pop(parameter.arg, None)
        if value is None and default is not None and not call.spread:
            value = _default(run, function, default)
        bound[parameter.arg] = run.opaque() if value is None or value is UNKNOWN else value
    for item in call.extra:
        escape(run, item)
    if signature.vararg:
        rest = given[len(positional) :] + [UNKNOWN] * call.spread
        bound[signature.vararg.arg] = run.sequence("tuple", rest, not call.spread)
    if signature.kwarg:
        mapping = bound[signature.kwarg.arg] = run.mapping(keywords.items())
        if call.spread_keywords:
            mapping.cells[REST] = UNKNOWN
    frame.cells.update(bound)


def _default(run: Run, function: Function, node: ast.expr) -> Value:
    if isinstance(function.node, ast.Lambda):
        return UNKNOWN
    with inside(run, function.closure, function.node):
        return run.eval(node)


def run_body(run: Run, frame: Frame) -> Value:
    node = frame.function
    assert node is not None
    caller, loops = run.frame, run.loops
    frame.path_start = len(run.path)
    run.frame = frame
    run.stack.append(node)
    try:
        if isinstance(node, ast.Lambda):
            frame.statement = frame.source.statement_of(node)
            frame.returns.append((run.eval(node.body), ()))
        elif run.execute(node.body) is None:
            frame.returns.append((NONE, ()))
        elif not frame.returns and frame.caller and "available" in frame.source.text_of(node):
            run.fatal_call = frame.caller.node
    finally:
        run.frame, run.loops = caller, loops
        run.stack.pop()
        del run.path[frame.path_start :]
    for changes in frame.returned:
        merge(run, {}, {k: c for k, c in changes.items() if c[0] is not frame.cells}, None)
    if frame.yields is not None:
        return run.sequence("iterator", frame.yields, False)
    return _result(run, frame)


def _result(run: Run, frame: Frame) -> Value:
    if not frame.returns:
        return UNKNOWN
    result, guards = frame.returns[-1]
    for value, given in reversed(frame.returns[:-1]):
        result = join(run, value, result, (given, guards))
    return run.opaque() if result is UNKNOWN else result
