"""What the transformers share: a target, and fitting new code into the place of the old."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import libcst as cst
import libcst.matchers as m
from libcst.codemod import Codemod, CodemodContext
from libcst.metadata import MetadataWrapper, PositionProvider

from devfix.rewrite.patches import RewriteError
from devfix.rewrite.precedence import bracketed, bracketed_if_needed, required_precedence

# One node of the tree that is visited, or every node that a matcher matches.
Target = cst.CSTNode | m.BaseMatcherNode

_FIELDS_NOT_READ = ("target", "attr", "keyword", "name")
_HOLDING_NO_VALUES = (cst.Import, cst.ImportFrom, cst.MatchPattern)
_UNPACKING = (cst.Tuple, cst.List, cst.BaseElement)
_RUN_TOGETHER = re.compile(r"\w[\w'\"]|\{\{")


def selects(target: Target, node: cst.CSTNode) -> bool:
    return node is target if isinstance(target, cst.CSTNode) else m.matches(node, target)


def with_descendants(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    yield node
    for child in node.children:
        yield from with_descendants(child)


@dataclass(eq=False)
class Transformer(Codemod, cst.CSTTransformer):
    """One kind of edit. Where it cannot be made, the code stays and the context gets a warning."""

    context: CodemodContext
    target: Target

    def __post_init__(self) -> None:
        super().__init__(self.context)

    def transform_module_impl(self, tree: cst.Module) -> cst.Module:
        return tree.visit(self)


class InlineTransformer(Transformer):
    """Puts one node in the place of another. Comments that this drops go above the statement."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # From the module down to the node that is being left, as they were before any change.
        self.path: list[cst.CSTNode] = []
        self._dropped: list[cst.EmptyLine] = []

    @abstractmethod
    def change(self, node: cst.CSTNode) -> cst.CSTNode:
        """What takes the place of a target. Raises `RewriteError`."""

    def discards(self, node: cst.CSTNode) -> Sequence[cst.CSTNode]:
        """The parts of a target that do not outlive the change."""
        return ()

    def on_visit(self, node: cst.CSTNode) -> bool:
        self.path.append(node)
        return True

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        node: cst.CSTNode = updated_node
        if selects(self.target, original_node):
            try:
                node = self._changed(node)
            except RewriteError as error:
                self.warn(str(error))
        if self._dropped and isinstance(node, (cst.SimpleStatementLine, cst.BaseCompoundStatement)):
            node = node.with_changes(leading_lines=[*node.leading_lines, *self._dropped])
            self._dropped = []
        self.path.pop()
        return cast(cst.CSTNodeT, node)

    def parse(self, source: str) -> cst.BaseExpression:
        """New code, with the quotes that an f-string around the target allows."""
        for string in self.path[:-1]:
            if isinstance(string, cst.FormattedString):
                quote = string.end[0]
                other = "'" if quote == '"' else '"'
                source = source if other in source else source.replace(quote, other)
        try:
            node = cst.parse_expression(source)
        except cst.ParserSyntaxError:
            node = cst.parse_expression(f"({source})")  # lines that only brackets can join
        return cast(cst.BaseExpression, node.visit(_KeepIndentation()))

    def expression(self, node: cst.CSTNode) -> cst.BaseExpression:
        """The target, if it is an expression that the program reads."""
        child, parent = next(
            pair for pair in pairwise(reversed(self.path)) if not isinstance(pair[1], _UNPACKING)
        )
        if any(getattr(parent, field, None) is child for field in _FIELDS_NOT_READ):
            raise RewriteError("the expression is assigned to, not read")
        if (
            not isinstance(node, cst.BaseExpression)
            or isinstance(node, cst.StarredElement)
            or isinstance(parent, cst.ConcatenatedString)
            or any(isinstance(it, _HOLDING_NO_VALUES) for it in self.path)
        ):
            raise RewriteError("the text to change is not a value")
        return node

    def _changed(self, old: cst.CSTNode) -> cst.CSTNode:
        if any(isinstance(it, cst.FormattedStringExpression) and it.equal for it in self.path):
            raise RewriteError("the change would show in the text of the f-string")
        new = self.change(old)
        if isinstance(new, cst.BaseExpression):
            new = bracketed_if_needed(new, required_precedence(*self.path[-2:]))
            if not new.lpar and self._runs_into_a_neighbour(new):
                new = bracketed(new)
        lost = _comments(old) - _comments(new)
        self._dropped += [cst.EmptyLine(comment=cst.Comment(text)) for text in lost.elements()]
        return new

    def _runs_into_a_neighbour(self, new: cst.BaseExpression) -> bool:
        """`return[x]` must not become `returnf([x])`, nor `f"{x}"` become `f"{{x}}"`."""
        module, old = cst.ensure_type(self.path[0], cst.Module), self.path[-1]
        assert isinstance(old, cst.BaseExpression)
        was, now = module.code_for_node(old), module.code_for_node(new)
        if _character_class(was[0]) == _character_class(now[0]) and _character_class(
            was[-1]
        ) == _character_class(now[-1]):
            return False
        wrapper = self.context.wrapper or MetadataWrapper(module, unsafe_skip_copy=True)
        positions = wrapper.resolve(PositionProvider)
        start, end = positions[(*old.lpar, old)[0]].start, positions[(old, *old.rpar)[-1]].end
        lines = re.split(r"\r\n?|\n", module.code)
        before = lines[start.line - 1][: start.column][-1:]
        after = lines[end.line - 1][end.column :][:1]
        return bool(_RUN_TOGETHER.match(before + now[0]) or _RUN_TOGETHER.match(now[-1] + after))


class _KeepIndentation(cst.CSTTransformer):
    """Code that is copied from the file has its block's indentation already."""

    def leave_ParenthesizedWhitespace(
        self, original_node: cst.ParenthesizedWhitespace, updated_node: cst.ParenthesizedWhitespace
    ) -> cst.ParenthesizedWhitespace:
        lines = [line.with_changes(indent=False) for line in updated_node.empty_lines]
        return updated_node.with_changes(indent=False, empty_lines=lines)


def _character_class(character: str) -> str:
    return "a" if character.isidentifier() else character


def _comments(node: cst.CSTNode) -> Counter[str]:
    nodes = with_descendants(node) if "#" in cst.Module([]).code_for_node(node) else ()
    return Counter(it.value for it in nodes if isinstance(it, cst.Comment))
