"""Run the transformers for the edits that one fix makes in one file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from itertools import combinations

import libcst as cst
from libcst.codemod import CodemodContext

from devfix.data import edits as kinds
from devfix.data.code import Code, Span
from devfix.data.edits import Edit, Patch
from devfix.rewrite import inline, statements
from devfix.rewrite.base import InlineTransformer, with_descendants
from devfix.rewrite.blocks import Rearrangement
from devfix.rewrite.excerpt import Excerpt
from devfix.rewrite.patches import RewriteError, adds_lines, apply, ordered

# Each takes its edit's fields. Edits of one node are made in this order, except that the last two
# kinds, which wrap it, keep the order in which the fix lists them.
_INLINE: dict[type[Edit], type[InlineTransformer]] = {
    kinds.AssignResult: inline.AssignResultTransformer,
    kinds.RegisterBuffer: inline.RegisterBufferTransformer,
    kinds.Replace: inline.ReplaceTransformer,
    kinds.ReplaceMethod: inline.ReplaceMethodTransformer,
    kinds.SetKeyword: inline.SetKeywordTransformer,
    kinds.AppendCall: inline.AppendCallTransformer,
    kinds.Wrap: inline.WrapTransformer,
}
# Each of these takes its statement out, and may put something in its place.
_REPLACING: dict[type[Edit], type[statements.StatementTransformer]] = {
    kinds.Remove: statements.RemoveTransformer,
    kinds.Enclose: statements.EncloseTransformer,
    kinds.Unwrap: statements.UnwrapTransformer,
    kinds.Within: statements.WithinTransformer,
}
_NEED_ALL_TEXT = (kinds.MoveStatement, kinds.Replace, *_REPLACING)
_WRAPPERS = (kinds.AppendCall, kinds.Wrap)
# One way to match each, or a long run of comments takes exponential time.
_LINE_END = r"(?:\r\n|\r(?!\n)|\n)"
_UP_TO_LAST_BLANK_LINE = re.compile(rf"(?:(?:[ \t\f]*#[^\r\n]*{_LINE_END})*[ \t\f]*{_LINE_END})*")


def rewrite(code: Code, edits: Sequence[Edit]) -> list[Patch]:
    try:
        return ordered(_patches(code, edits))
    except (SyntaxError, cst.ParserSyntaxError, cst.CSTValidationError) as error:
        raise RewriteError(f"the result would not be valid Python: {error}") from error
    except RecursionError as error:
        raise RewriteError("the code is nested too deeply to rewrite") from error


def _patches(code: Code, edits: Sequence[Edit]) -> list[Patch]:
    text, patches = code.text, _transformed(code, edits)
    if any(isinstance(edit, (kinds.MoveStatement, kinds.Remove)) for edit in edits):
        return list(_with_stretched_removals(code, patches))
    # Each insertion of whole lines is a patch of its own, so that two fixes can share one.
    inserts = [edit for edit in edits if isinstance(edit, kinds.Insert)]
    if len(inserts) > 1:
        inserts.sort(key=lambda edit: not edit.after)
        apart = [patch for edit in inserts for patch in _transformed(code, [edit])]
        rest = [patch for patch in patches if not adds_lines(patch)]
        if all(map(adds_lines, apart)) and apply(text, apart + rest) == apply(text, patches):
            return apart + rest
    return patches


def _transformed(code: Code, edits: Sequence[Edit]) -> list[Patch]:
    moves = [edit for edit in edits if isinstance(edit, kinds.MoveStatement)]
    if any(move.before.path != code.path for move in moves):
        raise RewriteError("a statement can only move in its own file")
    excerpt = Excerpt(
        code,
        [*(edit.target for edit in edits), *(move.before for move in moves)],
        [edit.target for edit in edits if isinstance(edit, _NEED_ALL_TEXT)],
    )
    context = CodemodContext(wrapper=excerpt.wrapper)
    module = excerpt.wrapper.module
    combined = _Combined(_inline_transformers(context, excerpt, edits))
    if combined.transformers:
        module = module.visit(combined)
    if context.warnings:
        raise RewriteError(context.warnings[0])

    def statement(span: Span) -> cst.CSTNode:
        node = excerpt.statement(span)
        return combined.results.get(node, node)

    if any(type(edit) not in _INLINE for edit in edits):
        blocks = Rearrangement(module)
        for edit in edits:
            if isinstance(edit, kinds.Insert):
                anchor = statement(edit.target)
                statements.InsertTransformer(context, anchor, edit.code, edit.after).plan(blocks)
            elif isinstance(edit, kinds.MoveStatement):
                target, before = statement(edit.target), statement(edit.before)
                statements.MoveStatementTransformer(context, target, before).plan(blocks)
            elif transformer := _REPLACING.get(type(edit)):
                transformer(context, statement(edit.target), *astuple(edit)[1:]).plan(blocks)
        module = blocks.result()
    return list(excerpt.patches(module, combined.origins))


def _inline_transformers(
    context: CodemodContext, excerpt: Excerpt, edits: Sequence[Edit]
) -> list[InlineTransformer]:
    own = [edit for kind in _INLINE for edit in edits if type(edit) is kind]
    own = [edit for edit in own if not isinstance(edit, _WRAPPERS)]
    if any(a.target == b.target and _conflicts(a, b) for a, b in combinations(own, 2)):
        raise RewriteError("two edits rewrite the same text")
    transformers = []
    edited, gone = set(), set()
    for edit in own + [edit for edit in edits if isinstance(edit, _WRAPPERS)]:
        is_statement = isinstance(edit, (kinds.AssignResult, kinds.RegisterBuffer))
        node = (excerpt.statement if is_statement else excerpt.expression)(edit.target)
        transformers.append(_INLINE[type(edit)](context, node, *astuple(edit)[1:]))
        edited.add(node)
        gone |= {it for part in transformers[-1].discards(node) for it in with_descendants(part)}
        if isinstance(edit, kinds.ReplaceMethod) and isinstance(node, cst.Call):
            gone.add(node.func)
    if edited & gone:
        raise RewriteError("one edit removes the text that another changes")
    return transformers


def _conflicts(first: Edit, second: Edit) -> bool:
    """Whether the second edit of one span would undo the first, or miss what it is meant for."""
    match first, second:
        case kinds.SetKeyword(), kinds.SetKeyword():
            return first.name == second.name
        case kinds.ReplaceMethod(), kinds.SetKeyword():
            return first.method is None
        case kinds.AssignResult() | kinds.RegisterBuffer(), _:
            return isinstance(second, (kinds.AssignResult, kinds.RegisterBuffer))
    return True


class _Combined(cst.CSTTransformer):
    """Runs several transformers in one visit, and notes what becomes of each node."""

    def __init__(self, transformers: Sequence[InlineTransformer]) -> None:
        super().__init__()
        self.transformers = transformers
        self.origins: dict[cst.CSTNode, cst.CSTNode] = {}
        self.results: dict[cst.CSTNode, cst.CSTNode] = {}

    def on_visit(self, node: cst.CSTNode) -> bool:
        for transformer in self.transformers:
            transformer.on_visit(node)
        return True

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        self.origins[updated_node] = original_node
        for transformer in self.transformers:
            updated_node = transformer.on_leave(original_node, updated_node)
            self.origins.setdefault(updated_node, original_node)
        self.results[original_node] = updated_node
        return updated_node


def _with_stretched_removals(code: Code, patches: Sequence[Patch]) -> Iterator[Patch]:
    """Stretch a removal to the next statement, so that two fixes which empty a block overlap."""
    limits = [patch.span.start for patch in patches[1:]] + [len(code.text)]
    for patch, limit in zip(patches, limits, strict=False):
        _, start, end = patch.span
        if not patch.text and code.text[start] in " \t" and code.text[end - 1] in "\r\n":
            gap = _UP_TO_LAST_BLANK_LINE.match(code.text, end, limit)
            assert gap
            if code.text.startswith(code.text[start], gap.end()):
                patch = Patch(patch.span._replace(end=gap.end()), gap[0])
        yield patch
