"""Follow each finding through the passes, while the text shifts under it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from devfix.data.code import Span
from devfix.data.edits import Patch
from devfix.data.findings import Finding, Proof, Related
from devfix.rewrite import unshift
from devfix.sources import Source


class Identity(NamedTuple):
    rule: str
    # In the text as it was read.
    span: Span
    message: str


@dataclass(eq=False)
class Tracked:
    """A finding, and what has been done about it."""

    identity: Identity
    # As it was first seen, with its span and its trail in the text as it was read.
    first: Finding
    # As it was last seen, in the text of that pass.
    finding: Finding
    # The number of passes that came before it.
    born: int
    # Where it fails, in the text as it was read.
    failure: Span
    # The operand that fails there.
    operand: Span | None = None
    # Whether it was last seen unsuppressed, and whether it is still there.
    wanted: bool = True
    present: bool = True
    patches: tuple[Patch, ...] = ()
    lines: tuple[str, ...] = ()
    diff: tuple[str, ...] = ()
    proof: Proof | None = None
    applied: bool = False
    withheld: str | None = None


class Pass(NamedTuple):
    # The drafts from which it started.
    before: dict[str, Source]
    applied: Sequence[Tracked]
    patches: dict[str, list[Patch]]


class History:
    def __init__(self) -> None:
        self.passes: list[Pass] = []
        self.tracked: list[Tracked] = []

    def see(self, findings: Sequence[Finding]) -> list[Tracked]:
        """Match the findings in the current text to those seen before. Gives them in order."""
        identities = [identify(finding, self.passes) for finding in findings]
        left: dict[tuple[str, Span], list[Tracked]] = {}
        for old in self.tracked:
            old.present = False
            left.setdefault(old.identity[:2], []).append(old)
        matches: dict[int, Tracked] = {}
        # A message may quote code that another fix has changed. But once a finding's own fix
        # is in, another message at its place is the next bug, such as a call's second argument.
        for exact in (True, False):
            for index, identity in enumerate(identities):
                for old in left.get(identity[:2], ()) if index not in matches else ():
                    is_same = old.identity == identity and not self._is_next(old, findings[index])
                    if not old.present and (is_same if exact else not old.applied):
                        old.present = True
                        matches[index] = old
                        break
        for index, finding in enumerate(findings):
            if index not in matches:
                matches[index] = self._track(finding, identities[index])
            elif not matches[index].applied:
                matches[index].finding = finding
        return [matches[index] for index in range(len(findings))]

    def _is_next(self, old: Tracked, finding: Finding) -> bool:
        """Whether the fix has cured its use, and this is another use of the same value."""
        if not old.applied or old.operand is None or finding.operand is None:
            return False
        new = origin(finding.operand, self.passes)
        overlaps = new.start <= old.operand.end and old.operand.start <= new.end
        return new.path != old.operand.path or not overlaps

    def remainder(self, fixed: Tracked) -> Tracked | None:
        """What is left at the place of a fix that cured only some of its value's uses."""
        later = (it for it in self.tracked if it.present and it.wanted and it.born > fixed.born)
        same = (it for it in later if it.identity[:2] == fixed.identity[:2] and it.operand)
        return next(same, None) if fixed.applied and not fixed.present else None

    def _track(self, finding: Finding, identity: Identity) -> Tracked:
        related = (Related(origin(one.span, self.passes), one.message) for one in finding.related)
        first = replace(finding, span=identity.span, related=tuple(related))
        stops = finding.fix.witness.stops if finding.fix else ()
        failures = [stop.span for stop in stops if stop.event == "fails"]
        # With no witness, the end of the trail that lies furthest down is the best guess.
        trail = [finding.span, *(one.span for one in finding.related)]
        failures = failures or sorted(span for span in trail if span.path == finding.span.path)
        failure = origin(failures[-1], self.passes)
        operand = finding.operand and origin(finding.operand, self.passes)
        self.tracked.append(Tracked(identity, first, finding, len(self.passes), failure, operand))
        return self.tracked[-1]


def identify(finding: Finding, passes: Sequence[Pass]) -> Identity:
    return Identity(finding.rule, origin(finding.span, passes), finding.message)


def origin(span: Span, passes: Sequence[Pass]) -> Span:
    """Where a span of the text after these passes lies in the text as it was read."""
    path, start, end = span
    for one in reversed(passes):
        if patches := one.patches.get(path):
            start, end = unshift(start, patches), unshift(end, patches)
    return Span(path, start, end)


def patches_in(applied: Iterable[Tracked]) -> list[Patch]:
    return [patch for tracked in applied for patch in tracked.patches]
