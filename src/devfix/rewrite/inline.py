"""The edits that stay inside a statement, composed where they nest or share a target."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import libcst as cst

from devfix.edits import (
    AppendCall,
    AssignResult,
    Edit,
    Patch,
    RegisterBuffer,
    Replace,
    ReplaceMethod,
    SetKeyword,
    Wrap,
)
from devfix.rewrite import transformers
from devfix.rewrite.outline import Outline, difference, hole, parse, show
from devfix.rewrite.patches import RewriteError
from devfix.rewrite.precedence import ATOM, BARE, binding, binding_of, required
from devfix.rewrite.sites import BLANK, Site, read_expression

_EQUALS = re.compile(rf"(?:{BLANK}\))*{BLANK}={BLANK}")


class Piece(NamedTuple):
    """A patch, and its turn among the insertions at its offset."""

    patch: Patch
    turn: tuple[int, int]


def pieces(site: Site, edits: Sequence[Edit], lends_brackets: bool) -> Iterator[Piece]:
    """What all the edits of one node come to. A call that lends its brackets gets new ones."""
    if isinstance(site.node, ast.stmt):
        if len(edits) > 1:
            raise RewriteError("two edits rewrite the same statement")
        yield from _nest(site, _statement(site, edits[0]), around=True)
        return
    if isinstance(site.node, (ast.Starred, ast.Slice)):
        raise RewriteError("the text to change is not a value")

    strength = binding_of(site)
    replacements = [edit for edit in edits if isinstance(edit, Replace)]
    call_edits = [edit for edit in edits if isinstance(edit, (SetKeyword, ReplaceMethod))]
    if replacements:
        if len(replacements) + len(call_edits) > 1:
            raise RewriteError("two edits rewrite the same expression")
        new = replacements[0].code
        strength = _as_written(new)
        yield from _nest(site, difference(site.code.text, site.span, new), around=False)
    elif call_edits or lends_brackets:
        yield from _nest(site, _call(site, call_edits), around=False)
    wrappers = [edit for edit in edits if isinstance(edit, (AppendCall, Wrap))]
    if wrappers and not isinstance(getattr(site.node, "ctx", ast.Load()), ast.Load):
        raise RewriteError("the expression is assigned to, not read")
    yield from _nest(site, _surround(site, strength, wrappers), around=True)


def discarded(site: Site, edit: Edit) -> list[ast.AST]:
    """The children of the node that do not outlive the edit."""
    node = site.node
    if isinstance(edit, Replace):
        return list(ast.iter_child_nodes(node))
    if isinstance(edit, ReplaceMethod) and isinstance(node, ast.Call):
        return [*node.args, *node.keywords]
    if isinstance(edit, SetKeyword) and isinstance(node, ast.Call):
        return [keyword for keyword in node.keywords if keyword.arg == edit.name]
    return []


def _nest(site: Site, patches: Iterator[Patch], around: bool) -> Iterator[Piece]:
    """At one offset, inner nodes close before outer ones, and then outer ones open first."""
    depth = 2 * len(site.path) - around
    for patch in patches:
        opens = patch.span.start <= site.span.start
        yield Piece(patch, (1, depth) if opens else (0, -depth))


def _statement(site: Site, edit: Edit) -> Iterator[Patch]:
    code, node = site.code, site.node
    if isinstance(edit, AssignResult) and isinstance(node, ast.Expr):
        new = transformers.assign_result(edit.name)
        return Outline(code, site.span, [site.span]).patches(show(new))
    match edit, node:
        case RegisterBuffer(), (
            ast.Assign(targets=[ast.Attribute() as target], value=value)
            | ast.AnnAssign(target=ast.Attribute() as target, value=ast.expr() as value)
        ):
            return _register_buffer(site, target, value)
    raise RewriteError("the statement does not have the form that the fix needs")


def _register_buffer(site: Site, target: ast.Attribute, value: ast.expr) -> Iterator[Patch]:
    code = site.code
    equals = _EQUALS.match(code.text, code.span(getattr(site.node, "annotation", target)).end)
    assert equals is not None
    owner = Site(code, (*site.path, target, target.value))
    right = site.span._replace(start=equals.end())
    argument: cst.BaseExpression = hole(1)
    if right == code.span(value) and binding_of(Site(code, (*site.path, value))) == BARE:
        argument = transformers.bracket(argument)
    name = target.attr
    classes = [node.name.lstrip("_") for node in site.path if isinstance(node, ast.ClassDef)]
    if classes and classes[-1] and name.startswith("__") and not name.endswith("__"):
        name = f"_{classes[-1]}{name}"  # Python mangles the attribute, but not a string
    new = transformers.register_buffer(name, argument)
    return Outline(code, site.span, [owner.bracketed() or owner.span, right]).patches(show(new))


def _call(site: Site, edits: Sequence[SetKeyword | ReplaceMethod]) -> Iterator[Patch]:
    code, call = site.code, site.node
    if not isinstance(call, ast.Call):
        raise RewriteError("the expression is not a call")
    head = call.func
    if any(isinstance(edit, ReplaceMethod) for edit in edits):
        if not isinstance(head, ast.Attribute):
            raise RewriteError("the call is not to a method")
        head = head.value
    values = [arg.value if isinstance(arg, ast.Starred) else arg for arg in call.args]
    values += [keyword.value for keyword in call.keywords]
    outline = Outline(code, site.span, [code.span(node) for node in (head, *values)])
    source = outline.source
    if values and Site(code, (*site.path, values[0])).borrows_brackets:
        source = source.replace(hole(1).value, f"({hole(1).value})")
    printer, node = parse(source)
    for edit in sorted(edits, key=lambda edit: isinstance(edit, SetKeyword)):
        if not isinstance(node, cst.Call):
            raise RewriteError("one edit removes the call that another changes")
        if isinstance(edit, ReplaceMethod):
            node = transformers.replace_method(node, edit.method, edit.arguments)
        else:
            value = f"({edit.value})" if binding(edit.value) == BARE else edit.value
            node = transformers.set_keyword(node, edit.name, value)
    return outline.patches(printer.code_for_node(node))


def _surround(site: Site, strength: int, edits: Sequence[AppendCall | Wrap]) -> Iterator[Patch]:
    """Put the wrappers, innermost first, around an expression that binds with `strength`."""
    span, own = site.span, site.bracketed()
    needed = required(site.parent.node, site.node)
    if own and edits and strength < _needs(edits[0]):
        span, strength = own, ATOM
    else:
        needed = BARE if own else min(needed, max(binding_of(site), BARE + 1))
    node: cst.BaseExpression = hole()
    for edit in edits:
        if strength < _needs(edit):
            node = transformers.bracket(node)
        if isinstance(edit, AppendCall):
            node, strength = transformers.append_call(node, edit.method, edit.arguments), ATOM
        else:
            template = edit.template
            if _as_written(template) == BARE:
                template = f"({template})"
            node, strength = transformers.wrap(node, template), binding(template)
    if strength < needed:
        node = transformers.bracket(node)
    return Outline(site.code, span, [span]).patches(show(node))


def _needs(edit: AppendCall | Wrap) -> int:
    """How tightly the wrapped expression must bind."""
    if isinstance(edit, AppendCall):
        return ATOM
    places = [
        required(parent, child)
        for parent in ast.walk(ast.Expression(read_expression(edit.template)))
        for child in ast.iter_child_nodes(parent)
        if isinstance(child, ast.Name) and child.id == "__it__"
    ]
    if len(places) != 1:
        raise RewriteError("a wrapper must use the expression exactly once")
    return min(places)


def _as_written(source: str) -> int:
    """Like `binding`, but lines that only brackets can join count as needing them."""
    if "\n" in source or "\r" in source:
        try:
            cst.parse_expression(source)
        except cst.ParserSyntaxError:
            return BARE
    return binding(source)
