"""Order, apply and compare patches. Plain text work, with no libcst."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from devfix.data.edits import Patch

_LINE_ENDS = ("\n", "\r")


class RewriteError(Exception):
    """An edit cannot be made in this code. The message says why."""


def ordered(patches: Iterable[Patch]) -> list[Patch]:
    """The patches in the order of the text that they give, identical ones once."""
    return sorted(dict.fromkeys(patches), key=lambda patch: (patch.span, order_at_offset(patch)))


def apply(text: str, patches: Sequence[Patch]) -> str:
    """`text` with the patches, which are all for that one file, applied."""
    pieces = []
    done = 0
    for patch in ordered(patches):
        if patch.span.start < done:
            raise RewriteError("two patches change the same text")
        pieces += [text[done : patch.span.start], patch.text]
        done = patch.span.end
    return "".join(pieces) + text[done:]


def overlap(a: Sequence[Patch], b: Sequence[Patch]) -> bool:
    """Whether the patches of two fixes cannot be applied in one pass."""
    if set(a) <= set(b) or set(b) <= set(a):
        return False
    return any(_collide(one, other) for one in a for other in b)


def shift(offset: int, patches: Sequence[Patch]) -> int:
    """Where the character at `offset` goes; for one that is replaced, where the new text starts."""
    growth = 0
    for patch in ordered(patches):
        _, start, end = patch.span
        if offset < end:
            return min(offset, start) + growth
        growth += len(patch.text) - (end - start)
    return offset + growth


def unshift(offset: int, patches: Sequence[Patch]) -> int:
    """Where the character at `offset` came from; for a new one, where its patch starts."""
    growth = 0
    for patch in ordered(patches):
        _, start, end = patch.span
        if offset - growth < start + len(patch.text):
            return min(offset - growth, start)
        growth += len(patch.text) - (end - start)
    return offset - growth


def adds_lines(patch: Patch) -> bool:
    """Whether the patch only inserts whole lines. At an unended last line they lead with one."""
    return patch.span.start == patch.span.end and (
        patch.text.endswith(_LINE_ENDS) or patch.text.startswith(_LINE_ENDS)
    )


def order_at_offset(patch: Patch) -> tuple[int, int]:
    """The order at one offset: new lines go around the rest, and deeper blocks end first."""
    if not adds_lines(patch):
        return 1, 0
    line = patch.text.lstrip("\r\n")
    return 0 if patch.text.endswith(_LINE_ENDS) else 2, len(line.lstrip(" \t")) - len(line)


def _collide(one: Patch, other: Patch) -> bool:
    a, b = one.span, other.span
    if a.path != b.path or a.end < b.start or b.end < a.start:
        return False
    if a.start < a.end or b.start < b.end:
        return True
    if one == other:
        # Half a pair of brackets may belong to two different pairs.
        return sum(map(one.text.count, "([{")) != sum(map(one.text.count, ")]}"))
    if one.text[-1:] in (" ", "\t") and adds_lines(one) and adds_lines(other):
        return True  # both open up the same one-line block
    return not (adds_lines(one) or adds_lines(other))
