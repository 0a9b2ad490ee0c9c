"""What a file plainly puts in a variable, whatever the analysis takes it for."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.syntax import callee_name, last_name, parameters
from devfix.data.code import dotted_text
from devfix.data.known import Known
from devfix.libraries import aliasing, pytorch
from devfix.verify.source import binding
from devfix.verify.source.arguments import argument_for
from devfix.verify.source.flow import reaching, tests_before
from devfix.verify.source.project import Project, files_mentioning
from devfix.verify.source.statements import (
    Nesting,
    calls_by_name,
    function_of,
    header_nodes,
    name_called_by,
)
from devfix.verify.source.visits import Visit

KINDS = {
    "number": Known("number"),
    "list": Known("sequence", name="list"),
    "array": Known("array"),
    "packed": Known("object", name="PackedSequence"),
}
# How many assignments, calls and containers a value is followed back through.
_DEEPEST = 4

_Origin = tuple[Visit, ast.expr | None]


def evident_kinds(visit: Visit, node: ast.expr | None, depth: int = 0) -> Iterator[Known]:
    """The kinds, other than a tensor, that an expression is seen to have on some way to it."""
    match node:
        case ast.Constant(value) if value is None or isinstance(value, int | float):
            yield Known("constant", value=value)
        case ast.UnaryOp(ast.USub(), ast.Constant()):
            yield KINDS["number"]
        case ast.List(items) if items and all(isinstance(it, ast.Constant) for it in items):
            yield KINDS["list"]
        case ast.IfExp(_, body, orelse):
            yield from evident_kinds(visit, body, depth)
            yield from evident_kinds(visit, orelse, depth)
        case ast.Call(function):
            kind = aliasing.NON_TENSOR_FUNCTIONS.get(binding.qualified(visit, function))
            if kind := kind or aliasing.NON_TENSOR_RESULTS.get(callee_name(node)):
                yield KINDS[kind]
        case ast.Name(name) if depth < _DEEPEST:
            # A test on the way may hold some kinds back.
            if depth == 0 or not any(name in binding.names_in(it) for it in tests_before(visit)):
                for where, origin in _origins(visit, name):
                    yield from evident_kinds(where, origin, depth + 1)


def has_unseen_callers(visit: Visit, name: str, seen: set[str], project: Project) -> bool:
    """Whether it is a parameter, of a callback or of a function that a file not `seen` calls."""
    function, called = function_of(visit), name_called_by(visit)
    if not (function and called) or called in pytorch.FORWARD_METHODS:
        return False
    is_given = any(it.arg == name and not it.annotation for it, _ in parameters(function))
    if not (is_given and reaching(visit, name).from_outside):
        return False
    for code in (visit.code, *files_mentioning(project.importers(visit.code), called)):
        calls = calls_by_name(code)
        given = (it for found in calls.values() for _, call in found for it in call.args)
        is_handed_on = called == function.name and called in map(last_name, given)
        if is_handed_on or (code.path not in seen and called in calls):
            return True
    return False


def _origins(visit: Visit, name: str) -> Iterator[_Origin]:
    """The assignments, defaults, arguments and container items that give a variable its value."""
    for loop in header_nodes(visit.statement):
        if isinstance(loop, ast.comprehension) and name in binding.names_in(loop.target):
            if isinstance(loop.target, ast.Name) and not loop.ifs:
                yield from _items(visit, loop.iter)
            return
    assignments, from_outside = reaching(visit, name)
    tests = _tested_names(tuple(visit.nesting))
    # A test around both an assignment and the use may keep the other assignments from reaching it.
    if any(tests & _tested_names(nesting, unlike=visit.nesting) for nesting in assignments):
        return
    for where in (Visit(visit.version, list(nesting)) for nesting in assignments):
        match where.statement:
            case ast.For(ast.Name(), source):
                yield from _items(where, source)
            case statement:
                yield where, _value_for(statement, name)
    function = function_of(visit)
    if from_outside and function and not tests:
        yield from ((visit, default) for it, default in parameters(function) if it.arg == name)
        for nesting, call in calls_by_name(visit.code).get(function.name, ()):
            yield Visit(visit.version, list(nesting)), argument_for(call, function, name)


def _items(visit: Visit, container: ast.expr) -> Iterator[_Origin]:
    if isinstance(container, ast.List | ast.Tuple):
        yield from ((visit, it) for it in container.elts)
    if not (path := dotted_text(container)):
        return
    for nesting in reaching(visit, path).assignments:
        if isinstance(value := _value_for(nesting[-1], path), ast.List | ast.Tuple):
            yield from _items(Visit(visit.version, list(nesting)), value)
    for nesting, call in calls_by_name(visit.code).get("append", ()):
        where = Visit(visit.version, list(nesting))
        if dotted_text(call.func) == f"{path}.append" and binding.is_same_variable(
            visit, where, path
        ):
            yield from ((where, it) for it in call.args)


def _tested_names(nesting: Nesting, unlike: list[ast.stmt] | None = None) -> set[str]:
    tests = [it.test for it in nesting[:-1] if isinstance(it, ast.If) and it not in (unlike or ())]
    return {name for test in tests for name in binding.names_in(test)}


def _value_for(statement: ast.stmt, name: str) -> ast.expr | None:
    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            pairs = zip(targets, values, strict=True)
            return next((value for it, value in pairs if dotted_text(it) == name), None)
        case ast.Assign([ast.Name(), *_], value) | ast.AnnAssign(value=value):
            return value
    return None
