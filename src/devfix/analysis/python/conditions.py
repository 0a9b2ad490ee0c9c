"""Deciding tests, and what those that stay undecided show on each of their sides."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Hashable
from typing import Any

from devfix.analysis.python.interpreter import EXPRESSIONS, Interpreter
from devfix.analysis.python.joins import join
from devfix.analysis.python.unions import claims_if_only
from devfix.analysis.python.values import (
    FALSE,
    NUMBER,
    REST,
    TRUE,
    UNKNOWN,
    Claim,
    Class,
    Const,
    Function,
    Guard,
    Instance,
    Map,
    Ref,
    Seq,
    Text,
    Union,
    Unknown,
    Value,
)

Question = Callable[[Value], "bool | None"]

ORDERINGS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_NEGATIVE = (ast.IsNot, ast.NotIn, ast.NotEq)
# The subject of claims about all the operands of an `and` or an `or`.
_OPERANDS = object()


def boolean(value: bool | None) -> Value:
    return UNKNOWN if value is None else TRUE if value else FALSE


def ask(
    run: Interpreter,
    node: ast.expr,
    subject: Value,
    question: Question,
    relation: str,
    other: Hashable = None,
) -> bool | None:
    """The answer to a question about a value, if all its options and the path agree on one.

    Otherwise what each answer would show is kept, for `guards_of`.
    """
    if type(subject) is Union:
        answers = [(option, question(option.value)) for option in subject.options]
        yes = [option for option, answer in answers if answer is not False]
        no = [option for option, answer in answers if answer is not True]
        if not yes or not no:
            return bool(yes)
        claims = claims_if_only(subject, yes), claims_if_only(subject, no)
    elif (answer := question(subject)) is not None:
        return answer
    else:
        claims = (), ()
    if isinstance(subject, (Unknown, Union)):
        claim = Claim(subject, relation, other, True)
        claims = (*claims[0], claim), (*claims[1], Claim(subject, relation, other, False))
        if known := run.path.shown():
            for outcome, shown in zip((True, False), claims, strict=True):
                if known.contradicts(shown):
                    return not outcome
    run.frame.claims[node] = claims
    return None


def _negated(run: Interpreter, node: ast.expr, answer: bool | None, of: ast.expr) -> Value:
    if answer is None and of in run.frame.claims:
        yes, no = run.frame.claims[of]
        run.frame.claims[node] = no, yes
    return boolean(None if answer is None else not answer)


def guards_of(run: Interpreter, node: ast.expr) -> tuple[Guard, Guard]:
    """The two sides of an undecided test that has just been made."""
    yes, no = run.frame.claims.get(node, ((), ()))
    # Whatever was tested, the values from one side of this test do not meet those from the other.
    side = Claim(object(), "true", None, True)
    return Guard(node, True, (*yes, side)), Guard(
        node, False, (*no, Claim(side.subject, "true", None, False))
    )


def _truth(value: Value) -> bool | None:
    if isinstance(value, Const):
        return bool(value.value)
    if isinstance(value, Seq):
        return bool(value.items.members) if value.items.exact and value.kind != "iterator" else None
    if isinstance(value, Map):
        return None if REST in value.cells else bool(value.cells)
    if isinstance(value, Ref) and value.name == "typing.TYPE_CHECKING":
        return True
    return True if isinstance(value, (Function, Class)) else None


def test(run: Interpreter, node: ast.expr) -> bool | None:
    run.frame.claims.pop(node, None)
    return _outcome(run, node, run.eval_whole(node))


def _outcome(run: Interpreter, node: ast.expr, value: Value) -> bool | None:
    if isinstance(value, Const):
        return bool(value.value)
    if (assumed := run.assume(node, value)) is not None:
        return assumed
    return None if node in run.frame.claims else ask(run, node, value, _truth, "true")


@EXPRESSIONS.on(ast.UnaryOp)
def _unary(run: Interpreter, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return _negated(run, node, test(run, node.operand), node.operand)
    operand = run.argument(node.operand)
    value = operand.value
    if isinstance(value, Const) and isinstance(value.value, (int, float)):
        return Const(-value.value) if isinstance(node.op, ast.USub) else NUMBER
    return NUMBER if value is NUMBER else run.compute(node, node.op, operand)


@EXPRESSIONS.on(ast.BoolOp)
def _boolean_operation(run: Interpreter, node: ast.BoolOp) -> Value:
    decisive = isinstance(node.op, ast.Or)
    # Each operand that may end the evaluation: its value, and the sides of its test.
    undecided: list[tuple[Value, Guard, Guard]] = []
    depth = len(run.path)
    for operand in node.values:
        run.frame.claims.pop(operand, None)
        value = run.eval_whole(operand)
        if operand is node.values[-1] and isinstance(value, Ref) and value.site:
            del run.path[depth:]
            return UNKNOWN if decisive else value  # not tested here, and perhaps a callback
        known = _outcome(run, operand, value)
        if known is not None and (value is UNKNOWN or isinstance(value, (Unknown, Ref))):
            value = boolean(known)
        if known is decisive:
            break
        if known is None:
            yes, no = guards_of(run, operand)
            undecided.append((value, *((yes, no) if decisive else (no, yes))))
            run.path.append(undecided[-1][2])
    del run.path[depth:]
    if not undecided or (known is decisive and isinstance(getattr(value, "value", None), bool)):
        return value
    if known is not decisive:
        ended, went_on = _shown_by([sides for _, *sides in undecided])
        run.frame.claims[node] = (ended, went_on) if decisive else (went_on, ended)
    if decisive and len(node.values) == 2 and not isinstance(value, Const) and value is not UNKNOWN:
        first, ends, onward = undecided[0]  # `given or default`
        return join(run, first, value, ((ends,), (onward,)), (False, True))
    return UNKNOWN


def _shown_by(sides: list[list[Guard]]) -> tuple[tuple[Claim, ...], tuple[Claim, ...]]:
    """What holds if any operand of an `and` or an `or` ends it, and what if none does."""
    went_on: list[Claim] = []
    endings = []
    for ends, onward in sides:
        endings.append({*went_on, *ends.claims})
        went_on += onward.claims
    ended = [claim for claim in sides[0][0].claims if all(claim in each for each in endings)]
    # By this the same test is known again. An operand that shows only its side matches no other.
    operands = frozenset(onward.claims[:-1] or onward.claims for _, onward in sides)
    whole = Claim(_OPERANDS, "go on", operands, True)
    return (*ended, whole._replace(holds=False)), (*went_on, whole)


@EXPRESSIONS.on(ast.Compare)
def _compare(run: Interpreter, node: ast.Compare) -> Value:
    left = run.argument(node.left)
    others = [run.argument(operand) for operand in node.comparators]
    if len(others) > 1:
        run.assume(node, UNKNOWN)
        return UNKNOWN
    right, op = others[0], node.ops[0]
    is_reversed = isinstance(left.value, Const) or isinstance(right.value, TypeOf)
    if is_reversed and not isinstance(op, (ast.In, ast.NotIn, *ORDERINGS)):
        left, right = right, left
    if (assumed := run.assume(node, UNKNOWN)) is not None:
        return boolean(assumed)
    subject, other = left.whole, right.value
    if isinstance(subject, TypeOf):
        answer = subject.is_among(run, node, other)
    elif isinstance(op, (ast.In, ast.NotIn)) and isinstance(subject, Const):
        part = subject  # as in `"gan" in args.model`
        answer = ask(run, node, right.whole, lambda it: _contains(it, part), "holds", part.value)
    elif isinstance(op, (ast.In, ast.NotIn)):
        answer = ask(run, node, subject, lambda it: _contains(other, it), "in", _key_of(other))
    elif not isinstance(other, Const):
        return (
            UNKNOWN if isinstance(op, (ast.Is, ast.IsNot)) else run.compute(node, op, left, right)
        )
    elif type(op) in ORDERINGS:
        answer = ask(
            run, node, subject, lambda it: _ordered(op, it, other), str(type(op)), other.value
        )
    else:
        exact = isinstance(op, (ast.Is, ast.IsNot))
        relation = "is" if exact and other.value is not None else "=="
        answer = ask(run, node, subject, lambda it: _equal(it, other, exact), relation, other.value)
    if answer is None and isinstance(other, Const) and isinstance(other.value, (int, float)):
        result = (
            UNKNOWN if isinstance(op, (ast.Is, ast.IsNot)) else run.compute(node, op, left, right)
        )
    else:
        result = boolean(answer)
    if isinstance(op, _NEGATIVE):
        flipped = _negated(run, node, answer, node)
        return result if answer is None else flipped
    return result


class TypeOf(Value):
    """What `type(x)` gives, which is good for comparing with classes."""

    def __init__(self, is_among: Callable[[Interpreter, ast.expr, Value], bool | None]) -> None:
        self.is_among = is_among


def _key_of(container: Value) -> Hashable:
    """Equal for two containers that are written alike."""
    if isinstance(container, Seq) and container.items.exact:
        return tuple(getattr(member, "value", member) for member in container.items.members)
    return object()


def _ordered(op: ast.cmpop, left: Value, right: Const) -> bool | None:
    try:
        return (
            bool(ORDERINGS[type(op)](left.value, right.value)) if isinstance(left, Const) else None
        )
    except TypeError:
        return None


def _equal(left: Value, right: Const, exact: bool) -> bool | None:
    if isinstance(left, Const):
        return left.value == right.value and (not exact or type(left.value) is type(right.value))
    if right.value is not None and not exact:
        return None
    if left is UNKNOWN or isinstance(left, (Unknown, Ref, Text, Union)):
        return None
    return False if isinstance(left, (Seq, Map, Function, Class)) or _is_sure(left) else None


def _is_sure(value: Value) -> bool:
    """Whether a value is surely an object, and not a guess at one."""
    return type(value) is Instance or getattr(value, "is_never_none", False)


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
