"""The findings of `check` or of a run in the ported text, and what `port` does about each."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from devfix.data.findings import Finding
from devfix.planner.draws import OTHER_NUMBERS
from devfix.port.configured_gpus import with_a_fallback
from devfix.port.draft import Change, Draft, Obstacle
from devfix.port.float64 import NO_FLOAT64, cast_before_its_move, narrowed, on_the_cpu
from devfix.port.gpu.flags import has_flag_left_on
from devfix.port.gpu.following import followers
from devfix.port.naming import Namer
from devfix.port.operands import moved_at_its_use
from devfix.port.outline import Outline
from devfix.port.result import NotForMps
from devfix.port.snapshot import Snapshot

_TOO_WIDE, _NO_GPU = "float64-on-mps", "hardcoded-cuda"
_MOST_PASSES = 8


@dataclass
class Mender:
    draft: Draft
    look: Callable[[], Snapshot]
    unsafe: bool
    # The errors that the code had before, which are for `fix`.
    old_errors: set[tuple[str, Obstacle]] = field(default_factory=set)

    def errors(self) -> set[tuple[str, Obstacle]]:
        findings = self.draft.workspace.all_findings()
        return {self._name(it) for it in findings if it.severity == "error"}

    def _name(self, finding: Finding) -> tuple[str, Obstacle]:
        return finding.rule, self.draft.obstacle(finding.span._replace(end=finding.span.start), "")

    def mend(self, findings: Sequence[Finding], of_a_run: bool = False) -> bool:
        """Make one pass, and say whether it changed anything. Raises `NotForMps`."""
        snapshot = self.look()
        namer = Namer(snapshot, lambda outline, node: followers(snapshot, outline, node))
        changes, wide = list[Change](), []
        for finding in findings:
            fix = finding.fix
            # A GPU has its own random numbers anyway, once the model is there.
            is_safe = fix is not None and fix.risk in (None, OTHER_NUMBERS)
            own_file = {finding.span.path} & snapshot.outlines.keys()
            found = snapshot.call_at(finding.span)
            if finding.rule == _TOO_WIDE and not is_safe:
                change = self._without_float64(namer, *found) if found else ()
                if change or self.unsafe:
                    changes.append(change)
                elif not snapshot.off_mps.issuperset(own_file or snapshot.outlines):
                    wide.append(self.draft.obstacle(finding.span, NO_FLOAT64))
            elif finding.rule == _NO_GPU and found and (change := with_a_fallback(namer, *found)):
                changes.append(change)
            elif fix is not None and (is_safe or (self.unsafe and not fix.retrains)):
                changes.append(fix.edits)
            elif fix is None:
                changes.append(moved_at_its_use(namer, finding, of_a_run))
        if wide:
            raise NotForMps(wide)
        before = self.draft.state
        if changes := [change for change in changes if change]:
            self.draft.apply([*namer.definitions(), *changes])
        return self.draft.state is not before

    def _without_float64(self, namer: Namer, outline: Outline, call: ast.Call) -> Change:
        change = cast_before_its_move(outline, call) or on_the_cpu(namer, outline, call)
        return change or (narrowed(namer, outline, call) if self.unsafe else ())

    def by_reading(self, paths: Collection[str], moved: Collection[str]) -> list[Finding]:
        """Mend what `check` finds in these files, and give what is left.

        Only those that have been `moved` from the CPU can have new faults with CUDA.
        """
        for _ in range(_MOST_PASSES):
            findings = self.found(paths, moved)
            if not findings or not self.mend(findings):
                return findings
        return self.found(paths, moved)

    def found(self, paths: Collection[str], moved: Collection[str]) -> list[Finding]:
        # `check` takes such a flag to be off on a Mac, and so sees clashes where there are none.
        is_misread = has_flag_left_on(self.look())
        return [
            finding
            for finding in self.draft.workspace.all_findings()
            if not (is_misread and finding.backend == "mps" and finding.operand)
            if finding.span.path in (paths if finding.backend == "mps" else moved)
            and finding.machine == 1
            and finding.severity != "possible"
            and self._name(finding) not in self.old_errors
            and self.draft.workspace.allows(finding)
        ]

    def obstacle(self, finding: Finding) -> Obstacle:
        """At the line that fails, which a run can be seen to pass."""
        failures = [it.span for it in finding.related if it.message == "fails here"]
        reason = finding.message
        if finding.fix is not None and finding.fix.risk:
            reason += f"; --unsafe-fixes has a fix, but {finding.fix.risk}"
        return self.draft.obstacle(failures[0] if failures else finding.span, reason)
