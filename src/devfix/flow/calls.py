"""Calls: their arguments, and following them into the user's functions and classes.

A call is read again for each caller, with that caller's values, since a helper that is right for
one may be wrong for the next. Limits on depth and on statements keep the cost linear.
"""

from __future__ import annotations

import ast
import re

from devfix import pytorch
from devfix.flow.classes import (
    decorators,
    find_member,
    inside,
    is_open,
    lineage,
    members_of,
    module_base,
)
from devfix.flow.containers import report_move
from devfix.flow.devices import last_name
from devfix.flow.expressions import formatted
from devfix.flow.guards import looks_at_device
from devfix.flow.iteration import iterate
from devfix.flow.joins import join, merge
from devfix.flow.layers import initialise_layer
from devfix.flow.modules import WRAPPERS, new_module
from devfix.flow.optimizers import note_restore
from devfix.flow.relevance import IRRELEVANT, PLACES, relevance
from devfix.flow.run import CALLS, EXPRESSIONS, METHODS, Frame, Run
from devfix.flow.state import Cells
from devfix.flow.trails import escape, follow, pin, unknown_call
from devfix.flow.values import (
    ARRAY,
    HOME,
    LIKELY,
    NONE,
    NUMBER,
    REST,
    SHAPE,
    UNKNOWN,
    Argument,
    Call,
    Class,
    Const,
    Dataset,
    Device,
    Distribution,
    Function,
    FunctionNode,
    Generator,
    Instance,
    Loader,
    Map,
    Method,
    Module,
    Opaque,
    Optimizer,
    Parameters,
    Partial,
    Seq,
    StateDict,
    Super,
    Tensor,
    Text,
    Value,
    Weight,
    home,
    members,
)

DEEPEST = 14
# With no value of known place to follow, a call matters only for what it makes.
DEEPEST_BLIND = 4
_REMEMBERED_CALLS = 16
_MAKES_WEIGHTS = re.compile(r"nn\.(?:Linear|Conv|Embedding|Parameter|LSTM|GRU|\w*Norm)")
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


@CALLS.on(Instance)
def _instance(run: Run, instance: Instance, call: Call) -> Value:
    method = find_member(run, instance, "__call__")
    return run.call(method, call) if method else unknown_call(run, call, foreign=True)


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
    if too_deep or run.fuel < 0 or node in run.stack or (not detail and _is_disguised(node)):
        escape(run, function)
        return unknown_call(run, call, foreign=True)
    frame = new_frame(run, function, call.node)
    _bind_arguments(run, function, frame, call, detail)
    return follow(run, run_body(run, frame), "returned", call.node)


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
        if isinstance(value, (Tensor, Opaque)) and value.at:
            if isinstance(value, Tensor) or value.tensor_level():
                result.at = value.at
                result.evidence = LIKELY if is_forward else 0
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
    if len(calls) < _REMEMBERED_CALLS:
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
        elif not frame.returns and not run.muted:
            # It always raises: an abstract method, or a guard that ends the program here.
            frame.returns.append((UNKNOWN, ()))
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


@CALLS.on(Class)
def _construct(run: Run, cls: Class, call: Call) -> Value:
    instance = blank_instance(run, cls, call.node)
    if run.sketching and isinstance(instance, Module):
        # Its class is read in its own turn; here only its place matters.
        instance.symbolic = True
        instance.weighted = _MAKES_WEIGHTS.search(cls.source.text_of(cls.node)) is not None
        placed = any(_is_placing(argument) for argument in call) or call.spread_keywords
        unknown_call(run, call)
        if placed:
            run.store(instance.cells, HOME, UNKNOWN)
    else:
        initialise(run, instance, call)
    return instance


def _is_placing(argument: Argument) -> bool:
    named = pytorch.DEVICE_NAME.fullmatch(last_name(argument.node))
    return bool(named) or isinstance(argument.value, Device)


def blank_instance(run: Run, cls: Class, node: ast.expr) -> Instance:
    base = module_base(run, cls)
    if base is None:
        return Instance(cls, Cells(run.clock))
    return new_module(run, node, "" if base in WRAPPERS else base, cls)


def initialise(run: Run, instance: Instance, call: Call) -> None:
    assert instance.cls is not None
    if method := find_member(run, instance, "__init__"):
        run.call(method, call)
    elif "dataclass" in decorators(instance.cls.node) or _is_named_tuple(instance.cls):
        _fill_fields(run, instance, instance.cls, call)
    else:
        _foreign_init(run, instance, call)


def _is_named_tuple(cls: Class) -> bool:
    return any("NamedTuple" in ast.unparse(base) for base in cls.node.bases)


def _fill_fields(run: Run, instance: Instance, cls: Class, call: Call) -> None:
    fields = dict.fromkeys(
        name
        for owner in reversed(lineage(run, cls).classes)
        for name, statement in members_of(owner).items()
        if isinstance(statement, ast.AnnAssign)
    )
    for position, name in enumerate(fields):
        argument = call.get(position, name)
        if argument is not None:
            instance.cells[name] = argument.value
            pin(run, getattr(argument.value, "at", None))
        elif call.spread:
            instance.cells[name] = run.opaque()
        elif default := find_member(run, instance, name):
            instance.cells[name] = default
    if method := find_member(run, instance, "__post_init__"):
        run.call(method, Call(call.node, [], {}))


def _foreign_init(run: Run, instance: Instance, call: Call) -> None:
    if isinstance(instance, Module) and instance.layer:
        initialise_layer(run, instance, call)
    else:
        unknown_call(run, call)


@METHODS.on(Super)
def _inherited(run: Run, receiver: Super, method: Method, call: Call) -> Value:
    instance = receiver.instance
    if method.name == "__init__":
        _foreign_init(run, instance, call)
        return NONE
    if isinstance(instance, Module) and not (instance.cls and is_open(run, instance.cls)):
        return run.call(Method(instance, method.name, None), call)
    return unknown_call(run, call, foreign=True)
