"""Change the arguments of a call, and keep the way that they are laid out."""

from __future__ import annotations

from collections.abc import Sequence

import libcst as cst

from devfix.rewrite.precedence import bracketed, in_brackets_of

_TIGHT = cst.SimpleWhitespace("")
_SPACE = cst.SimpleWhitespace(" ")


def keyword(name: str, value: cst.BaseExpression) -> cst.Arg:
    return cst.Arg(value, cst.Name(name), cst.AssignEqual(_TIGHT, _TIGHT))


def with_arguments(call: cst.Call, args: Sequence[cst.Arg]) -> cst.Call:
    if not args:
        return call.with_changes(args=(), whitespace_before_args=_TIGHT)
    last = args[-1]
    if call.args:
        old = call.args[-1]
        last = last.with_changes(comma=old.comma, whitespace_after_arg=old.whitespace_after_arg)
    return call.with_changes(args=[*args[:-1], last])


def with_keyword(call: cst.Call, name: str, value: cst.BaseExpression) -> cst.Call:
    args = list(call.args)
    for index, arg in enumerate(args):
        if arg.keyword and arg.keyword.value == name:
            args[index] = arg.with_changes(value=in_brackets_of(arg.value, value))
            return call.with_changes(args=args)
        if isinstance(arg.value, cst.GeneratorExp) and not arg.value.lpar:
            args[index] = arg.with_changes(value=bracketed(arg.value))

    new = keyword(name, value)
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
