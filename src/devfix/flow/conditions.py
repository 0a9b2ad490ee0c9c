"""Deciding conditions, and running both sides of those that cannot be decided."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable
from typing import Any

from devfix import pytorch
from devfix.facts import BadDevice
from devfix.flow.devices import last_name
from devfix.flow.guards import is_about_devices
from devfix.flow.joins import join, merge
from devfix.flow.meetings import combine
from devfix.flow.names import bind
from devfix.flow.run import EXPRESSIONS, STATEMENTS, Exit, Run
from devfix.flow.values import (
    FALSE,
    NUMBER,
    REST,
    TRUE,
    UNKNOWN,
    Argument,
    Const,
    Device,
    Function,
    Guard,
    Instance,
    Map,
    Opaque,
    Optimizer,
    Ref,
    Seq,
    Tensor,
    Text,
    Value,
    Weight,
)

_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], object]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_PLAIN_TYPES = re.compile(r"\b(?:ndarray|int|float|str|Number|Image)\b")
_CONTAINS = (ast.In, ast.NotIn)
_IDENTITY = (ast.Is, ast.IsNot)


def boolean(value: bool | None) -> Value:
    return UNKNOWN if value is None else TRUE if value else FALSE


def truth(run: Run, value: Value, node: ast.expr | None) -> bool | None:
    if isinstance(value, Const):
        return bool(value.value)
    if value is UNKNOWN or isinstance(value, Opaque):
        # Whoever has a GPU asks for it, so all such flags agree with the machine.
        name = last_name(node)
        if len(name) > 2 and pytorch.DEVICE_WORDS.search(name):
            for pattern, wants_gpu in ((pytorch.GPU_FLAG, True), (pytorch.CPU_FLAG, False)):
                if pattern.fullmatch(name):
                    return wants_gpu == bool(run.machine)
    elif isinstance(value, Ref):
        if value.name in pytorch.AVAILABILITY | pytorch.OTHER_AVAILABILITY and node is not None:
            run.report(BadDevice(value.site or run.site(node), 0, "uncalled"))
            return bool(run.machine)  # go on as was meant, so that one slip is one finding
        if value.name == "typing.TYPE_CHECKING":
            return True
    elif isinstance(value, Seq):
        return bool(value.items.members) if value.items.exact and value.kind != "iterator" else None
    elif isinstance(value, Map):
        return None if REST in value.cells else bool(value.cells)
    elif isinstance(value, (Optimizer, Function)):
        return True
    return None


def test(run: Run, node: ast.expr) -> bool | None:
    return truth(run, run.eval(node), node)


@EXPRESSIONS.on(ast.BoolOp)
def _boolean_operation(run: Run, node: ast.BoolOp) -> Value:
    decisive = isinstance(node.op, ast.Or)
    undecided: list[Value] = []
    depth = len(run.path)
    value: Value = UNKNOWN
    for operand in node.values:
        value = run.eval(operand)
        if operand is node.values[-1] and isinstance(value, Ref) and value.site:
            del run.path[depth:]
            return UNKNOWN if decisive else value  # not tested here, and perhaps a callback
        known = truth(run, value, operand)
        if known is not None and (value is UNKNOWN or isinstance(value, (Opaque, Ref))):
            value = boolean(known)
        if known is decisive:
            break
        if known is None:
            undecided.append(value)
            run.path.append(Guard(operand, not decisive))
    del run.path[depth:]
    if not undecided or (known is decisive and value in (TRUE, FALSE)):
        return value
    if all(isinstance(item, Opaque) for item in undecided) and isinstance(value, Device):
        return value  # `device or default`: follow the default
    return UNKNOWN


@EXPRESSIONS.on(ast.Compare)
def _compare(run: Run, node: ast.Compare) -> Value:
    left = run.eval(node.left)
    others = [run.eval(operand) for operand in node.comparators]
    if len(others) > 1:
        return UNKNOWN
    right, op = others[0], node.ops[0]
    if isinstance(left, Ref) and left.site and getattr(right, "value", None) in (True, False):
        left = boolean(truth(run, left, node.left))
    if isinstance(op, _IDENTITY):
        same = _identical(left, right)
        return boolean(None if same is None else same == isinstance(op, ast.Is))
    if isinstance(op, _CONTAINS):
        found = _contains(right, left)
        return boolean(None if found is None else found == isinstance(op, ast.In))
    if isinstance(left, Const) and isinstance(right, Const):
        try:
            return boolean(bool(_COMPARISONS[type(op)](left.value, right.value)))
        except TypeError:
            return UNKNOWN
    if isinstance(left, Device) and isinstance(right, Device) and left.at and right.at:
        kinds = {left.at.place.kind, right.at.place.kind}
        if kinds == {"cpu", "gpu"} or kinds == {"cpu"}:
            return boolean((kinds == {"cpu"}) == isinstance(op, ast.Eq))
    if any(isinstance(v, Const) and isinstance(v.value, str) for v in (left, right)):
        return UNKNOWN
    result = combine(run, node, Argument(left, node.left), Argument(right, node.comparators[0]))
    return UNKNOWN if result is NUMBER else result


def _identical(left: Value, right: Value) -> bool | None:
    if isinstance(left, Const) and isinstance(right, Const):
        return left.value == right.value and type(left.value) is type(right.value)
    if isinstance(right, Const) and isinstance(left, (Tensor, Seq, Map, Optimizer, Function)):
        return False
    if isinstance(right, Const) and isinstance(left, (Instance, Weight, Text)):
        return None if getattr(left, "layer", "") == "part" or type(left) is not Instance else False
    return None


def _contains(container: Value, item: Value) -> bool | None:
    if not isinstance(item, Const):
        return None
    if isinstance(container, Const) and isinstance(container.value, str):
        return item.value in container.value if isinstance(item.value, str) else None
    if isinstance(container, Map):
        return True if item.value in container.cells else None if REST in container.cells else False
    if isinstance(container, Seq) and container.items.exact:
        held = container.items.members
        if all(isinstance(member, Const) for member in held):
            return any(isinstance(member, Const) and member.value == item.value for member in held)
    return None


@EXPRESSIONS.on(ast.IfExp)
def _conditional(run: Run, node: ast.IfExp) -> Value:
    known = test(run, node.test)
    if known is not None:
        return run.eval(node.body if known else node.orelse)
    yes, no = Guard(node.test, True), Guard(node.test, False)
    results = []

    def side(expression: ast.expr) -> Callable[[], None]:
        return lambda: results.append(run.eval(expression))

    branch(run, yes, side(node.body), side(node.orelse))
    fresh = (not isinstance(node.body, ast.Name), not isinstance(node.orelse, ast.Name))
    return join(run, results[0], results[1], ((yes,), (no,)), fresh)


@STATEMENTS.on(ast.If)
def _if(run: Run, node: ast.If) -> Exit | None:
    known = test(run, node.test)
    if known is not None:
        return run.execute(node.body if known else node.orelse)
    name, is_other_when = _type_test(run, node.test)

    def side(body: list[ast.stmt], outcome: bool) -> Exit | None:
        if name and outcome is is_other_when:
            bind(run, name, run.opaque())
        return run.execute(body)

    guard = Guard(node.test, True)
    return branch(run, guard, lambda: side(node.body, True), lambda: side(node.orelse, False))


def _type_test(run: Run, node: ast.expr) -> tuple[str | None, bool]:
    """The variable whose type is tested, and the outcome on which it is not a tensor."""
    negated = isinstance(node, ast.UnaryOp)
    call = node.operand if isinstance(node, ast.UnaryOp) else node
    if not isinstance(call, ast.Call) or last_name(call.func) not in ("isinstance", "is_tensor"):
        return None, False
    if not call.args or not isinstance(run.frame.seen.get(call.args[0]), Opaque):
        return None, False
    kinds = ast.unparse(call.args[-1]) if len(call.args) > 1 else "Tensor"
    if "Tensor" not in kinds and not _PLAIN_TYPES.search(kinds):
        return None, False
    return getattr(call.args[0], "id", None), ("Tensor" in kinds) == negated


@STATEMENTS.on(ast.Assert)
def _assert(run: Run, node: ast.Assert) -> Exit | None:
    known = test(run, node.test)
    if known is None and is_about_devices(node.test):
        run.path.append(Guard(node.test, True))
    return Exit.RAISE if known is False else None


def branch(
    run: Run,
    guard: Guard | None,
    first: Callable[[], Exit | None],
    second: Callable[[], Exit | None],
) -> Exit | None:
    """Run two alternatives and join them. `guard` leads to the first."""
    opposite = guard and Guard(guard.test, not guard.outcome)
    depth = len(run.path)
    outcomes = []
    for side, taken in ((first, guard), (second, opposite)):
        if taken:
            run.path.append(taken)
        run.begin()
        left = side()
        outcomes.append((left, run.rollback(), taken))
        del run.path[depth:]
    if not outcomes[0][0] and not outcomes[1][0]:
        merge(run, outcomes[0][1], outcomes[1][1], guard)
        return None
    # Go on with the side that gets furthest; the other's changes wait where it will arrive.
    outcomes.sort(key=lambda outcome: _REACH[outcome[0]])
    (left, changes, taken), (other, other_changes, _) = outcomes
    if other is Exit.RETURN:
        run.frame.returned.append(other_changes)
    elif other is Exit.LOOP:
        run.frame.left_loop.append(other_changes)
    run.replay(changes)
    if taken and (other is not Exit.RAISE or is_about_devices(taken.test)):
        run.path.append(taken)
    return left


_REACH = {None: 0, Exit.LOOP: 1, Exit.RETURN: 2, Exit.RAISE: 3}
