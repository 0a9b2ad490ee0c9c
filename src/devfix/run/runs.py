"""The program's runs: one for each state of its text, and those that are made for comparison."""

from __future__ import annotations

import os
import time
from dataclasses import dataclass
from difflib import get_close_matches

from devfix.data.code import Span
from devfix.data.findings import Finding, Fix
from devfix.engine import Problem, Report, Workspace
from devfix.engine.store import Codes
from devfix.run.concluding import Seen, conclude, user_files
from devfix.run.launching import Launcher, Outcome, machine_of
from devfix.sources import Source, encode
from devfix.sources.files import read_bytes

# What tells a finding from the others while the text shifts under it.
FindingKey = tuple[str, str, str, str]


class Interrupted(Exception):
    """A run was cut short, so it proves nothing."""

    def __init__(self, status: int) -> None:
        self.status = status


@dataclass(frozen=True)
class Run:
    drafts: dict[str, Source]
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
        return None if self.is_cut_short else self.outcome.failure

    @property
    def is_cut_short(self) -> bool:
        """Whether a device error ended it."""
        return any(one.fatal for one in self.seen)


def key_of(finding: Finding | Report) -> FindingKey:
    path = finding.span.path if isinstance(finding, Finding) else finding.location.path
    return finding.rule, path, finding.within, finding.message


def _key(drafts: dict[str, Source]) -> object:
    return tuple(sorted((path, source.python) for path, source in drafts.items()))


def served(workspace: Workspace, drafts: dict[str, Source]) -> dict[str, bytes]:
    """The drafts as they would be on the disk."""
    original = workspace.store.original
    return {path: encode(read_bytes(path), original(path), new) for path, new in drafts.items()}


class Runs:
    def __init__(self, launcher: Launcher, workspace: Workspace, at_any_risk: bool = False) -> None:
        self._launcher, self._workspace, self._at_any_risk = launcher, workspace, at_any_risk
        self._runs: dict[object, Run] = {}
        self._comparisons: dict[object, Outcome] = {}
        self.gpus, self.machine = launcher.plan.gpus, machine_of(launcher.plan)
        self.seen: dict[FindingKey, Seen] = {}
        self.first = self.with_drafts({})

    @property
    def made(self) -> list[Run]:
        return list(self._runs.values())

    def reports(self) -> list[Report]:
        """Those of the first run."""
        findings = (one.finding for one in self.first.seen)
        return [self._workspace.report(f) for f in findings if self._workspace.wants(f)]

    def texts(self) -> list[str]:
        """Of the user's files that the first run's errors lie in."""
        codes = map(self._workspace.store.load, user_files(self.first.outcome))
        return [code.text for code in codes if code]

    def with_drafts(self, drafts: dict[str, Source]) -> Run:
        key = _key(drafts)
        if key not in self._runs:
            previous = self._workspace.store.drafts
            self._workspace.draft(drafts)
            self._runs[key] = self._run(drafts)
            self._workspace.draft(previous)
        return self._runs[key]

    def fixes_at_uses(self, run: Run) -> dict[Span, Fix | None]:
        """Other fixes for a run's findings. The workspace must hold the text that it ran."""
        codes = Codes(self._workspace.store)
        seen = conclude(run.outcome, self._workspace, codes, at_uses=True)
        return {one.finding.span: one.finding.fix for one in seen}

    def for_comparison(
        self, drafts: dict[str, Source], gpus: int, again: bool = False, mps: bool = False
    ) -> Outcome:
        key = _key(drafts), gpus, again, mps
        if key not in self._comparisons:
            outcome = self._launcher.run_for_comparison(
                served(self._workspace, drafts), gpus, again, mps
            )
            if outcome.interrupted:
                raise Interrupted(outcome.status)
            self._comparisons[key] = outcome
        return self._comparisons[key]

    def _run(self, drafts: dict[str, Source]) -> Run:
        store = self._workspace.store
        texts = served(self._workspace, drafts)
        watched = {path: self._lines_to_watch(path) for path in self._workspace.files if drafts}
        started = time.time()
        outcome = self._launcher.run(texts, {p: lines for p, lines in watched.items() if lines})
        if drafts and outcome.interrupted:
            raise Interrupted(outcome.status)
        self._workspace.add(files := user_files(outcome))
        for path in files:
            if os.path.exists(path) and os.path.getmtime(path) > started:
                note = "it changed while the program ran, so the positions in it may be wrong"
                self._workspace.complain(Problem(path, note, fatal=False))
        seen = conclude(outcome, self._workspace, Codes(store), at_any_risk=self._at_any_risk)
        for one in seen:
            self.seen.setdefault(key_of(one.finding), one)

        def line(path: str, number: int) -> tuple[str, str]:
            return path, store.current(path).line(None, number).strip()

        frames = outcome.crash["stack"] if outcome.crash else ()
        return Run(
            dict(drafts),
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
