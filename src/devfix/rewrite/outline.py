"""The libcst view of a piece of code, with holes for the parts that an edit does not look into.

A transformer sees `torch.eye(n + 1)` as `hole0(hole1)`. So libcst never parses more than the
punctuation of one node, other edits are free to work inside the holes, and the text around the
holes that come back tells exactly which characters changed.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import libcst as cst

from devfix.code import Code, Span
from devfix.edits import Patch
from devfix.rewrite.patches import RewriteError

_HOLE = re.compile(r"__devfix_(\d+)__")
_TOKEN = re.compile(r"\w+|\r\n|.", re.DOTALL)


def hole(index: int = 0) -> cst.Name:
    return cst.Name(f"__devfix_{index}__")


def parse(source: str) -> tuple[cst.Module, cst.BaseExpression]:
    """An expression that may run over several lines, and the module that can print it."""
    module = cst.parse_module(f"[{source}]\n")
    line = cst.ensure_type(module.body[0], cst.SimpleStatementLine)
    holder = cst.ensure_type(cst.ensure_type(line.body[0], cst.Expr).value, cst.List)
    node = holder.elements[0].value
    if module.code_for_node(node) != source:
        raise RewriteError("libcst cannot print this code as it is written")
    return module, node


def show(node: cst.CSTNode) -> str:
    return cst.Module([]).code_for_node(node)


class Outline:
    def __init__(self, code: Code, span: Span, holes: Sequence[Span]) -> None:
        self._text = code.text
        self._span = span
        self._holes = sorted(holes)

    @property
    def source(self) -> str:
        pieces = []
        done = self._span.start
        for index, (_, start, end) in enumerate(self._holes):
            pieces += [self._text[done:start], hole(index).value]
            done = end
        return "".join(pieces) + self._text[done : self._span.end]

    def patches(self, source: str) -> Iterator[Patch]:
        """What turns the code into `source`, which keeps some of the holes, in their order."""
        path, done, end = self._span
        *pieces, last = _HOLE.split(source)
        for between, index in zip(pieces[::2], pieces[1::2], strict=True):
            kept = self._holes[int(index)]
            yield from difference(self._text, Span(path, done, kept.start), between)
            done = kept.end
        yield from difference(self._text, Span(path, done, end), last)


def difference(text: str, span: Span, new: str) -> Iterator[Patch]:
    """Patches that put `new` in the place of `span`, less the tokens that stay at either end."""
    path, start, end = span
    before, after = _TOKEN.findall(text[start:end]), _TOKEN.findall(new)
    while before and after and before[0] == after[0]:
        start += len(before.pop(0))
        del after[0]
    while before and after and before[-1] == after[-1]:
        end -= len(before.pop())
        del after[-1]
    old, new = "".join(before), "".join(after)
    if "#" in old and old in new:
        head, _, tail = new.partition(old)
        yield Patch(Span(path, start, start), head)
        yield Patch(Span(path, end, end), tail)
    elif old or new:
        yield Patch(Span(path, start, end), new)
