"""Runs a challenge: wherever the original works, the rewritten code must do the same."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import replace

from .. import NotEmulated
from .compare import Snapshot, difference, displacement, variable
from .machines import Machines, Outcome
from .protocol import ANYWHERE, Challenge, Change, Job, Result, Verdict
from .search import Search
from .variations import variations

_TRIES = 120
# Most kinds of a union cannot run at all, and the other stand-ins are known to fit.
_TRIES_FOR_A_KIND = 12
_ON_CPU = ANYWHERE.replace("gpu", 'torch.device("cpu")')


def run_challenge(job: Job, challenge: Challenge, machines: Machines) -> Verdict:
    try:
        if challenge.union is None:
            verdict = _attempt(job, challenge, machines, _TRIES)
        else:
            verdict = _each_kind(job, challenge, challenge.union, machines)
    except SyntaxError as error:
        return Verdict("never ran", f"the statements cannot stand on their own ({error.msg})")
    except NotEmulated as error:
        return Verdict("no machine", str(error))
    return replace(
        verdict, left=[f"{n} gpus" for n in challenge.machines if not machines.can_be(n)]
    )


def _each_kind(job: Job, challenge: Challenge, at: int, machines: Machines) -> Verdict:
    line = job.stand_ins[at]
    for sort in dict.fromkeys(line.sorts):
        options = [it for it, its in zip(line.options, line.sorts, strict=True) if its == sort]
        stand_ins = list(job.stand_ins)
        stand_ins[at] = line._replace(options=options, sorts=[sort] * len(options))
        tries = _TRIES_FOR_A_KIND * len(options)
        verdict = _attempt(replace(job, stand_ins=stand_ins), challenge, machines, tries)
        if verdict.result == "differs":
            return replace(verdict, reason=f"{sort}, {verdict.reason}")
    return Verdict("holds")


def _attempt(job: Job, challenge: Challenge, machines: Machines, tries: int) -> Verdict:
    search = Search(job, machines, tries, challenge.start)
    choice = next(iter(search), None)
    if choice is None:
        step = _step(challenge.steps["baseline"], search.obstacle.line if search.began else 0)
        return Verdict("never ran", str(search.obstacle), step=step)
    return _Comparison(job, challenge, machines, choice).verdict()


def _step(starts: list[int], line: int) -> int | None:
    return bisect_right(starts, line) - 1 if starts and line >= starts[0] else None


class _Comparison:
    """One choice of stand-ins, on each machine."""

    def __init__(
        self, job: Job, challenge: Challenge, machines: Machines, choice: list[int]
    ) -> None:
        self._job = job
        self._challenge = challenge
        self._machines = machines
        self._choice = choice
        self._changed: dict[str, set[Change]] = {}
        self._gpu_error = ""

    def verdict(self) -> Verdict:
        found = self._first_fault() or Verdict("holds")
        changed = {name: sorted(it) for name, it in self._changed.items()}
        return replace(found, changed=changed, gpu_error=self._gpu_error)

    def _first_fault(self) -> Verdict | None:
        job = self._job
        for label, bindings in variations(job, self._choice):
            head = job.snippet("", bindings) + "\n"
            before = self._run(head, job.before, None)
            if before.state and (fault := self._harm(head, None, before.state, label)):
                return fault
            if self._challenge.union is not None:
                break
        head = job.snippet("", job.bindings(self._choice)) + "\n"
        fault = self._on_machines(head)
        if self._challenge.updates and not fault:
            return self._on_machines(head.replace("torch.rand(", "torch.randn("))
        return fault

    def _on_machines(self, head: str) -> Verdict | None:
        heads = list(dict.fromkeys([head, head.replace(ANYWHERE, _ON_CPU, 1)]))
        lesser = None
        for gpus in filter(self._machines.can_be, self._challenge.machines):
            faults = []
            for placed in heads if gpus else heads[:1]:
                before = self._run(placed, self._job.before, gpus)
                if before.state is None:
                    self._gpu_error = str(before) if gpus else self._gpu_error
                    faults.append(self._not_cured(placed, gpus, before))
                    continue
                faults.append(fault := self._harm(placed, gpus, before.state, self._on(gpus)))
                if fault:
                    lesser = lesser or replace(fault, hypothetical=True)
            # What goes wrong in one of two placements may just show that it is not the program's.
            if all(faults):
                if worst := next((it for it in faults if it and it.result == "differs"), None):
                    return worst
                lesser = lesser or faults[0]
        return lesser

    def _harm(self, head: str, gpus: int | None, old: Snapshot, label: str) -> Verdict | None:
        """What the rewrite does to a run that works."""
        after = self._run(head, self._job.after, gpus)
        if after.state is None:
            reason = f"the rewritten code raises {after}{label}"
            return self._fault("differs", reason, head, Outcome(), after)
        ignored = {*self._job.changes, *["rounding"] * bool(gpus and self._machines.real)}
        self._note(old, after.state, ignored, worked=True)
        pair = old.of(self._challenge.observed), after.state.of(self._challenge.observed)
        fault = difference(*pair, ignored)
        if self._challenge.same_devices:
            fault = fault or displacement(*pair)
        return self._fault("differs", fault + label, head, Outcome(), after) if fault else None

    def _not_cured(self, head: str, gpus: int, before: Outcome) -> Verdict | None:
        """A run that failed must now do what the original means, as the baseline shows it."""
        job, challenge = self._job, self._challenge
        if not gpus or gpus != job.machine or challenge.union is not None:
            return None
        meant, after = self._run(head, job.baseline, None), self._run(head, job.after, gpus)
        if meant.state is None:
            return None
        if after.state is None:
            old = _step(challenge.steps["before"], before.line)
            new = _step(challenge.steps["after"], after.line)
            sooner = old is not None and new is not None and new < old
            reason = f"the rewritten code raises {after}{self._on(gpus)}"
            return self._fault("differs" if sooner else "raises", reason, head, before, after)
        ignored = {*job.changes, *["rounding"] * bool(self._machines.real)}
        if meant.state.generator != after.state.generator or "Generator(" in head + job.after:
            ignored.add("values")  # it draws on the GPU
        self._note(meant.state, after.state, ignored, worked=False)
        observed = challenge.observed
        fault = difference(meant.state.of(observed), after.state.of(observed), ignored)
        return (
            self._fault("differs", fault + self._on(gpus), head, before, after) if fault else None
        )

    def _note(self, old: Snapshot, new: Snapshot, ignored: set[str], worked: bool) -> None:
        exposed = self._challenge.exposed
        casts = "dtype" in ignored  # a cast that the fix declares cannot but copy
        for name in exposed:
            one, other = old.of([name]), replace(new.of([name]), generator=old.generator)
            lost = {it for path in one.numbers() for it in old.sharing(path) - new.sharing(path)}
            signs: dict[Change, object] = {
                "device": worked and displacement(one, other),
                "values": difference(one, other, ignored),
                "updates": one.versions() != other.versions(),
                "memory": lost,
                "link": worked and not casts and any(variable(it) in exposed for it in lost),
            }
            self._changed.setdefault(name, set()).update(it for it in signs if signs[it])

    def _fault(
        self, result: Result, reason: str, head: str, before: Outcome, after: Outcome
    ) -> Verdict:
        texts = (f"{head}{body}\n" for body in (self._job.before, self._job.after))
        verdict = Verdict(result, reason, self._choice, next(texts), next(texts), str(before))
        step = _step(self._challenge.steps["after"], after.line)
        return replace(verdict, after_result=str(after), step=step)

    def _run(self, head: str, body: str, gpus: int | None) -> Outcome:
        """The outcome's line counts from the start of the body."""
        outcome = self._machines.run(head + body, gpus, self._job.watched, self._job.mps)
        if isinstance(outcome.error, NotEmulated):
            raise outcome.error
        return replace(outcome, line=outcome.line - head.count("\n"))

    def _on(self, gpus: int) -> str:
        one = " on a Mac" if self._job.mps else " with one GPU"
        return {0: " with no GPU", 1: one}.get(gpus, " with two GPUs")
