"""Apply fixes pass by pass, in memory, until nothing changes."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from devfix.data.code import Span
from devfix.data.edits import Patch
from devfix.data.findings import Finding
from devfix.engine.changed_lines import line_diff, new_lines
from devfix.engine.drafts import Withheld, by_path, files_of, patched, patches_of
from devfix.engine.examining import deep_recursion
from devfix.engine.history import History, Identity, Pass, Tracked, origin, patches_in
from devfix.engine.policy import Policy, proved
from devfix.engine.result import Repair
from devfix.engine.store import Codes
from devfix.engine.withdrawal import Find, to_withdraw
from devfix.engine.workspace import Workspace
from devfix.rewrite import overlap

__all__ = ["UNSAFE", "Policy", "repair"]

UNSAFE = "it is unsafe; --unsafe-fixes allows it"
_ONLY_PARTLY = "it cures only some uses, and --require-verified was given"
# One call may have several misplaced arguments, but a place that needs more is going in circles.
_FIXES_AT_ONE_PLACE = 12
_SOURCE_LINE = re.compile(r"^( *# (.+):)(\d+)$", re.MULTILINE)


def repair(workspace: Workspace, policy: Policy, find: Find = Workspace.all_findings) -> Repair:
    """Work out all the fixes. Nothing is written, and the workspace ends as it began.

    `find` gives the findings in the workspace's current text, at the start and after each pass.
    """
    findings = find(workspace)
    withdrawn: dict[Identity, str] = {}
    with workspace.drafting(), deep_recursion():
        while True:
            history = _Passes(workspace, policy, find, withdrawn).run(findings)
            drafts = workspace.store.drafts
            reasons = to_withdraw(workspace, history, find)
            if policy.require_verified:
                partial = (it for it in history.tracked if history.remainder(it))
                reasons |= {it.identity: _ONLY_PARTLY for it in partial}
            if not reasons:
                return Repair(workspace, history, drafts)
            # Later fixes may rest on a withdrawn one, so start again without it.
            withdrawn |= reasons
            workspace.draft({})


class _Passes:
    def __init__(
        self, workspace: Workspace, policy: Policy, find: Find, withdrawn: dict[Identity, str]
    ) -> None:
        self.workspace = workspace
        self.policy = policy
        self.find = find
        self.withdrawn = withdrawn
        self.history = History()
        self.fixes_at: Counter[tuple[object, ...]] = Counter()

    def run(self, findings: Sequence[Finding]) -> History:
        present = self._see(findings)
        while waiting := [t for t in present if t.wanted and not (t.applied or t.withheld)]:
            codes = Codes(self.workspace.store)
            batch = self._apart(waiting, codes)
            if not batch:
                break
            accepted = proved(self.workspace, self.policy, batch, codes)
            for tracked in batch:
                self._place_proof(tracked, codes)
            if accepted:
                changed = self._apply(accepted)
                present = self._see(self.find(self.workspace))
                # What was withheld may hold in the new text, and the next run must change nothing.
                for tracked in present if changed else ():
                    if not changed.isdisjoint(files_of(tracked.finding)):
                        tracked.withheld = None
        return self.history

    def _see(self, findings: Sequence[Finding]) -> list[Tracked]:
        present = self.history.see(findings)
        for tracked in present:
            tracked.wanted = tracked.applied or self.workspace.wants(tracked.finding)
        return present

    def _apart(self, waiting: list[Tracked], codes: Codes) -> list[Tracked]:
        """The fixes that can be made together. One that overlaps an earlier one waits."""
        batch = []
        taken: dict[str, list[tuple[Patch, ...]]] = {}
        for done, tracked in enumerate(waiting):
            if tracked.finding.fix is None:
                continue
            self.workspace.progress("Rewriting", done, len(waiting))
            try:
                self._check_allowed(tracked)
                patches = patches_of(self.workspace, tracked.finding, codes)
            except Withheld as reason:
                tracked.withheld = str(reason)
                continue
            paths = {patch.span.path for patch in patches}
            if not any(overlap(patches, other) for path in paths for other in taken.get(path, ())):
                tracked.patches = patches
                batch.append(tracked)
                for path in paths:
                    taken.setdefault(path, []).append(patches)
        return batch

    def _check_allowed(self, tracked: Tracked) -> None:
        fix, only_in = tracked.finding.fix, self.policy.only_in
        assert fix is not None
        if tracked.identity in self.withdrawn:
            raise Withheld(self.withdrawn[tracked.identity])
        if fix.safety == "unsafe" and not self.policy.unsafe:
            raise Withheld(UNSAFE)
        for path in (edit.target.path for edit in fix.edits):
            if not self.workspace.files.get(path) or (only_in is not None and path not in only_in):
                raise Withheld("it would change a file outside the paths given")
        if self.fixes_at[tracked.identity[:2]] >= _FIXES_AT_ONE_PLACE:
            raise Withheld("the fixes at this place do not settle")

    def _place_proof(self, tracked: Tracked, codes: Codes) -> None:
        """A snippet's comments count lines in this pass's code. Make them the author's lines."""
        paths = {os.path.basename(path): path for path in files_of(tracked.finding)}

        def placed(comment: re.Match[str]) -> str:
            if (path := paths.get(comment[2])) is None:
                return comment[0]
            start = codes[path].line_starts[min(int(comment[3]), len(codes[path].line_starts)) - 1]
            at = self.workspace.locate(origin(Span(path, start, start), self.history.passes))
            return f"{comment[1]}{f'cell {at.cell}:' if at.cell else ''}{at.line}"

        if (proof := tracked.proof) and proof.before and proof.after:
            before, after = (_SOURCE_LINE.sub(placed, s) for s in (proof.before, proof.after))
            tracked.proof = replace(proof, before=before, after=after)

    def _apply(self, accepted: list[Tracked]) -> set[str]:
        """Make one pass. Gives the files that it changed."""
        try:
            sources = patched(self.workspace, patches_in(accepted))
        except Withheld:
            accepted = self._fitting(accepted)
            sources = patched(self.workspace, patches_in(accepted))
        for tracked in accepted:
            tracked.applied = True
            tracked.lines = new_lines(self.workspace, tracked.patches)
            if self.policy.diffs:
                tracked.diff = line_diff(self.workspace, tracked.patches)
            self.fixes_at[tracked.identity[:2]] += 1
        if accepted:
            before = self.workspace.store.drafts
            self.history.passes.append(Pass(before, accepted, by_path(patches_in(accepted))))
            self.workspace.draft(before | sources)
        return set(sources)

    def _fitting(self, accepted: list[Tracked]) -> list[Tracked]:
        """Leave out each fix that spoils its files."""
        fitting: list[Tracked] = []
        for tracked in accepted:
            paths = {patch.span.path for patch in tracked.patches}
            patches = [p for p in patches_in([*fitting, tracked]) if p.span.path in paths]
            try:
                patched(self.workspace, patches)
                fitting.append(tracked)
            except Withheld as reason:
                tracked.withheld = str(reason)
        return fitting
