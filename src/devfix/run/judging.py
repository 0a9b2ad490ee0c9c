"""Holds a rewritten program to what the original gave, on this machine and on the others."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from devfix.run.comparing import Leeway, compare
from devfix.run.launching import Outcome, machine_with
from devfix.run.runs import Run, Runs
from devfix.sources import Source

_MACHINES = (0, 1, 2)
# A program that asks this may print the answer, which a move is meant to change.
_ASKS_WHERE = re.compile(
    r"\.(is_cuda|is_cpu|is_pinned|get_device|device\.index)\b|\.device(\.type)? *[=!]="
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

    def _verdicts(self, earlier: Sequence[Run], numbers: bool) -> Iterator[Verdict]:
        """Lazily, since each may cost a run."""
        runs = self._runs
        last = runs.with_drafts(self._drafts)
        # Past an error that ended the first run, the first run to get further says what is meant.
        further = next((run for run in earlier if not run.is_cut_short), runs.first)
        for meant in [runs.first] if further is runs.first else [runs.first, further]:
            if numbers and meant is not last:
                yield self._same(meant.outcome, meant.drafts, runs.gpus, last.outcome, runs.gpus)
        for gpus, original in self._other_machines():
            rewritten = runs.aside(self._drafts, gpus)
            if failure := rewritten.failure:
                yield Verdict(
                    f"on {machine_with(gpus)}, where the program ran, it failed: {failure}"
                )
            elif numbers:
                yield self._same(original, {}, gpus, rewritten, gpus)
                if self._may_copy and not gpus:
                    yield self._same(original, {}, gpus, last.outcome, runs.gpus)

    def _other_machines(self) -> Iterator[tuple[int, Outcome]]:
        """Those on which the original runs, each with that run."""
        runs, with_one = self._runs, self._runs.first.outcome
        for gpus in _MACHINES:
            if gpus == runs.gpus or (gpus == 2 and runs.gpus < 2 and not _could_use_more(with_one)):
                continue
            original = runs.aside({}, gpus)
            with_one = original if gpus == 1 else with_one
            if not original.failure:
                yield gpus, original

    def _same(
        self, meant: Outcome, text: dict[str, Source], meant_on: int, got: Outcome, got_on: int
    ) -> Verdict:
        """`meant` is a run of `text`. Each run comes with its number of GPUs."""
        is_here = got_on == self._runs.gpus
        leeway: Leeway = "places" if meant_on != got_on else self._leeway
        leeway = "labels" if is_here and _missed_a_gpu(meant) else leeway
        where = "" if is_here else f"on {machine_with(got_on)} "
        where = f"compared with {machine_with(meant_on)} " if meant_on != got_on else where
        found = compare(meant, got, leeway, moved=is_here)
        gap = found.gap
        if found.differences:
            again = self._runs.aside(text, meant_on, again=True)
            difference = found.beyond(compare(meant, again, leeway))
            if difference and again.status == meant.status:
                return Verdict(f"{where}the results changed: {difference.reason}", by_numbers=True)
            gap = "two runs of the original differ"
        return Verdict(gaps=(f"{where}numbers were not compared: {gap}",) if gap else ())


def _missed_a_gpu(outcome: Outcome) -> bool:
    return any(fault["kind"] == "missing" for fault in outcome.of("fault"))


def _could_use_more(outcome: Outcome) -> bool:
    """Whether one more GPU could change the run: otherwise it would only be repeated."""
    return bool(outcome.of("counted")) or _missed_a_gpu(outcome)
