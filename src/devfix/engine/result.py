"""The outcome of the passes, and writing it to disk."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from devfix.engine.drafts import files_of
from devfix.engine.history import History, Tracked
from devfix.engine.reports import FixReport, Problem, Report
from devfix.engine.workspace import Workspace
from devfix.sources import Source
from devfix.sources.writing import WriteError, write

_PARTLY = "it cures only some uses of the value"


class Repair:
    def __init__(
        self, workspace: Workspace, history: History, drafts: Mapping[str, Source]
    ) -> None:
        self._workspace = workspace
        self._history = history
        # For each file that changes, its source as it was read and as it is to be.
        self.changes = {
            path: (workspace.store.original(path), new)
            for path, new in sorted(drafts.items())
            if new.texts != workspace.store.original(path).texts
        }
        self._written: set[str] = set()
        self._unwritten: set[str] = set()

    def reports(self) -> list[Report]:
        """Every finding, fixed ones included, placed in the text as it was read."""
        remainders = {self._history.remainder(tracked) for tracked in self._history.tracked}
        # One that came with a pass and went with another was never the user's to see.
        seen = [
            tracked
            for tracked in self._history.tracked
            if tracked.wanted and (tracked.applied or tracked.present or not tracked.born)
            if tracked not in remainders
        ]
        return [self._report(tracked) for tracked in sorted(seen, key=lambda t: t.identity.span)]

    def write(self) -> None:
        """Write the changes. A file that fails becomes one of the workspace's problems."""
        for group in self._groups():
            try:
                write([self.changes[path] for path in group])
                self._written.update(group)
            except WriteError as error:
                self._unwritten.update(group)
                for path in group:
                    knock_on = "not written: a fix spans it and a file that could not be written"
                    message = str(error) if path == error.path else knock_on
                    self._workspace.complain(Problem(path, message))

    def deliver(self) -> None:
        """Count the changes as applied: the caller hands the new text on itself."""
        self._written.update(self.changes)

    def _groups(self) -> list[list[str]]:
        """Files that must be written together, since a fix spans them or rests on another."""
        groups = {path: {path} for path in self.changes}
        for tracked in self._history.tracked:
            if tracked.applied:
                paths = {patch.span.path for patch in tracked.patches}
                paths |= files_of(tracked.finding) if tracked.born else set()
                joined = {other for path in paths for other in groups.get(path, ())}
                groups.update(dict.fromkeys(joined, joined))
        return [sorted(group) for path, group in groups.items() if path == min(group)]

    def _still_failing(self, fixed: Tracked) -> Tracked | None:
        """A proof can see a failing use that the analysis does not. Another fix may cure that."""
        if not (fixed.applied and fixed.proof and fixed.proof.still_fails):
            return None
        files = files_of(fixed.finding)
        others = (it for it in self._history.tracked if it.applied and it is not fixed)
        return None if any(files & files_of(it.finding) for it in others) else fixed

    def _report(self, tracked: Tracked) -> Report:
        paths = {p.span.path for p in tracked.patches} if tracked.applied else set()
        lost = not self._unwritten.isdisjoint(paths or files_of(tracked.finding))
        rest = self._history.remainder(tracked) or self._still_failing(tracked)
        fixed = not tracked.present and not lost and rest is None
        fix = None
        if proposed := tracked.finding.fix:
            withheld = "another fix cured it" if fixed and not tracked.applied else tracked.withheld
            if lost and not tracked.present:
                withheld = "the file could not be written"
            applied = not self._written.isdisjoint(paths)
            fix = FixReport.of(proposed)._replace(
                applied=applied, withheld=withheld, lines=tracked.lines, diff=tracked.diff
            )
        report = replace(self._workspace.report(tracked.first), fix=fix, proof=tracked.proof)
        if rest is None or fix is None or lost:
            return replace(report, fixed=fixed)
        reason = tracked.proof.reason if tracked.proof and rest is tracked else _PARTLY
        proof = tracked.proof and replace(tracked.proof, status="unverified", reason=reason)
        return replace(
            self._workspace.report(rest.first), fix=fix._replace(partial=True), proof=proof
        )
