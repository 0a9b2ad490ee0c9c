"""The transformers that stay inside a statement. `devfix.data.edits` says what each does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import libcst as cst

from devfix.rewrite.arguments import keyword, with_arguments, with_keyword
from devfix.rewrite.base import InlineTransformer, with_descendants
from devfix.rewrite.patches import RewriteError
from devfix.rewrite.precedence import (
    ARGUMENT,
    bracketed_if_needed,
    in_brackets_of,
    precedence_of,
    required_precedence,
)


@dataclass(eq=False)
class AssignResultTransformer(InlineTransformer):
    name: str

    def change(self, node: cst.CSTNode) -> cst.Assign:
        if not isinstance(node, cst.Expr):
            raise RewriteError("the statement is not an expression")
        name = self.parse(self.name)
        if not isinstance(name, cst.BaseAssignTargetExpression):
            raise RewriteError(f"`{self.name}` cannot be assigned to")
        return cst.Assign([cst.AssignTarget(name)], node.value, node.semicolon)


class RegisterBufferTransformer(InlineTransformer):
    def change(self, node: cst.CSTNode) -> cst.Expr:
        match node:
            case (
                cst.Assign(
                    targets=[cst.AssignTarget(target=cst.Attribute() as attribute)], value=value
                )
                | cst.AnnAssign(
                    target=cst.Attribute() as attribute, value=cst.BaseExpression() as value
                )
            ):
                method = cst.Attribute(attribute.value, cst.Name("register_buffer"))
                name = cst.SimpleString(f'"{self._mangled(attribute.attr.value)}"')
                args = [cst.Arg(name), cst.Arg(bracketed_if_needed(value, ARGUMENT))]
                call = cst.Call(method, [*args, keyword("persistent", cst.Name("False"))])
                return cst.Expr(in_brackets_of(attribute, call), node.semicolon)
        raise RewriteError("the statement does not assign to one attribute")

    def _mangled(self, name: str) -> str:
        """Python mangles a private attribute, but not a string."""
        classes = [it.name.value.lstrip("_") for it in self.path if isinstance(it, cst.ClassDef)]
        private = name.startswith("__") and not name.endswith("__")
        return f"_{classes[-1]}{name}" if private and classes and classes[-1] else name


@dataclass(eq=False)
class ReplaceTransformer(InlineTransformer):
    code: str

    def change(self, node: cst.CSTNode) -> cst.BaseExpression:
        return in_brackets_of(self.expression(node), self.parse(self.code))

    def discards(self, node: cst.CSTNode) -> Sequence[cst.CSTNode]:
        return node.children


@dataclass(eq=False)
class ReplaceMethodTransformer(InlineTransformer):
    method: str | None
    arguments: str = ""

    def change(self, node: cst.CSTNode) -> cst.BaseExpression:
        if not (isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute)):
            raise RewriteError("the expression is not a call to a method")
        if self.method is None:
            return in_brackets_of(node, in_brackets_of(node.func, node.func.value))
        args = cst.ensure_type(self.parse(f"_({self.arguments})"), cst.Call).args
        method = node.func.with_changes(attr=cst.Name(self.method))
        return with_arguments(node.with_changes(func=method), args)

    def discards(self, node: cst.CSTNode) -> Sequence[cst.CSTNode]:
        return node.args if isinstance(node, cst.Call) else ()


@dataclass(eq=False)
class SetKeywordTransformer(InlineTransformer):
    name: str
    value: str

    def change(self, node: cst.CSTNode) -> cst.Call:
        if not isinstance(node, cst.Call):
            raise RewriteError("the expression is not a call")
        return with_keyword(node, self.name, bracketed_if_needed(self.parse(self.value), ARGUMENT))

    def discards(self, node: cst.CSTNode) -> Sequence[cst.CSTNode]:
        args = node.args if isinstance(node, cst.Call) else ()
        return [arg for arg in args if arg.keyword and arg.keyword.value == self.name]


@dataclass(eq=False)
class AppendCallTransformer(InlineTransformer):
    method: str
    arguments: str = ""

    def change(self, node: cst.CSTNode) -> cst.BaseExpression:
        template = f"__it__.{self.method}({self.arguments})"
        return _wrapped(self.expression(node), self.parse(template))


@dataclass(eq=False)
class WrapTransformer(InlineTransformer):
    template: str

    def change(self, node: cst.CSTNode) -> cst.BaseExpression:
        return _wrapped(self.expression(node), self.parse(self.template))


def _wrapped(node: cst.BaseExpression, template: cst.BaseExpression) -> cst.BaseExpression:
    holes = [
        (parent, child)
        for parent in with_descendants(cst.Expr(template))
        for child in parent.children
        if isinstance(child, cst.Name) and child.value == "__it__"
    ]
    if len(holes) != 1:
        raise RewriteError("a wrapper must use the expression exactly once")
    ((parent, hole),) = holes
    needed = required_precedence(parent, hole)
    # Brackets that the expression does not need in the template go around it all.
    spare = bool(node.lpar) and precedence_of(node) >= needed
    inner = node.with_changes(lpar=(), rpar=()) if spare else bracketed_if_needed(node, needed)
    whole = template.deep_replace(hole, inner)
    return in_brackets_of(node, whole) if spare else whole
