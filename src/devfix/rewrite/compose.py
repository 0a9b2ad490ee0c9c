"""Put together the edits that one fix makes in one file."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import libcst as cst

from devfix.code import Code, Span
from devfix.edits import (
    AssignResult,
    Edit,
    Insert,
    MoveStatement,
    Patch,
    RegisterBuffer,
    ReplaceMethod,
)
from devfix.rewrite.inline import Piece, discarded, pieces
from devfix.rewrite.layout import Layout
from devfix.rewrite.patches import RewriteError, apply, ordered
from devfix.rewrite.sites import Site, expression_at, read_expression, statement_at
from devfix.rewrite.statements import Statements
from devfix.rewrite.transformers import comments

_TWO_WORDS = re.compile(r"\w\w")


def rewrite(code: Code, edits: Sequence[Edit]) -> list[Patch]:
    moves = [edit for edit in edits if isinstance(edit, (Insert, MoveStatement))]
    try:
        inline = _inline(code, [edit for edit in edits if edit not in moves])
        return _disjoint(ordered(Statements(code, inline).edit(moves)))
    except (SyntaxError, cst.ParserSyntaxError, cst.CSTValidationError) as error:
        raise RewriteError(f"the result would not be valid Python: {error}") from error
    except RecursionError as error:
        raise RewriteError("the code is nested too deeply to rewrite") from error


def _inline(code: Code, edits: Sequence[Edit]) -> list[Patch]:
    by_site: dict[Site, list[Edit]] = {}
    for edit in edits:
        find = statement_at if isinstance(edit, (AssignResult, RegisterBuffer)) else expression_at
        site = find(code, edit.target)
        by_site.setdefault(site, []).append(edit)
    lenders = {site.parent for site in by_site if site.borrows_brackets}
    by_site = {site: [] for site in lenders} | by_site
    found: list[Piece] = []
    rescued: list[Patch] = []
    edited = {site.node for site in by_site}
    for site, own in by_site.items():
        gone = {node for edit in own for top in discarded(site, edit) for node in ast.walk(top)}
        if any(isinstance(edit, ReplaceMethod) for edit in own):
            gone.add(getattr(site.node, "func", site.node))
        if gone & edited:
            raise RewriteError("one edit removes the text that another changes")
        made = [
            Piece(_fit(site, patch), turn) for patch, turn in pieces(site, own, site in lenders)
        ]
        rescued += _dropped_comments(site, _joined(made))
        found += made
    patches = list(_spaced(code.text, _disjoint(_joined(found))))
    for string in {site.f_string for site in by_site}:
        if string:
            _check_f_string(code, string, patches)
    return rescued + patches


def _joined(found: Sequence[Piece]) -> list[Patch]:
    """One patch for all the insertions at an offset."""
    in_turn = sorted(found, key=lambda piece: (piece.patch.span, piece.turn))
    patches = []
    for span, group in groupby((piece.patch for piece in in_turn), lambda patch: patch.span):
        texts = [patch.text for patch in group]
        if span.start < span.end and len(texts) > 1:
            raise RewriteError("two edits rewrite the same text")
        patches.append(Patch(span, "".join(texts)))
    return patches


def _disjoint(patches: list[Patch]) -> list[Patch]:
    if any(one.span.end > other.span.start for one, other in pairwise(patches)):
        raise RewriteError("one edit removes the text that another changes")
    return patches


def _spaced(text: str, patches: Sequence[Patch]) -> Iterator[Patch]:
    """Keep words apart where a bracket did: `return[x]` must not become `returnf([x])`."""
    starts = {patch.span.start for patch in patches if patch.text}
    previous, done = "", 0
    for patch in patches:
        _, start, end = patch.span
        if start > done:
            previous = text[start - 1]
        new = patch.text
        if _TWO_WORDS.match(previous + new[:1]):
            new = " " + new
        followed = end > start and end in starts
        replaced_next = end == start and any(p.span.start == end < p.span.end for p in patches)
        last = (previous + new)[-1:]
        if not (followed or replaced_next) and _TWO_WORDS.match(last + text[end : end + 1]):
            new += " "
        previous, done = (previous + new)[-1:], end
        yield replace(patch, text=new)


def _fit(site: Site, patch: Patch) -> Patch:
    """New code with the line ends of its statement, and the quotes that its f-string allows."""
    text = patch.text
    if "\n" in text and "\r" not in text and "\n" not in site.code.segment(site.node):
        text = text.replace("\n", Layout(site.statement).newline)
    if site.f_string:
        quote = site.code.segment(site.f_string)[-1]
        other = "'" if quote == '"' else '"'
        if other not in text:
            text = text.replace(quote, other)
    return replace(patch, text=text)


def _check_f_string(code: Code, string: ast.JoinedStr, patches: Sequence[Patch]) -> None:
    def literal_parts(node: ast.expr) -> list[object]:
        parts = node.values if isinstance(node, ast.JoinedStr) else []
        return [part.value if isinstance(part, ast.Constant) else None for part in parts]

    new = read_expression(_patched(code, code.span(string), patches))
    if literal_parts(new) != literal_parts(string):  # `f"{x=}"` prints its own source
        raise RewriteError("the change would show in the text of the f-string")


def _dropped_comments(site: Site, patches: Sequence[Patch]) -> list[Patch]:
    """The comments in text that goes away are put above the statement."""
    code = site.code
    if not any("#" in code.text[patch.span.start : patch.span.end] for patch in patches):
        return []
    span = site.span if isinstance(site.node, ast.stmt) else site.bracketed() or site.span
    lost = Counter(comments(code.text[span.start : span.end]))
    lost.subtract(comments(_patched(code, span, patches)))
    layout = Layout(site.statement)
    while layout.joint:
        layout = layout.sibling(layout.index - 1) if layout.index else Layout(layout.site.parent)
    lines = "".join(layout.indent + comment + layout.newline for comment in lost.elements())
    return [Patch(Span(code.path, layout.line_start, layout.line_start), lines)] if lines else []


def _patched(code: Code, span: Span, patches: Sequence[Patch]) -> str:
    inside = [patch for patch in patches if span.contains(patch.span)]
    return apply(code.text[: span.end], inside)[span.start :]
