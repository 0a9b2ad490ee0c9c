"""Which variables of a function share memory, and what writes to it, going by the syntax."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from devfix.analysis.index.syntax import (
    FUNCTIONS_AND_LAMBDAS,
    callee_name,
    keyword,
    parameters,
    receiver,
)
from devfix.libraries import sharing


class Memory(NamedTuple):
    # For each variable, those that it is given the memory of, and the reverse.
    links: dict[str, set[str]]
    # The variables that take memory from another, or from a caller.
    borrowing: set[str]
    # For each variable, the expressions that write to it or may.
    writes: dict[str, list[ast.expr]]
    sure_writes: dict[str, list[ast.expr]]
    reads: dict[str, list[ast.expr]]

    def aliases(self, names: set[str], apart: Collection[str] = ()) -> set[str]:
        found, pending = set(names), list(names)
        while pending:
            new = self.links.get(pending.pop(), set()).difference(found, apart)
            found |= new
            pending += new
        return found


def holders(node: ast.expr | None) -> set[str]:
    """The variables whose memory an expression may give; none for a new value."""
    match node:
        case ast.Name(name):
            return {name}
        case ast.Attribute(owner, name):
            is_view = name in sharing.VIEWS and getattr(owner, "id", "") != "self"
            return holders(owner) if is_view else {ast.unparse(node)}
        case ast.Subscript(owner) | ast.Starred(owner) | ast.NamedExpr(value=owner):
            return holders(owner)
        case ast.Tuple(parts) | ast.List(parts) | ast.BoolOp(values=parts) | ast.Dict(values=parts):
            return {name for part in parts for name in holders(part)}
        case ast.IfExp(_, one, other):
            return holders(one) | holders(other)
        case ast.Call() if callee_name(node) in sharing.VIEWS or _writes_in_place(node):
            return {name for operand in _subjects(node) for name in holders(operand)}
    return set()


def _subjects(call: ast.Call) -> Sequence[ast.expr]:
    """What a call works on: a method's receiver, or the arguments of a library's function."""
    owner = root = receiver(call)
    while isinstance(root, ast.Attribute):
        root = root.value
    if owner is None:
        return call.args
    return call.args[:1] if getattr(root, "id", "") in sharing.LIBRARY_NAMES else [owner]


def _writes_in_place(call: ast.Call) -> bool:
    name = callee_name(call)
    is_marked = name.endswith("_") and not name.endswith("__") and name not in sharing.NOT_WRITING
    return is_marked or name in sharing.WRITING or keyword(call, "inplace") is not None


def bindings(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr | None]]:
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            yield from zip(targets, values, strict=True)
        case ast.Assign(targets, value):
            yield from ((target, value) for target in targets)
        case ast.AnnAssign(target, value=given) | ast.NamedExpr(target, given):
            yield target, given
        case ast.For(target, items) | ast.comprehension(target, items):
            yield target, items
        case ast.Call(ast.Attribute(owner, name), arguments) if name in sharing.KEEPING:
            yield from ((owner, argument) for argument in arguments)


def surely_written(node: ast.AST) -> Sequence[ast.expr | None]:
    match node:
        case ast.Subscript(owner, ctx=ast.Store()) | ast.AugAssign(owner):
            return [owner]
        case ast.Attribute(owner, "data", ast.Store()):
            return [owner]
        case ast.Call(args=arguments) if callee_name(node) in sharing.KEEPING_STATISTICS:
            return [*arguments[1:3], *(keyword(node, name) for name in sharing.STATISTICS)]
        case ast.Call():
            return [*(_subjects(node)[:1] if _writes_in_place(node) else ()), keyword(node, "out")]
    return ()


def _written(node: ast.AST) -> Sequence[ast.expr | None]:
    match node:
        case ast.Expr(ast.Call(args=arguments) as call) if callee_name(call) not in sharing.READING:
            return arguments  # a call that is made for its effect may fill what it is given
    return surely_written(node)


def is_counted_by_caller(loop: ast.AST, function: ast.AST | None) -> bool:
    """Whether it is a loop over `range(n)` for a parameter `n`, which may be zero."""
    match loop, function:
        case ast.For(iter=ast.Call(ast.Name("range"), [ast.Name(count)])), ast.FunctionDef() as own:
            return any(it.arg == count for it, _ in parameters(own))
    return False


@lru_cache(maxsize=16)
def memory_of(body: ast.AST) -> Memory:
    memory = Memory({}, set(), {}, {}, {})
    for node in ast.walk(body):
        for target, value in bindings(node):
            for name in holders(target):
                for other in holders(value) - {name}:
                    memory.borrowing.add(name)
                    memory.links.setdefault(name, set()).add(other)
                    memory.links.setdefault(other, set()).add(name)
        for written in filter(None, _written(node)):
            for name in holders(written):
                memory.writes.setdefault(name, []).append(written)
        for written in filter(None, surely_written(node)):
            for name in holders(written):
                memory.sure_writes.setdefault(name, []).append(written)
        if isinstance(node, (ast.Name, ast.Attribute)) and isinstance(node.ctx, ast.Load):
            memory.reads.setdefault(getattr(node, "id", "") or ast.unparse(node), []).append(node)
    if isinstance(body, FUNCTIONS_AND_LAMBDAS):
        memory.borrowing.update(parameter.arg for parameter, _ in parameters(body))
    return memory
