"""Literals, operators and comprehensions."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Hashable
from typing import Any

from devfix.flow.assignment import assign
from devfix.flow.conditions import boolean, test
from devfix.flow.containers import concatenate, put
from devfix.flow.devices import MAYBE_DEVICE
from devfix.flow.guards import may_guard_gpu
from devfix.flow.iteration import each, iterate
from devfix.flow.joins import bounded
from devfix.flow.meetings import combine, elementwise, used_as_tensor
from devfix.flow.names import bind
from devfix.flow.run import EXPRESSIONS, Run
from devfix.flow.trails import escape, on_cpu
from devfix.flow.values import (
    NONE,
    NUMBER,
    REST,
    SHAPE,
    UNKNOWN,
    Argument,
    Const,
    Function,
    Guard,
    Map,
    Opaque,
    Seq,
    Tensor,
    Text,
    Value,
    Weight,
)
from devfix.pytorch import SOME

_FOLDED: dict[type[ast.operator], Callable[[Any, Any], object]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
}
_PLACEHOLDER = re.compile(r"%[-0-9.]*[a-z]|\{[^{}]*\}")
_LONGEST_LITERAL = 64


@EXPRESSIONS.on(ast.Constant)
def _constant(run: Run, node: ast.Constant) -> Value:
    value = node.value
    if type(value) is str and len(value) < 16 and MAYBE_DEVICE.fullmatch(value):
        if not run.machine:
            run.survey.unguarded.add(node)
            if any(may_guard_gpu(guard.test) for guard in run.path):
                run.survey.guarded.add(node)
        return Const(value, run.site(node))
    return NONE if value is None else Const(value)


def pattern_of(value: Value) -> str:
    if isinstance(value, Const):
        return str(value.value)
    return value.pattern if isinstance(value, Text) else "*"


def text(pattern: str) -> Value:
    """A computed string. It has no site, since there is no literal to correct."""
    return Text(re.sub(r"\*+", "*", pattern)[-200:]) if "*" in pattern else Const(pattern[-200:])


def formatted(template: Value) -> Value:
    return text(_PLACEHOLDER.sub("*", pattern_of(template)))


@EXPRESSIONS.on(ast.JoinedStr)
def _formatted_string(run: Run, node: ast.JoinedStr) -> Value:
    parts = []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            value = pattern_of(run.eval(part.value))
            parts.append("*" if part.format_spec else value)
        elif isinstance(part, ast.Constant):
            parts.append(str(part.value))
    result = text("".join(parts))
    if isinstance(result, Const) and MAYBE_DEVICE.fullmatch(str(result.value)):
        # Only a GPU whose number is a plain constant is named outright.
        fixed = all(isinstance(getattr(p, "value", p), (str, ast.Name)) for p in node.values)
        result.site = run.site(node) if fixed else None
    return result


@EXPRESSIONS.on(ast.Tuple, ast.List, ast.Set)
def _sequence(run: Run, node: ast.Tuple | ast.List | ast.Set) -> Value:
    values: list[Value] = []
    exact = not isinstance(node, ast.Set)
    for element in node.elts:
        if isinstance(element, ast.Starred):
            items = iterate(run, run.eval(element.value), element.value)
            values.extend(items.members)
            exact = exact and items.exact
        else:
            values.append(run.eval(element))
    kind = "tuple" if isinstance(node, ast.Tuple) else "list"
    if len(values) > _LONGEST_LITERAL:
        return run.sequence(kind, bounded(run, values), False)
    return run.sequence(kind, values, exact)


@EXPRESSIONS.on(ast.Dict)
def _dict(run: Run, node: ast.Dict) -> Value:
    result = run.mapping()
    for key, item in zip(node.keys, node.values, strict=True):
        name = run.eval(key) if key else None
        value = run.eval(item)
        if isinstance(name, Const):
            result.cells[name.value] = value
        elif name is None and isinstance(value, Map):
            result.cells.update(value.cells)
        else:
            escape(run, value)
            result.cells[REST] = UNKNOWN
    return result


@EXPRESSIONS.on(ast.BinOp)
def _binary(run: Run, node: ast.BinOp) -> Value:
    # A long sum nests to the left, so walk that side with a loop.
    chain = [node]
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    value = run.eval(chain[-1].left)
    for link in reversed(chain):
        right = Argument(run.eval(link.right), link.right)
        value = operate(run, link, link.op, Argument(value, link.left), right)
    return value


def operate(run: Run, node: ast.expr, op: ast.operator, left: Argument, right: Argument) -> Value:
    a, b = left.value, right.value
    if _is_text(a) or _is_text(b):
        if isinstance(op, ast.Mod):
            return formatted(a)
        joiner = {ast.Add: "", ast.Div: "/"}.get(type(op))
        return Text("*") if joiner is None else text(pattern_of(a) + joiner + pattern_of(b))
    if isinstance(a, Const) and isinstance(b, Const):
        if type(a.value) is int and type(b.value) is int and type(op) in _FOLDED:
            return Const(_FOLDED[type(op)](a.value, b.value))
        return NUMBER
    if isinstance(a, Seq) or isinstance(b, Seq):
        if isinstance(op, ast.Add):
            return SHAPE if SHAPE in (a, b) else concatenate(run, a, b)
        repeated = a if isinstance(a, Seq) else b
        assert isinstance(repeated, Seq)
        if any(isinstance(v, Const) and not v.value for v in (a, b)):
            return run.sequence(repeated.kind, ())
        return run.sequence(repeated.kind, repeated.items.members, False)
    if isinstance(op, ast.MatMult) and any(isinstance(v, (Tensor, Weight)) for v in (a, b)):
        used_as_tensor(a)
        used_as_tensor(b)
        product = elementwise(run, node, (left, right), exact=True)
        if isinstance(product, Tensor) and {getattr(v, "rank", 0) for v in (a, b)} <= {1, SOME}:
            product.rank = None if on_cpu(product.at) else SOME  # two vectors give a number
        return product
    return combine(run, node, left, right)


def _is_text(value: Value) -> bool:
    return isinstance(value, Text) or (isinstance(value, Const) and isinstance(value.value, str))


@EXPRESSIONS.on(ast.UnaryOp)
def _unary(run: Run, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        known = test(run, node.operand)
        return boolean(None if known is None else not known)
    value = run.eval(node.operand)
    if isinstance(value, Const):
        if isinstance(node.op, ast.USub) and isinstance(value.value, (int, float)):
            return Const(-value.value)
        return NUMBER
    if isinstance(value, (Tensor, Weight, Opaque)):
        return elementwise(run, node, (Argument(value, node.operand),))
    return value


@EXPRESSIONS.on(ast.NamedExpr)
def _named(run: Run, node: ast.NamedExpr) -> Value:
    value = run.eval(node.value)
    bind(run, node.target.id, value)
    return value


@EXPRESSIONS.on(ast.Lambda)
def _lambda(run: Run, node: ast.Lambda) -> Value:
    return Function(node, run.frame.source, run.frame)


@EXPRESSIONS.on(ast.Await, ast.Starred)
def _wrapped(run: Run, node: ast.Await | ast.Starred) -> Value:
    value = run.eval(node.value)
    return value if isinstance(node, ast.Await) else UNKNOWN


@EXPRESSIONS.on(ast.Yield, ast.YieldFrom)
def _yield(run: Run, node: ast.Yield | ast.YieldFrom) -> Value:
    value = run.eval(node.value) if node.value else NONE
    held = iterate(run, value, node.value).members if isinstance(node, ast.YieldFrom) else [value]
    run.frame.yields = [*(run.frame.yields or ()), *held][:16]
    return UNKNOWN


@EXPRESSIONS.on(ast.Slice)
def _slice(run: Run, node: ast.Slice) -> Value:
    for bound in (node.lower, node.upper, node.step):
        if bound is not None:
            run.eval(bound)
    return UNKNOWN


@EXPRESSIONS.on(ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp)
def _comprehension(
    run: Run, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
) -> Value:
    cells = run.frame.cells
    names = [n.id for g in node.generators for n in ast.walk(g.target) if isinstance(n, ast.Name)]
    shadowed: dict[Hashable, Value | None] = {name: cells.get(name) for name in names}
    values: list[Value] = []
    mapping = run.mapping()
    exact = not isinstance(node, ast.SetComp)
    depth = len(run.path)

    def generate(position: int) -> None:
        nonlocal exact
        if position == len(node.generators):
            if isinstance(node, ast.DictComp):
                put(run, mapping, run.eval(node.key), run.eval(node.value))
            else:
                values.append(run.eval(node.elt))
            return
        generator = node.generators[position]
        turns = each(run, iterate(run, run.eval(generator.iter), generator.iter))
        exact = exact and turns.exact
        run.unrolled += len(turns.members) > 1
        for item in turns.members:
            assign(run, generator.target, item, None, unpacked=True)
            decisions = [test(run, condition) for condition in generator.ifs]
            if False not in decisions:
                exact = exact and None not in decisions
                undecided = zip(generator.ifs, decisions, strict=True)
                run.path.extend(Guard(c, True) for c, known in undecided if known is None)
                generate(position + 1)
                del run.path[depth:]
        run.unrolled -= len(turns.members) > 1

    run.loops += 1
    generate(0)
    run.loops -= 1
    for name, value in shadowed.items():
        run.store(cells, name, value)
    if isinstance(node, ast.DictComp):
        return mapping
    kind = "iterator" if isinstance(node, ast.GeneratorExp) else "list"
    return run.sequence(kind, bounded(run, values), exact and len(values) <= 16)
