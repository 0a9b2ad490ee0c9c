"""Which names in a file may mean an instance of a class, or a module that holds one."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator

from devfix.analysis.index.syntax import callee_name, last_name
from devfix.data.code import Code
from devfix.libraries import aliasing, pytorch
from devfix.verify.source import binding
from devfix.verify.source.arguments import argument_for
from devfix.verify.source.statements import (
    Nesting,
    functions_named,
    header_nodes,
    nestings,
)
from devfix.verify.source.versions import FileVersion
from devfix.verify.source.visits import Function

_RETURNING_SELF = pytorch.SELF_METHODS | pytorch.MOVE_METHODS | aliasing.MODULE_CASTS


class Holders:
    """The names in a file that may mean an instance of a class, or a module that holds one.

    It goes by last names alone, in any order and scope, so it finds too many rather than too few.
    """

    def __init__(
        self,
        version: FileVersion,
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
        self._handed: dict[ast.Call, Nesting] = {}
        size = 0
        while size < (size := len(self.makers) + len(self._variables)):
            for nesting in nestings(self._code):
                self._learn(nesting)

    def is_related(self, cls: ast.ClassDef) -> bool:
        """Whether it is one of the classes, or a base of one."""
        classes = (it for *_, it in nestings(self._code) if isinstance(it, ast.ClassDef))
        bases = {last_name(it) for own in classes if own.name in self.makers for it in own.bases}
        return cls.name in self.makers | bases

    def may_hold(self, node: ast.expr | None, nesting: Nesting) -> bool:
        match node:
            case ast.Name("self"):
                return any(getattr(it, "name", None) in self.makers for it in nesting[:-1])
            case ast.Name() | ast.Attribute():
                return last_name(node) in self._variables
            case ast.Call(ast.Attribute(receiver, method)) if method in _RETURNING_SELF:
                return self.may_hold(receiver, nesting)
            case ast.Call(_, arguments):
                name = callee_name(node)
                # Calling a module gives its output; a class or a wrapper keeps what it is given.
                wraps = self._wraps and (name[:1].isupper() or name in aliasing.WRAPPING_A_MODULE)
                given = [*arguments, *(it.value for it in node.keywords)] if wraps else []
                return name in self.makers or any(self.may_hold(it, nesting) for it in given)
            case ast.List(items) | ast.Tuple(items) | ast.Dict(values=items):
                return any(self.may_hold(it, nesting) for it in items)
            case ast.IfExp(_, body, orelse):
                return self.may_hold(body, nesting) or self.may_hold(orelse, nesting)
            case ast.ListComp(inner) | ast.Starred(inner) | ast.Subscript(inner):
                return self.may_hold(inner, nesting)
        return False

    def _learn(self, nesting: Nesting) -> None:
        statement = nesting[-1]
        classes = [it.name for it in nesting if isinstance(it, ast.ClassDef)]
        functions = [it.name for it in nesting if isinstance(it, Function)]
        if isinstance(statement, ast.ClassDef):
            if self.makers.intersection(map(last_name, statement.bases)):
                self.makers.add(statement.name)
        elif self.may_hold(getattr(statement, "iter", getattr(statement, "value", None)), nesting):
            targets = binding.assigned_names(statement)
            self._variables.update(it.rpartition(".")[2] for it in targets)
            if isinstance(statement, ast.Return):
                self.makers.update(functions[-1:])
            if self._wraps and any(it.startswith("self.") for it in targets):
                self.makers.update(classes[-1:])
        for call in header_nodes(statement):
            if isinstance(call, ast.Call) and any(
                self.may_hold(it, nesting) for it in [*call.args, *(k.value for k in call.keywords)]
            ):
                self._note_call(call, nesting)

    def _note_call(self, call: ast.Call, nesting: Nesting) -> None:
        self._handed[call] = nesting
        name = callee_name(call)
        if name in aliasing.MAY_KEEP and isinstance(call.func, ast.Attribute):
            self._variables.add(last_name(call.func.value))
        self._variables.update(self._receiving(self._code, call, nesting))

    def callees(self) -> set[str]:
        """The names of what is called with an instance."""
        return set(map(callee_name, self._handed))

    def parameters_in(self, other: Code) -> set[str]:
        """The parameters of another file's functions to which this one hands an instance."""
        return {
            it
            for call, nesting in self._handed.items()
            for it in self._receiving(other, call, nesting)
        }

    def _receiving(self, code: Code, call: ast.Call, nesting: Nesting) -> Iterator[str]:
        name = callee_name(call)
        is_class = any(
            isinstance(it, ast.ClassDef) and it.name == name for *_, it in nestings(code)
        )
        for function in functions_named(code, "__init__" if is_class else name):
            for parameter in (*function.args.args, *function.args.kwonlyargs):
                if self.may_hold(argument_for(call, function, parameter.arg), nesting):
                    yield parameter.arg
