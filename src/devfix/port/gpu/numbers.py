"""A GPU other than the first, which the author had and another machine may not."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.syntax import callee_name, keyword
from devfix.data.edits import Wrap
from devfix.port.draft import Change
from devfix.port.gpu.moves import index_of
from devfix.port.gpu.rewriter import Rewriter
from devfix.port.outline import Outline
from devfix.port.settings import is_about_devices


def fallbacks(rewriter: Rewriter) -> Iterator[Change]:
    """A number that the user gives is left alone: only those in the code give way."""
    owners = {node: it for it in rewriter.snapshot.changeable for node in it.nodes}
    for outline in rewriter.snapshot.changeable:
        for written in _written_numbers(rewriter, outline):
            owner, number = owners.get(written), _number(written)
            if owner and number and not _is_counted(rewriter, owner, written):
                choice = rewriter.namer.choice(owner, written)
                text = str(written.value)
                first = choice.name(text.replace(str(number), "0"))
                first = "0" if isinstance(written.value, int) else first
                either = f"__it__ if {choice.gpus} > {number} else {first}"
                yield (Wrap(owner.span(written), either),)
        yield from _lists(rewriter, outline)


def _written_numbers(rewriter: Rewriter, outline: Outline) -> Iterator[ast.Constant]:
    for kind, node in rewriter.demands[outline]:
        named = node if kind in ("use", "name") else None
        if isinstance(node, ast.Call) and (kind == "move" or callee_name(node) == "set_device"):
            named = index_of(node)
        for part in _parts_of_a_name(named) if named else ():
            if not _is_counted(rewriter, outline, part):
                for leaf in rewriter.snapshot.settings.leaves(outline, part):
                    if isinstance(leaf, ast.Constant) and (
                        leaf is part or _is_a_gpus(rewriter, leaf)
                    ):
                        yield leaf


def _parts_of_a_name(node: ast.expr) -> list[ast.expr]:
    """The values that go into it as they are. The 2 of `rank % 2` is no GPU's number."""
    parts: list[ast.expr]
    match node:
        case ast.JoinedStr(parts):
            pass
        case ast.FormattedValue(value):
            parts = [value]
        case ast.IfExp(_, body, orelse):
            parts = [body, orelse]
        case ast.BinOp(ast.Constant(str()), _, right):
            parts = [right]
        case ast.Call(args=parts) if callee_name(node) in ("device", "format", "str"):
            pass
        case _:
            return [node]
    return [it for part in parts for it in _parts_of_a_name(part)]


def _is_a_gpus(rewriter: Rewriter, value: ast.Constant) -> bool:
    """Values are found by name, and another `i` or `n` may count anything."""
    name = rewriter.snapshot.settings.names.get(value, "")
    return is_about_devices(name) or str(value.value).startswith("cuda:")


def _number(written: ast.Constant) -> int:
    text = str(written.value).removeprefix("cuda:")
    return int(text) if text.isdecimal() else 0


def _is_counted(rewriter: Rewriter, outline: Outline, node: ast.expr) -> bool:
    tests = (test for test, _ in rewriter.conditions.around(outline, node))
    is_kept = rewriter.snapshot.draft.is_silenced(outline.span(node))
    return is_kept or any(
        sign.kind == "several"
        for test in tests
        for holds in (True, False)
        for sign in rewriter.conditions.signs(outline, test, holds)
    )


def _lists(rewriter: Rewriter, outline: Outline) -> Iterator[Change]:
    """`device_ids=[0, 1, 2, 3]`."""
    for call in outline.calls:
        listed = keyword(call, "device_ids")
        if isinstance(listed, ast.List) and not _is_counted(rewriter, outline, listed):
            numbers = [getattr(it, "value", None) for it in listed.elts]
            if numbers[1:] and numbers == [*range(len(numbers))]:
                gpus = rewriter.namer.choice(outline, call).gpus
                yield (Wrap(outline.span(listed), f"__it__[:{gpus}]"),)
