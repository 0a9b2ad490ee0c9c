"""The libcst transformers: the only code that builds code. Each works on an outline."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst
import libcst.matchers as m

from devfix.rewrite.outline import hole, parse
from devfix.rewrite.patches import RewriteError

_TIGHT = cst.SimpleWhitespace("")
_SPACE = cst.SimpleWhitespace(" ")
_EQUALS = cst.AssignEqual(_TIGHT, _TIGHT)


def assign_result(name: str) -> cst.Assign:
    target = cst.parse_expression(name)
    if not isinstance(target, cst.BaseAssignTargetExpression):
        raise RewriteError(f"`{name}` cannot be assigned to")
    return cst.Assign([cst.AssignTarget(target)], hole())


def register_buffer(name: str, value: cst.BaseExpression) -> cst.Call:
    return cst.Call(
        cst.Attribute(hole(), cst.Name("register_buffer")),
        [
            cst.Arg(cst.SimpleString(f'"{name}"')),
            cst.Arg(value),
            cst.Arg(cst.Name("False"), cst.Name("persistent"), _EQUALS),
        ],
    )


def append_call(receiver: cst.BaseExpression, method: str, arguments: str) -> cst.Call:
    return cst.Call(cst.Attribute(receiver, cst.Name(method)), _arguments(arguments))


def wrap(inner: cst.BaseExpression, template: str) -> cst.BaseExpression:
    _, outer = parse(template)
    (it,) = m.findall(outer, m.Name("__it__"))
    return outer.deep_replace(it, _bracketed_like(it, inner))


def bracket(node: cst.BaseExpression) -> cst.BaseExpression:
    return node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def replace_method(call: cst.Call, method: str | None, arguments: str) -> cst.BaseExpression:
    attribute = cst.ensure_type(call.func, cst.Attribute)
    if method is None:
        return attribute.value
    new = list(_arguments(arguments))
    if new and call.args:
        last = call.args[-1]
        new[-1] = new[-1].with_changes(
            comma=last.comma, whitespace_after_arg=last.whitespace_after_arg
        )
    return call.with_changes(
        func=attribute.with_changes(attr=cst.Name(method)),
        args=new,
        whitespace_before_args=call.whitespace_before_args if new else _TIGHT,
    )


def set_keyword(call: cst.Call, name: str, value: str) -> cst.Call:
    _, expression = parse(value)
    args = list(call.args)
    for index, arg in enumerate(args):
        if arg.keyword and arg.keyword.value == name:
            args[index] = arg.with_changes(value=_bracketed_like(arg.value, expression))
            return call.with_changes(args=args)

    new = cst.Arg(expression, cst.Name(name), _EQUALS)
    # The whitespace in front of each argument.
    leads = [call.whitespace_before_args, *(_after(arg) for arg in args[:-1])]
    index = next((index for index, arg in enumerate(args) if arg.star == "**"), len(args))
    if index < len(args):
        stacked = len(args) > 1 and all(map(_breaks_line, leads[1:]))
        gap = _plain_break(leads[index]) if stacked and _breaks_line(leads[index]) else _SPACE
        args.insert(index, new.with_changes(comma=cst.Comma(whitespace_after=gap)))
    elif args:
        args[-1:] = _followed_by(args[-1], new, leads)
    else:
        args = [new]
    return call.with_changes(args=args)


def _followed_by(
    last: cst.Arg, new: cst.Arg, leads: Sequence[cst.BaseParenthesizableWhitespace]
) -> list[cst.Arg]:
    """`last` and a new last argument, which has a line of its own where the others do."""
    comma = last.comma if isinstance(last.comma, cst.Comma) else None
    lead, tail = leads[-1], _after(last)
    gap: cst.BaseParenthesizableWhitespace = _SPACE
    if isinstance(lead, cst.ParenthesizedWhitespace) and (comma or len(leads) > 1):
        gap = _plain_break(lead)
        if isinstance(tail, cst.ParenthesizedWhitespace):
            # A comment stays with the argument that it follows.
            gap = tail.with_changes(last_line=lead.last_line, indent=lead.indent)
            tail = _plain_break(tail)
    if comma:
        new = new.with_changes(comma=cst.Comma(whitespace_after=tail))
    else:
        new = new.with_changes(whitespace_after_arg=tail)
    separator = (comma or cst.Comma()).with_changes(whitespace_after=gap)
    return [last.with_changes(comma=separator, whitespace_after_arg=_TIGHT), new]


def _after(arg: cst.Arg) -> cst.BaseParenthesizableWhitespace:
    if isinstance(arg.comma, cst.Comma) and not arg.comma.whitespace_after.empty:
        return arg.comma.whitespace_after
    return arg.whitespace_after_arg


def _breaks_line(space: cst.BaseParenthesizableWhitespace) -> bool:
    return isinstance(space, cst.ParenthesizedWhitespace)


def _plain_break(space: cst.BaseParenthesizableWhitespace) -> cst.BaseParenthesizableWhitespace:
    """The same line break and indentation, without the comments."""
    newline = cst.ensure_type(space, cst.ParenthesizedWhitespace).first_line.newline
    return space.with_changes(first_line=cst.TrailingWhitespace(newline=newline), empty_lines=[])


def _bracketed_like(old: cst.CSTNode, new: cst.BaseExpression) -> cst.BaseExpression:
    assert isinstance(old, cst.BaseExpression)
    return new.with_changes(lpar=[*old.lpar, *new.lpar], rpar=[*new.rpar, *old.rpar])


def _arguments(source: str) -> Sequence[cst.Arg]:
    return cst.ensure_type(parse(f"_({source})")[1], cst.Call).args


def indent_statements(source: str, old: str, new: str, step: str | None = None) -> str:
    """Statements indented by `old`, indented by `new`; `step` is for the blocks inside them."""
    module = cst.parse_module(f"if 1:{_first_line_end(source)}{source}" if old else source)
    if old:
        block = cst.ensure_type(cst.ensure_type(module.body[0], cst.If).body, cst.IndentedBlock)
        body = list(block.body)
    else:
        body = list(module.body)
        # libcst gives the comments at the top of a file to the file.
        body[0] = body[0].with_changes(leading_lines=module.header)
    printer = cst.Module(
        [], default_indent=step or module.default_indent, default_newline=module.default_newline
    )
    if not new:
        return printer.with_changes(body=body).code
    # A block prints as the line end of its header, then its statements.
    printed = printer.code_for_node(cst.IndentedBlock(body, indent=new))
    return printed.removeprefix(module.default_newline)


def comments(source: str) -> list[str]:
    """The comments in an expression or a simple statement."""
    try:
        tree: cst.CSTNode = cst.parse_module(f"({source})\n")
    except cst.ParserSyntaxError:
        tree = cst.parse_module(source + "\n")
    return [cst.ensure_type(found, cst.Comment).value for found in m.findall(tree, m.Comment())]


def _first_line_end(source: str) -> str:
    return next((end for end in ("\r\n", "\n", "\r") if end in source), "\n")
