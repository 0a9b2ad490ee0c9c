"""Literals, operators and comprehensions."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Hashable
from typing import Any

from devfix.analysis.python.assignment import assign
from devfix.analysis.python.conditions import guards_of, test
from devfix.analysis.python.containers import concatenate, put
from devfix.analysis.python.interpreter import EXPRESSIONS, Interpreter
from devfix.analysis.python.iteration import turns_over
from devfix.analysis.python.joins import bounded
from devfix.analysis.python.names import bind
from devfix.analysis.python.values import (
    NONE,
    NUMBER,
    REST,
    UNKNOWN,
    Argument,
    Const,
    Function,
    Map,
    Seq,
    Text,
    Value,
    is_number,
)

_FOLDED: dict[type[ast.operator], Callable[[Any, Any], object]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
}
_PLACEHOLDER = re.compile(r"%[-0-9.]*[a-z]|\{[^{}]*\}")
_LONGEST_LITERAL = 64
_LONGEST_NAME = 16


@EXPRESSIONS.on(ast.Constant)
def _constant(run: Interpreter, node: ast.Constant) -> Value:
    value = node.value
    if type(value) is str and len(value) < _LONGEST_NAME:
        return run.string(Const(value), node)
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
def _formatted_string(run: Interpreter, node: ast.JoinedStr) -> Value:
    parts = []
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            value = pattern_of(run.eval(part.value))
            parts.append("*" if part.format_spec else value)
        elif isinstance(part, ast.Constant):
            parts.append(str(part.value))
    result = text("".join(parts))
    # It is as good as written out if its parts are plain constants.
    fixed = all(isinstance(getattr(p, "value", p), (str, ast.Name)) for p in node.values)
    if isinstance(result, Text) or (fixed and isinstance(result, Const)):
        return run.string(result, node)
    return result


@EXPRESSIONS.on(ast.Tuple, ast.List, ast.Set)
def _sequence(run: Interpreter, node: ast.Tuple | ast.List | ast.Set) -> Value:
    values: list[Value] = []
    exact = not isinstance(node, ast.Set)
    for element in node.elts:
        if isinstance(element, ast.Starred):
            items = run.iterate(run.eval(element.value), element.value)
            values.extend(items.members)
            exact = exact and items.exact
        else:
            values.append(run.eval_whole(element))
    kind = "tuple" if isinstance(node, ast.Tuple) else "list"
    if len(values) > _LONGEST_LITERAL:
        if any(run.outline(value) is not None for value in values):
            run.note_limit(node, f"these items were not told apart (over {_LONGEST_LITERAL})")
        return run.sequence(kind, bounded(run, values), False)
    return run.sequence(kind, values, exact)


@EXPRESSIONS.on(ast.Dict)
def _dict(run: Interpreter, node: ast.Dict) -> Value:
    result = run.mapping()
    for key, item in zip(node.keys, node.values, strict=True):
        name = run.eval(key) if key else None
        value = run.eval_whole(item)
        if isinstance(name, Const):
            result.cells[name.value] = value
        elif name is None and isinstance(value, Map):
            result.cells.update(value.cells)
        else:
            run.escape(value)
            result.cells[REST] = UNKNOWN
    return result


@EXPRESSIONS.on(ast.BinOp)
def _binary(run: Interpreter, node: ast.BinOp) -> Value:
    # A long sum nests to the left, so walk that side with a loop.
    chain = [node]
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    left = run.argument(chain[-1].left)
    for link in reversed(chain):
        left = run.offer(operate(run, link, link.op, left, run.argument(link.right)), link)
    return left.whole


def operate(
    run: Interpreter, node: ast.expr, op: ast.operator, left: Argument, right: Argument
) -> Value:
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
            return concatenate(run, a, b)
        repeated = a if isinstance(a, Seq) else b
        assert isinstance(repeated, Seq)
        if any(isinstance(v, Const) and not v.value for v in (a, b)):
            return run.sequence(repeated.kind, ())
        return run.sequence(repeated.kind, repeated.items.members, False)
    if is_number(a) and is_number(b):
        return NUMBER
    return run.compute(node, op, left, right)


def _is_text(value: Value) -> bool:
    return isinstance(value, Text) or (isinstance(value, Const) and isinstance(value.value, str))


@EXPRESSIONS.on(ast.NamedExpr)
def _named(run: Interpreter, node: ast.NamedExpr) -> Value:
    value = run.eval_whole(node.value)
    bind(run, node.target.id, value)
    return value


@EXPRESSIONS.on(ast.Lambda)
def _lambda(run: Interpreter, node: ast.Lambda) -> Value:
    return Function(node, run.frame.file, run.frame)


@EXPRESSIONS.on(ast.Await, ast.Starred)
def _wrapped(run: Interpreter, node: ast.Await | ast.Starred) -> Value:
    value = run.eval(node.value)
    return value if isinstance(node, ast.Await) else UNKNOWN


@EXPRESSIONS.on(ast.Yield, ast.YieldFrom)
def _yield(run: Interpreter, node: ast.Yield | ast.YieldFrom) -> Value:
    value = run.eval(node.value) if node.value else NONE
    held = run.iterate(value, node.value).members if isinstance(node, ast.YieldFrom) else [value]
    run.frame.yields = [*(run.frame.yields or ()), *held][:16]
    return UNKNOWN


@EXPRESSIONS.on(ast.Slice)
def _slice(run: Interpreter, node: ast.Slice) -> Value:
    for bound in (node.lower, node.upper, node.step):
        if bound is not None:
            run.eval(bound)
    return UNKNOWN


@EXPRESSIONS.on(ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp)
def _comprehension(
    run: Interpreter, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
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
                values.append(run.eval_whole(node.elt))
            return
        generator = node.generators[position]
        turns = turns_over(run, run.iterate(run.eval_whole(generator.iter), generator.iter))
        exact = exact and turns.exact
        run.unrolled += len(turns.members) > 1
        for item in turns.members:
            assign(run, generator.target, item, None, looped=True)
            decisions = [test(run, condition) for condition in generator.ifs]
            if False not in decisions:
                exact = exact and None not in decisions
                undecided = zip(generator.ifs, decisions, strict=True)
                run.path.extend(guards_of(run, c)[0] for c, known in undecided if known is None)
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
