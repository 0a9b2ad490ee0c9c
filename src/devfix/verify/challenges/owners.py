"""Operations on a whole module, which reach an attribute once the rewrite makes it a buffer."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.syntax import callee_name, last_name
from devfix.libraries import aliasing, pytorch
from devfix.verify.challenges.effects import receivers
from devfix.verify.challenges.steps import Path, Step
from devfix.verify.source import binding
from devfix.verify.source.definitions import (
    Nest,
    argument_for,
    calls_by_name,
    functions_named,
    header_nodes,
    nests,
)
from devfix.verify.source.route import Function, Version, Visit

_MOST_OPERATIONS = 6
_RETURNING_SELF = pytorch.SELF_METHODS | pytorch.MOVE_METHODS | aliasing.MODULE_CASTS


def owner_paths(route: list[Visit]) -> Iterator[Path]:
    """For each buffer that the rewrite registers, each cast or walk of its module."""
    versions = list(dict.fromkeys(it.version for it in route))
    for at, visit in enumerate(route):
        classes = [it.name for it in visit.definitions if isinstance(it, ast.ClassDef)]
        registers = callee_name(getattr(visit.statement, "value", None)) == "register_buffer"
        if not (visit.is_changed and registers and classes):
            continue
        moved = frozenset(receivers(visit.statement))
        start = Path(tuple(Step("route", it) for it in route[: at + 1]))
        found = [it for version in versions for it in _operations(version, classes[-1])]
        for where, call in found[:_MOST_OPERATIONS]:
            yield start.then(Step("owner", where, moved, call=call, registration=visit))


def _operations(version: Version, cls: str) -> Iterator[tuple[Visit, ast.Call]]:
    holders = _Holders(version, cls)
    for name in sorted(aliasing.MODULE_CASTS | aliasing.BUFFER_WALKS):
        for nest, call in calls_by_name(version.code).get(name, ()):
            receiver = getattr(call.func, "value", None)
            if (name != "to" or _names_dtype(call)) and holders.may_hold(receiver, nest):
                yield Visit(version, list(nest)), call


def _names_dtype(call: ast.Call) -> bool:
    given = [last_name(it) for it in call.args]
    is_named = any("dtype" in it or f"torch.{it}" in pytorch.DTYPES for it in given)
    return is_named or any(it.arg == "dtype" for it in call.keywords)


class _Holders:
    """The names in a file that may mean an instance of a class, or a module that holds one.

    It goes by last names alone, in any order and scope, so it finds too many rather than too few.
    """

    def __init__(self, version: Version, cls: str) -> None:
        self._code = version.code
        # Classes and functions whose calls give one, and the variables and attributes that are one.
        self._makers = {cls}
        self._variables: set[str] = set()
        size = 0
        while size < (size := len(self._makers) + len(self._variables)):
            for nest in nests(self._code):
                self._learn(nest)

    def may_hold(self, node: ast.expr | None, nest: Nest) -> bool:
        match node:
            case ast.Name("self"):
                return any(getattr(it, "name", None) in self._makers for it in nest[:-1])
            case ast.Name() | ast.Attribute():
                return last_name(node) in self._variables
            case ast.Call(ast.Attribute(receiver, method)) if method in _RETURNING_SELF:
                return self.may_hold(receiver, nest)
            case ast.Call(_, arguments):
                name = callee_name(node)
                # Calling a module gives its output; a class or a wrapper keeps what it is given.
                wraps = name[:1].isupper() or name in ("compile", "deepcopy")
                given = [*arguments, *(it.value for it in node.keywords)] if wraps else []
                return name in self._makers or any(self.may_hold(it, nest) for it in given)
            case ast.List(items) | ast.Tuple(items) | ast.Dict(values=items):
                return any(self.may_hold(it, nest) for it in items)
            case ast.IfExp(_, body, orelse):
                return self.may_hold(body, nest) or self.may_hold(orelse, nest)
            case ast.ListComp(inner) | ast.Starred(inner) | ast.Subscript(inner):
                return self.may_hold(inner, nest)
        return False

    def _learn(self, nest: Nest) -> None:
        statement = nest[-1]
        classes = [it.name for it in nest if isinstance(it, ast.ClassDef)]
        functions = [it.name for it in nest if isinstance(it, Function)]
        if isinstance(statement, ast.ClassDef):
            if self._makers.intersection(map(last_name, statement.bases)):
                self._makers.add(statement.name)
        elif self.may_hold(getattr(statement, "iter", getattr(statement, "value", None)), nest):
            targets = binding.written(statement)
            self._variables.update(it.rpartition(".")[2] for it in targets)
            if isinstance(statement, ast.Return):
                self._makers.update(functions[-1:])
            if any(it.startswith("self.") for it in targets):
                self._makers.update(classes[-1:])
        for call in header_nodes(statement):
            if isinstance(call, ast.Call) and any(
                self.may_hold(it, nest) for it in [*call.args, *(k.value for k in call.keywords)]
            ):
                self._pass(call, nest)

    def _pass(self, call: ast.Call, nest: Nest) -> None:
        name = callee_name(call)
        if name in aliasing.COLLECTING and isinstance(call.func, ast.Attribute):
            self._variables.add(last_name(call.func.value))
        for function in functions_named(self._code, "__init__" if name[:1].isupper() else name):
            for parameter in (*function.args.args, *function.args.kwonlyargs):
                if self.may_hold(argument_for(call, function, parameter.arg), nest):
                    self._variables.add(parameter.arg)
