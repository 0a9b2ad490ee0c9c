"""Find the small patches that turn one text into another."""

from __future__ import annotations

import re
from collections.abc import Iterable

from devfix.data.code import Code, Span
from devfix.data.edits import Patch
from devfix.rewrite.patches import order_at_offset

_TOKEN = re.compile(r"\w+|\r\n|.", re.DOTALL)


def differences(old: Code, new: str, pairs: Iterable[tuple[int, int]]) -> list[Patch]:
    """`pairs` are offsets in the two texts that are known to be the same place.

    Text alone cannot tell which of two brackets is new, or which of two statements has moved.
    """
    patches: list[Patch] = []
    old_start = new_start = 0
    for old_end, new_end in sorted({*pairs, (len(old.text), len(new))}):
        if old_end > len(old.text) or not new_start <= new_end <= len(new):
            continue
        if old.text[old_start:old_end] != (text := new[new_start:new_end]):
            patch = difference(old.text, Span(old.path, old_start, old_end), text)
            last = patches[-1] if patches else None
            # New lines stay apart from a change in a line, since another fix may share them.
            if (
                last
                and last.span.end == patch.span.start
                and order_at_offset(last)[0] >= order_at_offset(patch)[0]
            ):
                patches.pop()
                patch = Patch(last.span._replace(end=patch.span.end), last.text + patch.text)
            patches.append(patch)
        old_start, new_start = old_end, new_end
    return patches


def difference(text: str, span: Span, new: str) -> Patch:
    """Put `new` in the place of `span`, less the tokens that stay at either end."""
    path, start, end = span
    before, after = _TOKEN.findall(text[start:end]), _TOKEN.findall(new)
    # Where lines come or go, the indentation that stays is that of the line below them.
    whole_lines = text[start - 1 : start] in "\r\n" and {"\n", "\r", "\r\n"} & {*before, *after}
    for side in (-1, 0) if whole_lines else (0, -1):
        while before and after and before[side] == after[side]:
            del after[side]
            size = len(before.pop(side))
            start, end = (start, end - size) if side else (start + size, end)
    return Patch(Span(path, start, end), "".join(after))
