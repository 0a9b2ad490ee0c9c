"""The part of a file that libcst reads, and the way from a change in it back to patches."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest

import libcst as cst
from libcst.metadata import CodePosition, MetadataWrapper, PositionProvider

from devfix.data.code import Code, Span
from devfix.data.edits import Patch
from devfix.rewrite.differences import difference, differences
from devfix.rewrite.elision import PLACEHOLDER, check_depth, elisions, false_indents
from devfix.rewrite.patches import RewriteError, apply, ordered, shift

_LINE_END = re.compile(r"\r\n?|\n")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")
_FIRST_INDENT = re.compile(r":[ \t]*(?:#.*)?[\r\n]+([ \t]+)\S")
# Nodes that mark the same place before and after a change. Whitespace gets reused elsewhere.
_CODE = (cst.BaseExpression, cst.BaseSmallStatement)
_ANCHORS = (*_CODE, cst.LeftParen, cst.RightParen, cst.EmptyLine, cst.TrailingWhitespace)


class Excerpt:
    """A module with the targets, the headers of the blocks around them, and little else."""

    def __init__(self, code: Code, targets: Sequence[Span], whole: Sequence[Span]) -> None:
        self._code = code
        self._text = code.text
        # The patches that lead, step by step, from the file's text to what libcst prints.
        self._steps: list[list[Patch]] = []
        self._step(elisions(code, targets, whole))
        rest = Code(code.path, self._text)
        check_depth(rest)
        self._step(false_indents(rest))
        try:
            module = cst.parse_module(self._text)
        except (cst.ParserSyntaxError, cst.CSTValidationError) as error:
            line = code.position(targets[0].start)[0]
            reason = getattr(error, "message", str(error)).splitlines()[0]
            raise RewriteError(f"libcst cannot read the code at line {line}: {reason}") from error
        if line_end := _LINE_END.search(code.text, targets[0].start):
            module = module.with_changes(default_newline=line_end[0])
        if not _FIRST_INDENT.search(self._text) and (indent := _FIRST_INDENT.search(code.text)):
            module = module.with_changes(default_indent=indent[1])
        self._printed = _Printed(code.path, module)
        self._step(self._misprints())
        self.wrapper = self._printed.wrapper

    def expression(self, span: Span) -> cst.CSTNode:
        """The node that has this span in the file's `ast`."""
        wanted = self._forward(span)
        for node, own in self._printed.ast_spans():
            if own == wanted and isinstance(node, cst.BaseExpression):
                return node
        raise RewriteError("the text to change is not an expression")

    def statement(self, span: Span) -> cst.CSTNode:
        """The statement with that span, or the one that is only the expression with that span."""
        wanted = self._forward(span)
        spans = dict(self._printed.ast_spans())
        for node, own in spans.items():
            if (
                (isinstance(node, cst.BaseCompoundStatement) and own.start == wanted.start)
                or (isinstance(node, cst.BaseSmallStatement) and own == wanted)
                or (isinstance(node, cst.Expr) and spans[node.value] == wanted)
            ):
                return node
        raise RewriteError("the text to change is not a statement")

    def patches(
        self, module: cst.Module, origins: Mapping[cst.CSTNode, cst.CSTNode]
    ) -> Iterator[Patch]:
        """What makes the same change in the file. `origins` maps rebuilt nodes to the old ones."""
        old, new = self._printed, _Printed(self._code.path, module)
        _ = new.code.tree  # libcst also prints what only a later Python can parse
        pairs: list[tuple[int, int]] = []
        for node in new.positions:
            origin = origins.get(node, node)
            if isinstance(node, _ANCHORS) and origin in old.positions:
                pairs += zip(old.span(origin)[1:], new.span(node)[1:], strict=True)
        for patch in differences(old.code, new.code.text, pairs):
            path, start, end = patch.span
            text = PLACEHOLDER.sub(lambda it: self._code.text[int(it[1]) : int(it[2])], patch.text)
            start, end = self._back(start), self._back(end)
            # A form feed would undo the indentation that the patch puts in front of it.
            if (self._code.text[:start] + text).endswith((" ", "\t")):
                end += self._code.text.startswith("\f", end)
            yield Patch(Span(path, start, end), text)

    def _step(self, patches: Iterable[Patch]) -> None:
        self._steps.append(ordered(patches))
        self._text = apply(self._text, self._steps[-1])

    def _misprints(self) -> Iterator[Patch]:
        """libcst does not print everything as it was written: `except E :` loses its space."""
        lines = zip_longest(
            *map(_LINE.findall, (self._text, self._printed.code.text)), fillvalue=""
        )
        span = Span(self._code.path, 0, 0)
        for line, printed in lines:
            span = Span(span.path, span.end, span.end + len(line))
            if line != printed:
                yield difference(self._text, span, printed)

    def _forward(self, span: Span) -> Span:
        for step in self._steps:
            span = Span(span.path, shift(span.start, step), shift(span.end, step))
        return span

    def _back(self, offset: int) -> int:
        """Unlike `unshift`, stays in front of text that was left out."""
        for step in reversed(self._steps):
            for patch in step:
                if offset > patch.span.start:
                    offset += patch.span.end - patch.span.start - len(patch.text)
        return offset


class _Printed:
    """A module's text, and where each node is in it."""

    def __init__(self, path: str, module: cst.Module) -> None:
        self.code = Code(path, module.code)
        self.wrapper = MetadataWrapper(module, unsafe_skip_copy=True)
        self.positions = self.wrapper.resolve(PositionProvider)
        # libcst counts the last line end even where the file has none.
        self._line_starts = [*self.code.line_starts, len(self.code.text) + 1]

    def span(self, node: cst.CSTNode) -> Span:
        place = self.positions[node]
        return Span(self.code.path, self._offset(place.start), self._offset(place.end))

    def ast_spans(self) -> Iterator[tuple[cst.CSTNode, Span]]:
        """For `ast`, brackets are part of a tuple or a generator, even if they are a call's."""
        for node in self.positions:
            if isinstance(node, (cst.Tuple, cst.GeneratorExp)) and node.lpar:
                yield node, self.span(node.lpar[-1])._replace(end=self.span(node.rpar[0]).end)
            elif isinstance(node, (*_CODE, cst.BaseCompoundStatement)):
                yield node, self.span(node)
            match node:
                case cst.Call(args=[cst.Arg(value=cst.GeneratorExp() as lone)]) if not lone.lpar:
                    start = self.span(node.whitespace_before_args).start - 1
                    yield lone, self.span(node)._replace(start=start)

    def _offset(self, position: CodePosition) -> int:
        return self._line_starts[position.line - 1] + position.column
