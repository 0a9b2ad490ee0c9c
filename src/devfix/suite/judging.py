"""Holds a rewritten library to its tests: none that passed may fail, promoted or on the CPU."""

from __future__ import annotations

from collections.abc import Sequence

from devfix.display import counted
from devfix.run.judging import Verdict
from devfix.run.launching import Outcome
from devfix.run.runs import FindingKey, Run, Runs
from devfix.sources import Source
from devfix.suite.affected import tests_showing
from devfix.suite.results import Tested, named, tests_of, unfinished, why_nothing_is_known


class SuiteJudge:
    def __init__(self, runs: Runs, drafts: dict[str, Source], may_copy: bool) -> None:
        self._runs, self._drafts = runs, drafts

    def verdict(self, earlier: Sequence[Run], numbers: bool = True) -> Verdict:
        runs = self._runs
        promoted = runs.with_drafts(self._drafts).outcome
        if objection := _objection(runs.first.outcome, promoted, "promoted"):
            return objection
        plain = runs.for_comparison(self._drafts, 0)
        tests = tests_of(plain).values()
        # The original runs on the plain CPU only if there is a failure to explain.
        if (_failures(plain) or named(plain, "uncollected")) and (
            objection := _objection(runs.for_comparison({}, 0), plain, "on the plain CPU")
        ):
            return objection
        if not (passed := sum(it.outcome == "passed" for it in tests)):
            return Verdict(doubt="none of the affected tests passes on the plain CPU")
        return Verdict(gaps=(f"{counted(passed, 'affected test')} passed on the plain CPU",))

    def meets_another(self, name: FindingKey) -> bool:
        """Each test is a run of its own, so one that is now clean will do."""
        now = tests_of(self._runs.with_drafts(self._drafts).outcome)
        return all(it.test in now and now[it.test].faults for it in tests_showing(name, self._runs))


def _failures(outcome: Outcome) -> list[Tested]:
    ended = [Tested(test, "", 0, error="it hung or crashed") for test in unfinished(outcome)]
    return [it for it in tests_of(outcome).values() if it.error] + ended


def _objection(before: Outcome, after: Outcome, how: str) -> Verdict | None:
    if (reason := why_nothing_is_known(after)) and not why_nothing_is_known(before):
        return Verdict(f"with it, {how}, {reason}")
    passed = {name: it for name, it in tests_of(before).items() if it.outcome == "passed"}
    for test in _failures(after):
        if test.test in passed:
            reached = frozenset({*test.reached, *passed[test.test].reached})
            return Verdict(f"with it {test.test} failed {how}: {test.error}", files=reached)
    return None
