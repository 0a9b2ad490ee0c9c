"""Finds by running, fixes with the engine's passes, and proves by running again."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches

from devfix.engine import Problem, Report, Workspace
from devfix.engine.passes import Policy, repair
from devfix.engine.reports import FixReport
from devfix.engine.result import Repair
from devfix.engine.store import Codes
from devfix.findings import Finding, Proof
from devfix.run.concluding import Seen, conclude, user_files
from devfix.run.launching import Launcher, Outcome
from devfix.sources import Source, encode
from devfix.sources.files import read_bytes

# What tells a finding from the others while the text shifts under it.
Name = tuple[str, str, str]


class Interrupted(Exception):
    """A run was cut short, so it proves nothing."""

    def __init__(self, status: int) -> None:
        self.status = status


@dataclass(frozen=True)
class Run:
    outcome: Outcome
    seen: list[Seen]
    # The lines that were watched and those of them that ran, by their file and text.
    watched: set[tuple[str, str]]
    reached: set[tuple[str, str]]
    # The user's lines in the traceback that ended it, by their file and text.
    stack: set[tuple[str, str]]

    def count(self, failure: tuple[str, ...]) -> int:
        return sum(failure in one.failures for one in self.seen)

    def came_to(self, path: str, text: str) -> bool:
        """Whether a line ran, or what the fixes have made of it."""
        lines = [line for at, line in self.watched if at == path]
        return any((path, line) in self.reached for line in get_close_matches(text, lines, 1, 0))

    def ending(self) -> str | None:
        """How it failed, if not by a device error."""
        crash, status = self.outcome.crash, self.outcome.status
        if not status or any(one.fatal for one in self.seen):
            return None
        return crash["error"].partition("\n")[0] if crash else f"exit status {status}"


def _name(finding: Finding | Report) -> Name:
    path = finding.span.path if isinstance(finding, Finding) else finding.location.path
    return finding.rule, path, finding.message


class Runs:
    """The program's runs, one for each state of its text."""

    def __init__(self, launcher: Launcher, workspace: Workspace) -> None:
        self._launcher, self._workspace = launcher, workspace
        self._runs: dict[object, Run] = {}
        self.seen: dict[Name, Seen] = {}
        self.first = self.with_drafts({})

    def reports(self) -> list[Report]:
        """Those of the first run."""
        findings = (one.finding for one in self.first.seen)
        return [self._workspace.report(f) for f in findings if self._workspace.wants(f)]

    def with_drafts(self, drafts: dict[str, Source]) -> Run:
        key = tuple(sorted((path, source.python) for path, source in drafts.items()))
        if key not in self._runs:
            previous = self._workspace.store.drafts
            self._workspace.draft(drafts)
            self._runs[key] = self._run(drafts)
            self._workspace.draft(previous)
        return self._runs[key]

    def _run(self, drafts: dict[str, Source]) -> Run:
        store = self._workspace.store
        served = {p: encode(read_bytes(p), store.original(p), new) for p, new in drafts.items()}
        watched = {path: self._lines_to_watch(path) for path in self._workspace.files if drafts}
        started = time.time()
        outcome = self._launcher.run(served, {p: lines for p, lines in watched.items() if lines})
        if drafts and outcome.interrupted:
            raise Interrupted(outcome.status)
        self._workspace.add(files := user_files(outcome))
        for path in files:
            if os.path.exists(path) and os.path.getmtime(path) > started:
                note = "it changed while the program ran, so the positions in it may be wrong"
                self._workspace.complain(Problem(path, note, fatal=False))
        seen = conclude(outcome, self._workspace, Codes(store))
        for one in seen:
            self.seen.setdefault(_name(one.finding), one)

        def line(path: str, number: int) -> tuple[str, str]:
            return path, store.current(path).line(None, number).strip()

        frames = outcome.crash["stack"] if outcome.crash else ()
        return Run(
            outcome,
            seen,
            watched={line(path, number) for path, lines in watched.items() for number in lines},
            reached={line(event["path"], event["line"]) for event in outcome.of("reached")},
            stack={line(f["path"], f["position"][0] or 0) for f in frames if f["path"] in drafts},
        )

    def _lines_to_watch(self, path: str) -> list[int]:
        """Those that have failed, and those that a fix has written."""
        store = self._workspace.store
        if store.load(path) is None:  # a neighbour that cannot be decoded
            return []
        failed = {text for one in self.seen.values() for at, text in one.lines if at == path}
        old = {line.strip() for line in store.original(path).lines(None)}
        lines = enumerate((line.strip() for line in store.current(path).lines(None)), 1)
        return [number for number, text in lines if text in failed or text not in old]


@dataclass(frozen=True)
class Repaired:
    result: Repair
    runs: Runs
    # The run of the text with every fix that was kept.
    last: Run
    # The fixes that were not kept, and why.
    objections: dict[Name, str]

    def made(self) -> list[Report]:
        return [r for r in self.result.reports() if r.fixed and r.fix and not r.fix.withheld]

    def reports(self) -> list[Report]:
        return [self._with_proof(report) for report in self.result.reports()]

    def _with_proof(self, report: Report) -> Report:
        seen = self.runs.seen.get(_name(report))
        if seen is None or (fix := seen.finding.fix) is None:
            return report
        if reason := self.objections.get(_name(report)):
            withheld = FixReport.of(fix)._replace(withheld="it was refuted")
            return replace(report, fix=withheld, proof=Proof("refuted", "emulated", reason))
        if not report.fixed or report.fix is None or report.fix.withheld:
            return report
        doubt = next(self._doubts(seen), None)
        proof = Proof("unverified" if doubt else "verified", "emulated", doubt)
        return replace(report, proof=replace(proof, before_result=seen.error))

    def _doubts(self, seen: Seen) -> Iterator[str]:
        """A run that met no fault had nothing forgiven, so it is the strict run."""
        if not any(self.last.came_to(*line) for line in seen.lines):
            yield "the next run did not come to the line that failed"
        if self.last.seen:
            yield "its error is gone, but a strict run would stop at another device error"
        if ending := self.last.ending():
            yield f"its error is gone, but the program fails with {ending}"

    def _is_in_traceback(self, report: Report) -> bool:
        """Whether the last run ended in a line that this fix wrote."""
        seen = self.runs.seen.get(_name(report))
        edits = seen.finding.fix.edits if seen and seen.finding.fix else ()
        paths = {report.location.path, *(edit.target.path for edit in edits)}
        written = {line.strip() for line in report.fix.lines} if report.fix else set()
        return any(path in paths and text in written for path, text in self.last.stack)

    def harm(self) -> tuple[str, list[Name]] | None:
        """What is worse or no better for the fixes, and those to suspect, likeliest first."""
        made, first = self.made(), self.runs.first
        for report in made:
            cured = self.runs.seen.get(_name(report))
            for failure in cured.failures if cured else ():
                if self.last.count(failure) >= first.count(failure) > 0:
                    return f"the operation still failed: {failure[-1]}", [_name(report)]
        ending = self.last.ending()
        if not made or ending in (None, first.ending()):
            return None
        on_stack = [report for report in made if self._is_in_traceback(report)]
        if not on_stack and any(one.fatal for one in first.seen):
            return None  # the first run never got this far
        return f"with it the program failed: {ending}", [
            *dict.fromkeys(map(_name, on_stack + made))
        ]


def repair_by_running(runs: Runs, workspace: Workspace, unsafe: bool) -> Repaired:
    """Make the fixes that the program's next run bears out. Nothing is written."""

    def attempt(objections: dict[Name, str]) -> Repaired:
        def find(current: Workspace) -> list[Finding]:
            findings = (one.finding for one in runs.with_drafts(current.store.drafts).seen)
            return [replace(f, fix=None) if _name(f) in objections else f for f in findings]

        result = repair(workspace, Policy(unsafe), find)
        last = runs.with_drafts({path: new for path, (_, new) in result.changes.items()})
        return Repaired(result, runs, last, objections)

    if runs.first.outcome.interrupted:
        raise Interrupted(runs.first.outcome.status)
    repaired = attempt({})
    while harm := repaired.harm():
        reason, suspects = harm
        trials = [{**repaired.objections, suspect: reason} for suspect in suspects]
        # One fix alone may be to blame. If none is, the likeliest goes and the search goes on.
        cures = (trial for trial in map(attempt, trials) if not trial.harm())
        repaired = next(cures, None) or attempt(trials[0])
    return repaired
