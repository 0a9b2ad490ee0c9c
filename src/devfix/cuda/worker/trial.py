"""The three steps of a proof: show the failure, compare on the CPU, compare on the machine."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import islice

from .. import NotEmulated
from .compare import difference
from .machines import Machines, Outcome
from .protocol import FIRST_GPU, SECOND_GPU, Job, Result, Verdict
from .search import Search
from .variations import variations

_MOST_CHOICES = 40
_MOST_FAILING_CHOICES = 5
_OUT_OF_MEMORY = re.compile("MemoryError|can't allocate memory|out of memory|bad_alloc")


def judge(job: Job, machines: Machines) -> Verdict:
    try:
        if job.choice is not None:
            return _Trial(job, machines, job.choice).elsewhere()
        return _search(job, machines)
    except _Exhausted:
        return Verdict("never ran", "a snippet was stopped because it needs too much memory")
    except SyntaxError as error:
        return Verdict("never ran", f"the statements cannot stand on their own ({error.msg})")
    except NotEmulated as error:
        return Verdict("no machine", str(error))


class _Exhausted(Exception):
    pass


def _search(job: Job, machines: Machines) -> Verdict:
    search = Search(job, machines)
    raised: list[Verdict] = []
    passed = misfired = None
    early: _Trial | None = None
    for choice in islice(search, _MOST_CHOICES):
        # A value that may be on any GPU must be on the second to clash with a bare `.cuda()`.
        for on_second in (False, True) if job.machine > 1 else (False,):
            trial = _Trial(job, machines, choice, on_second)
            if trial.shows_bug():
                verdict = trial.conclude()
                if verdict.result != "raises":
                    return verdict
                raised.append(verdict)
            elif trial.failure.error is None:
                passed = passed or trial.verdict("never failed", "the code ran before the fix too")
            else:
                early = early or (trial if trial.fails_early else None)
                reason = f"the statements fail in another way ({trial.failure})"
                misfired = misfired or trial.verdict("never ran", reason)
        if len(raised) >= _MOST_FAILING_CHOICES:
            break
    if raised:
        return raised[0]
    # The value may meet the GPU sooner than the analysis saw. A cure of that is a cure too.
    if early and (verdict := early.conclude()).result == "holds":
        return verdict
    if not (misfired or passed) and _OUT_OF_MEMORY.search(str(search.obstacle)):
        raise _Exhausted
    reason = f"no stand-ins were found with which the statements run ({search.obstacle})"
    return misfired or passed or Verdict("never ran", reason)


class _Trial:
    """One choice of stand-ins, put through the steps."""

    def __init__(
        self, job: Job, machines: Machines, choice: list[int], on_second: bool = False
    ) -> None:
        self._job = job
        self._machines = machines
        self._choice = choice
        self._bindings = job.bindings(choice)
        self._on_second = on_second
        self.failure = Outcome()
        self.fails_early = False
        self._cured: Outcome | None = None

    def shows_bug(self) -> bool:
        job = self._job
        self.failure = self._run(job.before, job.machine)
        first_line = self._text(job.before).count("\n") - job.before.count("\n")
        on_time = self.failure.line - first_line + 1 >= job.fails_from
        as_expected = re.search(job.expected, str(self.failure)) is not None
        self.fails_early = as_expected and not on_time
        return as_expected and on_time

    def conclude(self) -> Verdict:
        job = self._job
        self._cured = self._run(job.after, job.machine)
        if self._cured.error:
            certain = isinstance(self._cured.error, (NameError, SyntaxError))
            return self.verdict(
                "differs" if certain else "raises", f"the rewritten code raises {self._cured}"
            )
        for label, bindings in variations(job, self._choice):
            expected = self._run(job.baseline, None, bindings)
            if expected.error is None:
                found = self._run(job.after, None, bindings)
                if fault := self._fault(expected, found, set()):
                    return self.verdict("differs", fault + label)
        if fault := self._fault_on_gpus(self._cured):
            return self.verdict("differs", f"{fault} on the GPU")
        return self.elsewhere()

    def elsewhere(self) -> Verdict:
        """Check the machines other than the finding's, as far as this worker can be them."""
        job, can_be = self._job, self._machines.can_be
        if "no gpu" in job.also and can_be(0) and self._run(job.before, 0).error is None:
            found = self._run(job.after, 0)
            if found.error:
                return self.verdict("differs", f"with no GPU the rewritten code raises {found}")
        if "second gpu" in job.also and can_be(2):
            text = self._text(job.after).replace(FIRST_GPU, SECOND_GPU, 1)
            if fault := self._fault_on_gpus(self._machines.run(text, 2, job.watched)):
                return self.verdict("differs", f"{fault} on a second GPU")
        left = [check for check in job.also if not can_be(0 if check == "no gpu" else 2)]
        return replace(self.verdict("holds"), left=left)

    def verdict(self, result: Result, reason: str | None = None) -> Verdict:
        before, after = self._text(self._job.before), self._text(self._job.after)
        cured = str(self._cured) if self._cured else None
        return Verdict(result, reason, self._choice, before, after, str(self.failure), cured)

    def _fault_on_gpus(self, found: Outcome) -> str | None:
        expected = self._run(self._job.baseline, None)
        ignored = {"rounding"} if self._machines.real else set()
        drew_on_gpu = (
            expected.state and found.state and (expected.state.generator != found.state.generator)
        )
        if drew_on_gpu or "Generator(" in self._text(self._job.after):
            ignored.add("values")
        if "half" in self._job.changes:
            ignored |= {"values", "dtype"}
        return self._fault(expected, found, ignored)

    def _fault(self, expected: Outcome, found: Outcome, ignored: set[str]) -> str | None:
        if found.state is None:
            return f"the rewritten code raises {found}"
        if expected.state is None:
            return None
        return difference(expected.state, found.state, ignored.union(self._job.changes))

    def _text(self, body: str, bindings: list[str] | None = None) -> str:
        text = self._job.snippet(body, bindings or self._bindings)
        return text.replace(FIRST_GPU, SECOND_GPU, 1) if self._on_second else text

    def _run(self, body: str, gpus: int | None, bindings: list[str] | None = None) -> Outcome:
        outcome = self._machines.run(
            self._text(body, bindings), gpus, self._job.watched, self._job.mps
        )
        if isinstance(outcome.error, NotEmulated):
            raise outcome.error
        if _OUT_OF_MEMORY.search(str(outcome)) and bindings in (None, self._bindings):
            raise _Exhausted
        return outcome
