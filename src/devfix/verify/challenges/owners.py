"""Operations on a whole module, which reach an attribute once the rewrite makes it a buffer."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence

from devfix.analysis.index.syntax import callee_name, last_name
from devfix.data.code import Code, dotted_text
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
    reaching,
)
from devfix.verify.source.route import Function, Version, Visit

_MOST_OPERATIONS = 6
_RETURNING_SELF = pytorch.SELF_METHODS | pytorch.MOVE_METHODS | aliasing.MODULE_CASTS


def registrations(route: Sequence[Visit]) -> Iterator[tuple[Visit, str, str]]:
    """The statements in which the rewrite registers a buffer, with its class and its name."""
    for visit in route:
        classes = [it.name for it in visit.definitions if isinstance(it, ast.ClassDef)]
        registers = callee_name(getattr(visit.statement, "value", None)) == "register_buffer"
        if visit.is_changed and registers and classes:
            for path in receivers(visit.statement):
                yield visit, classes[-1], path.rpartition(".")[2]


def owner_paths(route: list[Visit]) -> Iterator[Path]:
    """For each buffer that the rewrite registers, each cast or walk of its module."""
    versions = list(dict.fromkeys(it.version for it in route))
    for visit, cls, _ in registrations(route):
        moved = frozenset(receivers(visit.statement))
        start = Path(tuple(Step("route", it) for it in route[: route.index(visit) + 1]))
        found = [it for version in versions for it in operations(version, Holders(version, {cls}))]
        for where, call in found[:_MOST_OPERATIONS]:
            yield start.then(Step("owner", where, moved, call=call, registration=visit))


def operations(version: Version, holders: Holders) -> Iterator[tuple[Visit, ast.Call]]:
    for name in sorted(aliasing.MODULE_CASTS | aliasing.BUFFER_WALKS):
        for nest, call in calls_by_name(version.code).get(name, ()):
            visit, receiver = Visit(version, list(nest)), getattr(call.func, "value", None)
            if holders.may_hold(receiver, nest) and (name != "to" or _names_dtype(visit, call)):
                yield visit, call


def _names_dtype(visit: Visit, call: ast.Call) -> bool:
    variables = filter(None, map(dotted_text, call.args))
    origins = [nest[-1] for it in variables for nest in reaching(visit, it).assignments]
    parts = [it for origin in origins for it in header_nodes(origin)]
    is_assigned = any(dotted_text(it) in pytorch.DTYPES for it in parts)
    given = [last_name(it) for it in call.args]
    is_named = any("dtype" in it or f"torch.{it}" in pytorch.DTYPES for it in given)
    return is_named or is_assigned or any(it.arg == "dtype" for it in call.keywords)


class Holders:
    """The names in a file that may mean an instance of a class, or a module that holds one.

    It goes by last names alone, in any order and scope, so it finds too many rather than too few.
    """

    def __init__(
        self,
        version: Version,
        makers: Collection[str],
        variables: Collection[str] = (),
        wraps: bool = True,
    ) -> None:
        """With `wraps`, what a class or a wrapper builds around an instance holds it too."""
        self._code = version.code
        self._wraps = wraps
        # Classes and functions whose calls give one, and the variables and attributes that are one.
        self.makers = set(makers)
        self._variables = set(variables)
        # The calls that are given one.
        self._handed: dict[ast.Call, Nest] = {}
        size = 0
        while size < (size := len(self.makers) + len(self._variables)):
            for nest in nests(self._code):
                self._learn(nest)

    def is_related(self, cls: ast.ClassDef) -> bool:
        """Whether it is one of the classes, or a base of one."""
        classes = (it for *_, it in nests(self._code) if isinstance(it, ast.ClassDef))
        bases = {last_name(it) for own in classes if own.name in self.makers for it in own.bases}
        return cls.name in self.makers | bases

    def may_hold(self, node: ast.expr | None, nest: Nest) -> bool:
        match node:
            case ast.Name("self"):
                return any(getattr(it, "name", None) in self.makers for it in nest[:-1])
            case ast.Name() | ast.Attribute():
                return last_name(node) in self._variables
            case ast.Call(ast.Attribute(receiver, method)) if method in _RETURNING_SELF:
                return self.may_hold(receiver, nest)
            case ast.Call(_, arguments):
                name = callee_name(node)
                # Calling a module gives its output; a class or a wrapper keeps what it is given.
                wraps = self._wraps and (name[:1].isupper() or name in ("compile", "deepcopy"))
                given = [*arguments, *(it.value for it in node.keywords)] if wraps else []
                return name in self.makers or any(self.may_hold(it, nest) for it in given)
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
            if self.makers.intersection(map(last_name, statement.bases)):
                self.makers.add(statement.name)
        elif self.may_hold(getattr(statement, "iter", getattr(statement, "value", None)), nest):
            targets = binding.written(statement)
            self._variables.update(it.rpartition(".")[2] for it in targets)
            if isinstance(statement, ast.Return):
                self.makers.update(functions[-1:])
            if self._wraps and any(it.startswith("self.") for it in targets):
                self.makers.update(classes[-1:])
        for call in header_nodes(statement):
            if isinstance(call, ast.Call) and any(
                self.may_hold(it, nest) for it in [*call.args, *(k.value for k in call.keywords)]
            ):
                self._pass(call, nest)

    def _pass(self, call: ast.Call, nest: Nest) -> None:
        self._handed[call] = nest
        name = callee_name(call)
        if name in aliasing.COLLECTING and isinstance(call.func, ast.Attribute):
            self._variables.add(last_name(call.func.value))
        self._variables.update(self._receiving(self._code, call, nest))

    def callees(self) -> set[str]:
        """The names of what is called with an instance."""
        return set(map(callee_name, self._handed))

    def parameters_in(self, other: Code) -> set[str]:
        """The parameters of another file's functions to which this one hands an instance."""
        return {
            it for call, nest in self._handed.items() for it in self._receiving(other, call, nest)
        }

    def _receiving(self, code: Code, call: ast.Call, nest: Nest) -> Iterator[str]:
        name = callee_name(call)
        is_class = any(isinstance(it, ast.ClassDef) and it.name == name for *_, it in nests(code))
        for function in functions_named(code, "__init__" if is_class else name):
            for parameter in (*function.args.args, *function.args.kwonlyargs):
                if self.may_hold(argument_for(call, function, parameter.arg), nest):
                    yield parameter.arg
