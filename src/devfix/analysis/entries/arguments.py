"""Running a function with arguments that stand for those of any caller."""

from __future__ import annotations

import ast

from devfix.analysis import guesses
from devfix.analysis.devices.device_expressions import caller_place
from devfix.analysis.devices.run import Intent, Run
from devfix.analysis.devices.values import CERTAIN, LIKELY, At, Device, Module
from devfix.analysis.entries.annotations import is_tensor_annotation, type_names
from devfix.analysis.index.syntax import annotated_types, parameters
from devfix.analysis.python.functions import new_frame, run_body
from devfix.analysis.python.values import NUMBER, Function, Seq, Value, is_number

_INTENT_BASIS = {
    Intent.NONE: guesses.ANY_DEVICE,
    Intent.IMPLIED: guesses.TAKES_TENSORS,
    Intent.STATED: guesses.TAKES_A_DEVICE,
    Intent.FORWARD: guesses.FORWARD_PASS,
    Intent.MODEL: guesses.FORWARD_PASS,
}
_PLAIN_TYPES = frozenset({"int", "float", "str", "bool", "ndarray"})


def _argument(
    run: Run, parameter: ast.arg, default: ast.expr | None, first: bool, intent: Intent
) -> Value:
    types = type_names(parameter.annotation)
    if guesses.DEVICE_NAME.fullmatch(parameter.arg):
        return Device(At(caller_place(run), basis=guesses.GIVEN_DEVICE))
    constant = default.value if isinstance(default, ast.Constant) else None
    is_optional = len(annotated_types(parameter.annotation)) > len(types)
    if types and types <= {"int", "float"} and not is_optional:
        return NUMBER
    if not types and type(constant) in (int, float):
        return NUMBER
    value = run.opaque()
    is_data = any(map(guesses.DATASET_NAME.fullmatch, (parameter.arg, *types)))
    if constant is not None or is_data or (types and types <= _PLAIN_TYPES):
        return value
    value.counts = guesses.NUMBER.is_in(parameter.arg) or _is_given_no_tensor(run, parameter.arg)
    value.counts |= getattr(run.frame.function, "name", "") == "__getitem__"
    if is_tensor_annotation(parameter.annotation):
        value.evidence = CERTAIN
    elif first and intent >= Intent.FORWARD and not guesses.NUMBER.is_in(parameter.arg):
        value.evidence = LIKELY
    name = ast.copy_location(ast.Name(parameter.arg, ast.Load()), parameter)
    name.end_lineno = name.lineno
    name.end_col_offset = name.col_offset + len(parameter.arg.encode())
    value.at = At(caller_place(run), run.step("received", name), basis=_INTENT_BASIS[intent])
    return value


def _is_given_no_tensor(run: Run, name: str) -> bool:
    """Whether the function has calls in sight, and all give it numbers or lists for this."""
    frames = run.reading.calls.get(run.frame.function, []) if run.frame.function else []
    given = [frame.arguments[name] for frame in frames if frame.caller and name in frame.arguments]
    return bool(given) and all(is_number(value) or isinstance(value, Seq) for value in given)


def enter(run: Run, function: Function, intent: Intent | None = None) -> Value:
    """Run a function with arguments of which only the annotations are known."""
    node = function.node
    assert not isinstance(node, ast.Lambda)
    intent = run.entry.intent if intent is None else intent
    frame = new_frame(run, function, None)
    frame.statement = node
    frame.in_module |= isinstance(function.receiver, Module)
    named = parameters(node)
    if function.receiver is not None and (node.args.args or node.args.posonlyargs):
        frame.arguments[named.pop(0)[0].arg] = function.receiver
    caller, run.frame = run.frame, frame
    for position, (parameter, default) in enumerate(named):
        frame.arguments[parameter.arg] = _argument(run, parameter, default, position == 0, intent)
    run.frame = caller
    for rest in (node.args.vararg, node.args.kwarg):
        if rest is not None:
            frame.arguments[rest.arg] = run.opaque()
    frame.cells.update(frame.arguments)
    return run_body(run, frame)
