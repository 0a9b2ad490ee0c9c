"""Put statements into blocks and take them out. libcst indents them, and fills an empty block."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

import libcst as cst
import libcst.matchers as m

from devfix.rewrite.base import Target, selects
from devfix.rewrite.patches import RewriteError

Statement = cst.BaseSmallStatement | cst.BaseCompoundStatement
CodeLine = cst.SimpleStatementLine | cst.BaseCompoundStatement
Line = CodeLine | cst.EmptyLine

_CLAUSES = (cst.Else, cst.ExceptHandler, cst.ExceptStarHandler, cst.Finally, cst.MatchCase)
_HOLDS_STATEMENTS = (cst.Module, cst.BaseStatement, cst.BaseSuite, *_CLAUSES)
# A comment that belongs to the file or to a cell, not to the statement under it.
_MARKER = re.compile(r"#(!| ?%%| In\[| ?@title|.*coding[:=]| *(fmt|ruff|flake8|mypy|devfix):)")
_DOCSTRING = m.Expr(m.SimpleString() | m.ConcatenatedString())
_FUTURE = m.ImportFrom(module=m.Name("__future__"))


class Rearrangement(cst.CSTTransformer):
    """Collects the statements to add to a module and to take out, then makes every change."""

    def __init__(self, module: cst.Module) -> None:
        super().__init__()
        self._module = module
        self._around = dict(_statements(module, ()))
        self._before: dict[cst.CSTNode, list[Line]] = {}
        self._after: dict[cst.CSTNode, list[Line]] = {}
        self._taken: set[cst.CSTNode] = set()

    def find(self, target: Target, at_end: bool = False) -> list[Statement]:
        """The target's statements. A line stands for its first statement, or for its last."""
        found, end = [], -1 if at_end else 0
        for statement, (*_, line) in self._around.items():
            leads = isinstance(line, cst.SimpleStatementLine) and statement is line.body[end]
            if selects(target, statement) or (leads and selects(target, line)):
                found.append(statement)
        if isinstance(target, cst.If) and not found:
            raise RewriteError("an `elif` cannot be parted from its `if`")
        return found

    def precedes(self, one: Statement, other: Statement) -> bool:
        order = list(self._around)
        return order.index(one) < order.index(other)

    def put(self, lines: Iterable[Line], anchor: Statement, after: bool) -> None:
        opening = self._opening(anchor)
        if anchor in opening:
            anchor, after = opening[-1], True
        (self._after if after else self._before).setdefault(anchor, []).extend(lines)

    def take(self, statement: Statement) -> CodeLine:
        """Take it out. Gives a copy on lines of its own, with the comments that are about it."""
        if statement in self._taken:
            raise RewriteError("two edits move the same statement")
        self._taken.add(statement)
        line = self._around[statement][-1]
        if isinstance(statement, cst.BaseCompoundStatement):
            line = statement
        elif not (isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1):
            line = cst.SimpleStatementLine(_without_last_semicolon([statement]))
        return line.with_changes(
            leading_lines=_split_off_own_comments(line.leading_lines)[1]
        ).deep_clone()

    def result(self) -> cst.Module:
        changed = {*self._before, *self._after, *self._taken}
        for statement, around in self._around.items():
            if statement in changed and not self._taken.isdisjoint(around):
                raise RewriteError("one edit moves the block that another changes")
        return self._module.visit(self)

    def on_visit(self, node: cst.CSTNode) -> bool:
        return isinstance(node, _HOLDS_STATEMENTS)

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        header, own = _split_off_own_comments(updated_node.header)
        body = list(updated_node.body)
        # libcst gives the file all comments above its first statement, not just the opening ones.
        if header and body:
            body[0] = body[0].with_changes(leading_lines=[*own, *body[0].leading_lines])
            updated_node = updated_node.with_changes(header=header)
        body, rest = _with_leading_lines(self._block(original_node.body, body))
        return updated_node.with_changes(body=body, footer=[*rest, *updated_node.footer])

    def leave_IndentedBlock(
        self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock
    ) -> cst.BaseSuite:
        body, rest = _with_leading_lines(self._block(original_node.body, updated_node.body))
        return updated_node.with_changes(body=body, footer=[*rest, *updated_node.footer])

    def leave_SimpleStatementSuite(
        self, original_node: cst.SimpleStatementSuite, updated_node: cst.SimpleStatementSuite
    ) -> cst.BaseSuite:
        statements = updated_node.body
        if any(statement in self._before or statement in self._after for statement in statements):
            body, rest = _with_leading_lines(
                self._split(statements, (), updated_node.trailing_whitespace)
            )
            return cst.IndentedBlock(body, footer=rest)
        kept = [statement for statement in statements if statement not in self._taken]
        return updated_node.with_changes(
            body=_without_last_semicolon(kept) if statements[-1] in self._taken else kept
        )

    def _block(self, old: Sequence[cst.CSTNode], new: Sequence[cst.CSTNode]) -> Iterator[Line]:
        for original, line in zip(old, new, strict=True):
            assert isinstance(line, CodeLine)
            apart, own = _split_off_own_comments(line.leading_lines)
            yield from apart
            if isinstance(line, cst.BaseCompoundStatement):
                yield from self._before.get(original, ())
                if original not in self._taken:
                    yield line.with_changes(leading_lines=own)
                yield from self._after.get(original, ())
            elif len(line.body) == 1 and line.body[0] in self._taken:
                yield from self._split(line.body, (), cst.TrailingWhitespace())
            else:
                yield from self._split(line.body, own, line.trailing_whitespace)

    def _split(
        self,
        statements: Sequence[cst.BaseSmallStatement],
        comments: Sequence[cst.EmptyLine],
        ending: cst.TrailingWhitespace,
    ) -> Iterator[Line]:
        """The statements of one line, on several where others come between them."""
        kept = [statement for statement in statements if statement not in self._taken]
        run: list[cst.BaseSmallStatement] = []
        for statement, following in zip(statements, [*statements[1:], None], strict=True):
            yield from self._before.get(statement, ())
            if statement is statements[0]:
                yield from comments
            if statement in kept:
                run.append(statement)
            if run and (following is None or following in self._before or statement in self._after):
                yield cst.SimpleStatementLine(
                    run if run[-1] is statements[-1] else _without_last_semicolon(run),
                    trailing_whitespace=ending if run[-1] is kept[-1] else cst.TrailingWhitespace(),
                )
                run = []
            yield from self._after.get(statement, ())
        if ending.comment and not kept:
            yield cst.EmptyLine(comment=ending.comment)

    def _opening(self, statement: Statement) -> list[Statement]:
        """What nothing may precede in the statement's block: a docstring, and future imports."""
        blocks = {
            it: around[-2] if isinstance(around[-1], cst.SimpleStatementLine) else around[-1]
            for it, around in self._around.items()
        }
        block = [it for it in blocks if blocks[it] is blocks[statement]]
        docstring = [it for it in block[:1] if m.matches(it, _DOCSTRING)]
        return docstring + [it for it in block if m.matches(it, _FUTURE)]


def _statements(
    parent: cst.CSTNode, around: tuple[cst.CSTNode, ...]
) -> Iterator[tuple[Statement, tuple[cst.CSTNode, ...]]]:
    """Each statement, in order, with what encloses it. An `elif` is no statement of its own."""
    around = (*around, parent)
    for child in parent.children:
        if isinstance(child, Statement) and not isinstance(parent, cst.If):
            yield child, around
        if isinstance(child, _HOLDS_STATEMENTS):
            yield from _statements(child, around)


def _split_off_own_comments(
    lines: Sequence[cst.EmptyLine],
) -> tuple[list[cst.EmptyLine], list[cst.EmptyLine]]:
    """The lines above a statement that are not about it, and the comments that are."""
    cut = len(lines)
    for line in reversed(lines):
        aligned = line.indent and not line.whitespace.value
        if not (aligned and line.comment) or _MARKER.match(line.comment.value):
            break
        cut -= 1
    return list(lines[:cut]), list(lines[cut:])


def _with_leading_lines(lines: Iterable[Line]) -> tuple[list[CodeLine], list[cst.EmptyLine]]:
    """The statements, each holding the empty lines above it, and the empty lines left over."""
    body = []
    above: list[cst.EmptyLine] = []
    for line in lines:
        if isinstance(line, cst.EmptyLine):
            above.append(line)
        else:
            body.append(line.with_changes(leading_lines=[*above, *line.leading_lines]))
            above = []
    return body, above


def _without_last_semicolon(
    statements: Sequence[cst.BaseSmallStatement],
) -> list[cst.BaseSmallStatement]:
    """Without the semicolon that led to a statement which no longer follows."""
    last = [
        statement.with_changes(semicolon=cst.MaybeSentinel.DEFAULT) for statement in statements[-1:]
    ]
    return [*statements[:-1], *last]
