"""Holds a rewritten program to what the original gave, on this machine and on the others."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from devfix.data.machine import MAC, Machine
from devfix.run.comparing import Leeway, compare
from devfix.run.launching import Outcome, machine_with
from devfix.run.runs import FindingKey, Run, Runs
from devfix.sources import Source

_MACHINES = (Machine(0), Machine(1), Machine(2), MAC)
# A program that asks this may print the answer, which a move is meant to change.
_ASKS_WHERE = re.compile(
    r"\.(is_cuda|is_mps|is_cpu|is_pinned|get_device|device\.index)\b|\.device(\.type)? *[=!]="
)


class Verdict(NamedTuple):
    # Why the rewrite is wrong.
    objection: str | None = None
    # The program runs, and only its results are other.
    by_numbers: bool = False
    # What could not be compared.
    gaps: tuple[str, ...] = ()
    # Why nothing is proved, though nothing is wrong.
    doubt: str | None = None
    # The files that took part in the failure, where that is known.
    files: frozenset[str] = frozenset()


class Judging(Protocol):
    def verdict(self, earlier: Sequence[Run], numbers: bool = True) -> Verdict: ...

    def meets_another(self, name: FindingKey) -> bool:
        """Whether what showed this finding would still stop at a device error."""


# Gives the judge of these drafts, who is told whether a fix may put a copy for shared memory.
Judges = Callable[[Runs, dict[str, Source], bool], Judging]


class Judge:
    def __init__(self, runs: Runs, drafts: dict[str, Source], may_copy: bool) -> None:
        """With `may_copy`, a fix may put a copy in the place of memory that is shared on the CPU.

        So does the first run, which has no other way to go on. Only a run with no GPU shows it.
        """
        self._runs, self._drafts, self._may_copy = runs, drafts, may_copy
        asks = any(map(_ASKS_WHERE.search, runs.texts()))
        self._leeway: Leeway = "places" if asks else "none"

    def verdict(self, earlier: Sequence[Run], numbers: bool = True) -> Verdict:
        """`earlier` are the runs that led to this text. Without `numbers` it only has to run."""
        gaps: list[str] = []
        for verdict in self._verdicts(earlier, numbers):
            if verdict.objection:
                return verdict
            gaps += verdict.gaps
        return Verdict(gaps=tuple(gaps[:1]))

    def meets_another(self, name: FindingKey) -> bool:
        return bool(self._runs.with_drafts(self._drafts).seen)

    def _verdicts(self, earlier: Sequence[Run], numbers: bool) -> Iterator[Verdict]:
        """Lazily, since each may cost a run."""
        runs, here = self._runs, self._runs.machine
        last = runs.with_drafts(self._drafts)
        # Past an error that ended the first run, the first run to get further says what is meant.
        further = next((run for run in earlier if not run.is_cut_short), runs.first)
        for meant in [runs.first] if further is runs.first else [runs.first, further]:
            if numbers and meant is not last:
                yield self._same(meant.outcome, meant.drafts, here, last.outcome, here)
        for machine, original in self._other_machines():
            rewritten = self._run_on(self._drafts, machine)
            if failure := rewritten.failure:
                yield Verdict(
                    f"on {machine_with(*machine)}, where the program ran, it failed: {failure}"
                )
            elif numbers:
                yield self._same(original, {}, machine, rewritten, machine)
                if self._may_copy and not machine.gpus:
                    yield self._same(original, {}, machine, last.outcome, here)

    def _run_on(self, drafts: dict[str, Source], machine: Machine, again: bool = False) -> Outcome:
        return self._runs.for_comparison(drafts, machine.gpus, again, machine.is_mac)

    def _other_machines(self) -> Iterator[tuple[Machine, Outcome]]:
        """Those on which the original runs, each with that run."""
        here = self._runs.machine
        originals = {here: self._runs.first.outcome}
        for machine in _MACHINES:
            if machine != here and _could_differ(machine, here, originals):
                originals[machine] = original = self._run_on({}, machine)
                if not original.failure:
                    yield machine, original

    def _same(
        self,
        meant: Outcome,
        text: dict[str, Source],
        meant_on: Machine,
        got: Outcome,
        got_on: Machine,
    ) -> Verdict:
        """`meant` is a run of `text`. Each run comes with its machine."""
        is_here = got_on == self._runs.machine
        leeway: Leeway = "places" if meant_on != got_on else self._leeway
        leeway = "labels" if is_here and _missed_a_gpu(meant) else leeway
        where = "" if is_here else f"on {machine_with(*got_on)} "
        where = f"compared with {machine_with(*meant_on)} " if meant_on != got_on else where
        found = compare(meant, got, leeway, moved=is_here)
        gap = found.gap
        if found.differences:
            again = self._run_on(text, meant_on, again=True)
            difference = found.beyond(compare(meant, again, leeway))
            if difference and again.status == meant.status:
                return Verdict(f"{where}the results changed: {difference.reason}", by_numbers=True)
            gap = "two runs of the original differ"
        return Verdict(gaps=(f"{where}numbers were not compared: {gap}",) if gap else ())


def _missed_a_gpu(outcome: Outcome) -> bool:
    return any(fault["kind"] == "missing" for fault in outcome.of("fault"))


def _could_differ(machine: Machine, here: Machine, originals: dict[Machine, Outcome]) -> bool:
    """Whether a run there could be other than those made: otherwise it would only repeat one."""
    if machine.is_mac:
        return any(outcome.of("asked for mps") for outcome in originals.values())
    if machine.gpus < 2 or here.gpus >= 2:
        return True
    with_one = originals[Machine(1)]
    return bool(with_one.of("counted")) or _missed_a_gpu(with_one)
