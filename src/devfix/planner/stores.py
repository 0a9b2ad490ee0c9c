"""Whether everything that is stored in an attribute, or under a key, is shown to be a tensor."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.file import File, index_of
from devfix.analysis.index.memory import bindings
from devfix.analysis.index.syntax import DEFINITIONS, callee_name, last_name
from devfix.data.sites import Site
from devfix.libraries import pytorch, sharing
from devfix.planner.sources import values_assigned

_TENSOR_METHODS = pytorch.TENSOR_ONLY_METHODS.union(
    pytorch.TENSOR_LIKE_METHODS, pytorch.MOVE_METHODS, sharing.SAME_VALUES
)
_DEEPEST = 3


def holds_only_tensors(site: Site, node: ast.Attribute | ast.Subscript) -> bool:
    """Going by the files of the calls that lead to the site."""
    files = {index_of(call.code) for call in site.stack()}
    return all(
        _is_tensor(file, unit, value, last_name(node))
        for file in files
        for unit in file.units
        for value in _stored_by(file, unit, node)
    )


def _stored_by(
    file: File, unit: ast.stmt, node: ast.Attribute | ast.Subscript
) -> Iterator[ast.expr | None]:
    """The values that a method or a top-level statement may put there; None for a hidden one."""
    contents = file.contents(unit)
    for assignment in contents.assignments:
        for targets, value in bindings(assignment):
            for target in getattr(targets, "elts", [targets]):
                # The analysis has followed what a constructor gives its own object.
                is_own = unit in file.constructors and ast.unparse(target).startswith("self.")
                if _may_be_same(target, node) and not is_own:
                    yield value
    for call in contents.calls:
        match node, call:
            case ast.Attribute(attr=name), ast.Call(ast.Name("setattr"), [_, key, given]):
                # A name that is put together, such as f"layer{i}", is a new one.
                is_new = isinstance(key, (ast.JoinedStr, ast.BinOp))
                if not is_new and _may_equal(key, name):
                    yield given
            case ast.Attribute(), ast.Call(ast.Attribute(updated, "update")):
                if last_name(updated) == "__dict__" or callee_name(updated) == "vars":
                    yield None
            case ast.Subscript(owner), ast.Call(ast.Attribute(updated, "update")):
                if last_name(updated) == last_name(owner):
                    yield None


def _may_be_same(target: ast.expr, node: ast.expr) -> bool:
    match target, node:
        case ast.Attribute(attr=stored), ast.Attribute(attr=read):
            return stored == read
        case ast.Subscript(stored_in, key), ast.Subscript(read_from):
            return last_name(stored_in) == last_name(read_from) and _may_equal(key, last_name(node))
    return False


def _may_equal(key: ast.expr, name: str) -> bool:
    return not isinstance(key, ast.Constant) or not name or str(key.value) == name


def _is_tensor(
    file: File, unit: ast.stmt, value: ast.expr | None, field: str, depth: int = 0
) -> bool:
    """Whether the text shows it, given that `field` held a tensor before."""

    def is_tensor(part: ast.expr | None) -> bool:
        return _is_tensor(file, unit, part, field, depth + isinstance(value, ast.Name))

    match value:
        case ast.Constant(None):
            return True  # it fails as an operand, with or without a move
        case ast.Call() if callee_name(value) in pytorch.NUMBER_METHODS | {"tolist", "numpy"}:
            return False
        case ast.Call(function) if dotted := file.qualified(function):
            return dotted.startswith("torch.")
        case ast.Call(ast.Attribute(owner, method)):
            return method in _TENSOR_METHODS or last_name(owner) == "self" or is_tensor(owner)
        case ast.BinOp(left, _, right):
            return is_tensor(left) or is_tensor(right)
        case ast.IfExp(_, one, other):
            return is_tensor(one) and is_tensor(other)
        case ast.Attribute(owner) | ast.Subscript(owner):
            name = last_name(value)
            is_part = isinstance(value, ast.Subscript) or name in pytorch.TENSOR_ATTRIBUTES
            return name == field or (is_part and is_tensor(owner))
        case ast.Name(name) if depth < _DEEPEST:
            scope = unit if isinstance(unit, DEFINITIONS) else file.code.tree
            given = values_assigned(scope, name)
            return bool(given) and all(map(is_tensor, given))
    return False
