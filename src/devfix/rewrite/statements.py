"""The transformers that add and move whole statements. `devfix.data.edits` says what each does."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import libcst as cst

from devfix.rewrite.base import Target, Transformer
from devfix.rewrite.blocks import Line, Rearrangement
from devfix.rewrite.patches import RewriteError


class StatementTransformer(Transformer):
    @abstractmethod
    def plan(self, blocks: Rearrangement) -> None:
        """Say what goes where. Raises `RewriteError`."""

    def visit_Module(self, node: cst.Module) -> bool:
        return False  # a statement may move to a place that a visit would have left already

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        blocks = Rearrangement(updated_node)
        try:
            self.plan(blocks)
            return blocks.result()
        except RewriteError as error:
            self.warn(str(error))
            return updated_node


@dataclass(eq=False)
class InsertTransformer(StatementTransformer):
    code: str
    after: bool = False

    def plan(self, blocks: Rearrangement) -> None:
        for anchor in blocks.find(self.target, at_end=self.after):
            new = cst.parse_module(self.code + "\n" * (not self.code.endswith("\n")))
            blocks.put([*new.header, *new.body, *new.footer], anchor, self.after)


@dataclass(eq=False)
class MoveStatementTransformer(StatementTransformer):
    before: Target

    def plan(self, blocks: Rearrangement) -> None:
        anchors = blocks.find(self.before)
        for statement in blocks.find(self.target):
            if len(anchors) != 1:
                raise RewriteError("a statement must have exactly one place to move to")
            if not blocks.precedes(anchors[0], statement):
                raise RewriteError("a statement can only move up")
            blocks.put([blocks.take(statement)], anchors[0], after=False)


class RemoveTransformer(StatementTransformer):
    def plan(self, blocks: Rearrangement) -> None:
        for statement in blocks.find(self.target):
            blocks.take(statement)


class _NestingTransformer(StatementTransformer):
    """Makes a statement the body of a new one, which takes over the comments above it."""

    @abstractmethod
    def around(self, body: cst.IndentedBlock) -> cst.BaseCompoundStatement:
        """The new statement."""

    def plan(self, blocks: Rearrangement) -> None:
        for statement in blocks.find(self.target):
            line = blocks.take(statement)
            outer = self.around(cst.IndentedBlock([line.with_changes(leading_lines=())]))
            outer = outer.with_changes(leading_lines=line.leading_lines)
            blocks.put([outer], statement, after=False)


@dataclass(eq=False)
class EncloseTransformer(_NestingTransformer):
    test: str
    otherwise: str = ""

    def around(self, body: cst.IndentedBlock) -> cst.If:
        other = cst.parse_module(f"{self.otherwise}\n").body
        orelse = cst.Else(cst.IndentedBlock(other)) if other else None
        return cst.If(cst.parse_expression(self.test), body, orelse)


@dataclass(eq=False)
class WithinTransformer(_NestingTransformer):
    manager: str

    def around(self, body: cst.IndentedBlock) -> cst.With:
        return cst.With([cst.WithItem(cst.parse_expression(self.manager))], body)


class UnwrapTransformer(StatementTransformer):
    def plan(self, blocks: Rearrangement) -> None:
        for statement in blocks.find(self.target):
            taken = blocks.take(statement)
            if not isinstance(taken, cst.If):
                raise RewriteError("the statement is not an `if`")
            suite, lines = taken.body, list[Line](taken.leading_lines)
            if isinstance(suite, cst.SimpleStatementSuite):
                ending = suite.trailing_whitespace
                lines.append(cst.SimpleStatementLine(suite.body, trailing_whitespace=ending))
            elif isinstance(suite, cst.IndentedBlock):
                if comment := suite.header.comment:
                    lines.append(cst.EmptyLine(comment=comment))
                lines += [*cast(Sequence[Line], suite.body), *suite.footer]
            blocks.put(lines, statement, after=False)
