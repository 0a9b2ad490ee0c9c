"""Finds by running, fixes with the engine's passes, and proves by running again."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

from devfix.data.findings import Finding, Fix, Proof
from devfix.engine import Report, Workspace
from devfix.engine.passes import Policy, repair
from devfix.engine.reports import FixReport
from devfix.engine.result import Repair
from devfix.run.concluding import Seen
from devfix.run.judging import Judge, Judges, Judging, Verdict
from devfix.run.runs import FindingKey, Interrupted, Run, Runs, key_of

# What is wrong, and the fixes to suspect, likeliest first.
Harm = tuple[str, list[FindingKey]]


class Choice(NamedTuple):
    # The fixes that are not to be made, and why.
    objections: dict[FindingKey, str]
    # The findings whose value is to be moved where it is used, since an earlier move did harm.
    at_uses: frozenset[FindingKey] = frozenset()

    def without(self, objections: dict[FindingKey, str]) -> Choice:
        return self._replace(objections=self.objections | objections)


@dataclass(frozen=True)
class Repaired:
    result: Repair
    runs: Runs
    # The runs on the way to the text with every fix that was kept, and the run of that text.
    earlier: list[Run]
    last: Run
    choice: Choice
    # Plans the repair anew.
    attempt: Callable[[Choice], Repaired]
    judges: Judges

    def made(self) -> list[Report]:
        return [r for r in self.result.reports() if r.fixed and r.fix and not r.fix.withheld]

    def reports(self) -> list[Report]:
        return [self._with_proof(report) for report in self.result.reports()]

    def _with_proof(self, report: Report) -> Report:
        seen = self.runs.seen.get(key_of(report))
        if seen is None or (fix := seen.finding.fix) is None:
            return report
        backend = self.runs.machine.backend
        if reason := self.choice.objections.get(key_of(report)):
            withheld = FixReport.of(fix)._replace(withheld="it was refuted")
            return replace(
                report, fix=withheld, proof=Proof("refuted", "emulated", reason, backend=backend)
            )
        if not report.fixed or report.fix is None or report.fix.withheld:
            return report
        doubt = next(self._doubts(seen), None)
        reason = "; ".join(filter(None, (doubt, *self._verdict.gaps))) or None
        proof = Proof("unverified" if doubt else "verified", "emulated", reason, backend=backend)
        return replace(report, proof=replace(proof, before_result=seen.error))

    def _doubts(self, seen: Seen) -> Iterator[str]:
        """A run that met no fault had nothing forgiven, so it is the strict run."""
        if not any(self.last.came_to(*line) for line in seen.lines):
            yield "the next run did not come to the line that failed"
        if self._judge.meets_another(key_of(seen.finding)):
            yield "its error is gone, but a strict run would stop at another device error"
        if ending := self.last.ending():
            yield f"its error is gone, but the program fails with {ending}"
        if self.last.outcome.of("escaped"):
            yield "its error is gone, but a part of the program ran outside emulation"
        if self._verdict.doubt:
            yield self._verdict.doubt

    def _is_in_traceback(self, report: Report) -> bool:
        """Whether the last run ended in a line that this fix wrote."""
        seen = self.runs.seen.get(key_of(report))
        edits = seen.finding.fix.edits if seen and seen.finding.fix else ()
        paths = {report.location.path, *(edit.target.path for edit in edits)}
        written = {line.strip() for line in report.fix.lines} if report.fix else set()
        return any(path in paths and text in written for path, text in self.last.stack)

    @cached_property
    def harm(self) -> Harm | None:
        if not self.made():
            return None
        if failure := self._failure():
            return failure
        if objection := self._verdict.objection:
            fixes, files = self._fixes(), self._verdict.files
            # An unsafe fix has said that it may do harm, unless the harm is to be allowed.
            return objection, sorted(
                fixes, key=lambda it: (it[1] not in files, fixes[it].retrains, not fixes[it].risk)
            )
        return None

    def _fixes(self) -> dict[FindingKey, Fix]:
        seen = ((name, self.runs.seen.get(name)) for name in map(key_of, self.made()))
        return {name: one.finding.fix for name, one in seen if one and one.finding.fix}

    def _failure(self) -> Harm | None:
        """What is worse or no better in the last run."""
        made, first = self.made(), self.runs.first
        for report in made:
            cured = self.runs.seen.get(key_of(report))
            for failure in cured.failures if cured else ():
                if self.last.count(failure) >= first.count(failure) > 0:
                    return f"the operation still failed: {failure[-1]}", [key_of(report)]
        # The first run went everywhere, so an operation that fails only now is the fixes' doing.
        failed = {failure[:-1] for one in first.seen for failure in one.failures}
        for one in () if first.is_cut_short or first.outcome.failure else self.last.seen:
            if failed.isdisjoint(failure[:-1] for failure in one.failures):
                return f"with it another operation failed: {one.error}", [*map(key_of, made)]
        ending = self.last.ending()
        if ending in (None, first.ending()):
            return None
        on_stack = [report for report in made if self._is_in_traceback(report)]
        if not on_stack and first.is_cut_short:
            return None  # the first run never got this far
        suspects = dict.fromkeys(map(key_of, on_stack + made))
        return f"with it the program failed: {ending}", [*suspects]

    @cached_property
    def _judge(self) -> Judging:
        fixes = self._fixes()
        may_copy = any(fix.risk and name[0] == "legacy-constructor" for name, fix in fixes.items())
        return self.judges(self.runs, self.last.drafts, may_copy)

    @cached_property
    def _verdict(self) -> Verdict:
        fixes, judge = self._fixes(), self._judge
        verdict = judge.verdict(self.earlier)
        retraining = {name: fix.risk or "" for name, fix in fixes.items() if fix.retrains}
        if not verdict.by_numbers or not retraining:
            return verdict
        # These may change the numbers, but must not be cover for another fix that does.
        others = self.attempt(self.choice.without(retraining))
        if others.made() and others._verdict.objection:
            return others._verdict
        risk = next(iter(retraining.values()))
        allowed = f"the numbers changed, which --unsafe-fixes allows: {risk}"
        return judge.verdict(self.earlier, numbers=False)._replace(gaps=(allowed,))


def _attempt(
    runs: Runs, workspace: Workspace, unsafe: bool, judges: Judges, choice: Choice
) -> Repaired:
    earlier: list[Run] = []

    def find(current: Workspace) -> list[Finding]:
        earlier.append(run := runs.with_drafts(current.store.drafts))
        findings = [one.finding for one in run.seen]
        others = runs.fixes_at_uses(run) if choice.at_uses else {}
        return [
            replace(f, fix=None)
            if key_of(f) in choice.objections
            else replace(f, fix=others.get(f.span))
            if key_of(f) in choice.at_uses
            else f
            for f in findings
        ]

    result = repair(workspace, Policy(unsafe), find)
    last = runs.with_drafts({path: new for path, (_, new) in result.changes.items()})
    again = partial(_attempt, runs, workspace, unsafe, judges)
    return Repaired(result, runs, earlier, last, choice, again, judges)


def repair_by_running(
    runs: Runs, workspace: Workspace, unsafe: bool, judges: Judges = Judge
) -> Repaired:
    """Make the fixes that the program's further runs bear out. Nothing is written."""
    if runs.first.outcome.interrupted:
        raise Interrupted(runs.first.outcome.status)
    repaired = _attempt(runs, workspace, unsafe, judges, Choice({}))
    while harm := repaired.harm:
        reason, suspects = harm
        trials = [repaired.choice.without({suspect: reason}) for suspect in suspects]
        # One fix alone may be to blame. If none is, the likeliest goes and the search goes on.
        cures = (trial for trial in map(repaired.attempt, trials) if not trial.harm)
        repaired = next(cures, None) or repaired.attempt(trials[0])
    for name in list(repaired.choice.objections):
        repaired = _reconsidered(repaired, name)
    return repaired


def _reconsidered(repaired: Repaired, name: FindingKey) -> Repaired:
    """A fix may have gone for another's fault, or may be harmless if it is made at the use."""
    choice = repaired.choice
    rest = {other: why for other, why in choice.objections.items() if other != name}
    again = repaired.attempt(choice._replace(objections=rest))
    if not again.harm:
        return again
    at_use = repaired.attempt(Choice(rest, choice.at_uses | {name}))
    if name in map(key_of, at_use.made()) and not at_use.harm:
        return at_use
    return replace(repaired, choice=choice.without({name: again.harm[0]}))
