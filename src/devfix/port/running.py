"""The port of a program that may be run: repaired by what the runs show, and proved by them."""

from __future__ import annotations

from devfix.data.machine import MAC, NO_GPU, ONE_GPU, Machine
from devfix.port.draft import Obstacle
from devfix.port.group import Attempt, Group
from devfix.port.proof import Row, prove
from devfix.port.result import NotForMps, ProgramFails, Result
from devfix.port.snapshot import OffMps
from devfix.port.trials import Trials, failure
from devfix.run.launching import Outcome, machine_with

_MOST_REPAIRS = 12


class PortWithRuns:
    def __init__(self, group: Group, trials: Trials, from_cpu: list[str]) -> None:
        """Runs the original. Raises `ProgramFails`."""
        self._group, self._trials, self._from_cpu = group, trials, from_cpu
        self._is_cpu_only = trials.script in from_cpu
        self._homes: list[Machine] = []
        first, second = (NO_GPU, ONE_GPU) if self._is_cpu_only else (ONE_GPU, NO_GPU)
        outcome = trials.original(first)
        if not failure(outcome):
            self._homes.append(first)
        if not self._is_cpu_only and not failure(trials.original(second, strict=True)):
            self._homes.append(second)
        # With a device bug it has no machine yet, but a run that moves operands for it has numbers.
        self._meant_on = next(iter(self._homes), first)
        if not self._homes and outcome.failure and not trials.findings(first):
            raise self._failed(outcome)

    def _failed(self, outcome: Outcome) -> ProgramFails:
        draft, listed = self._group.draft, self._group.unportable
        place = self._trials.where_it_failed(outcome, outcome.not_emulated or str(outcome.failure))
        lines = {draft.locate(it, written=False)[:3] for it in listed}
        is_listed = draft.locate(place, written=False)[:3] in lines
        return ProgramFails(place, listed, is_listed or outcome.not_emulated is not None)

    def port(self) -> Result:
        group = self._group
        if not group.needs_cuda and not self._from_cpu:
            rows = prove(self._trials, self._homes, self._meant_on)
            if not any(row.failure or not row.is_on_its_device for row in rows):
                return Result(obstacles=list(group.unportable), proof=rows)
        return group.with_or_without_mps(self._port, self._trials.script)

    def _port(self, off_mps: OffMps) -> Result:
        """Reading sees code that a run does not, but if it misleads, the runs go first."""
        group = self._group
        from_gpu = group.needs_cuda or (group.uses_cuda and not self._is_cpu_only)
        for reads_first in (True, False):
            attempt = group.attempt(from_gpu, self._from_cpu, off_mps)
            if attempt.blockers:
                return self._withheld(attempt, attempt.blockers, from_gpu, off_mps)
            unmended = group.draft.state
            if reads_first:
                attempt.mender.by_reading(group.paths, attempt.moved)
            was_mended = group.draft.state is not unmended
            doubts = self._repair(attempt)
            rows = prove(self._trials, self._homes, self._meant_on)
            harm = [self._obstacle(row) for row in rows if self._is_harm(row)]
            if not harm or not was_mended:
                break
        if harm:
            return self._withheld(attempt, harm, from_gpu=False, off_mps=off_mps)
        uses_mps = self._trials.script not in off_mps
        if uses_mps and (on_mps := self._against_mps(rows)):
            raise NotForMps(on_mps)
        unproved = self._trials.unreached([*attempt.doubts, *doubts])
        if unproved and attempt.moved and not group.unsafe:
            return self._withheld(attempt, unproved, from_gpu, off_mps)
        result = attempt.result
        shown = rows if uses_mps else [row for row in rows if row.failure or not row.machine.is_mac]
        result.obstacles += unproved + [
            self._obstacle(row) for row in shown if row.failure or not row.is_on_its_device
        ]
        result.proof = rows
        return result

    def _repair(self, attempt: Attempt) -> list[Obstacle]:
        """Gives what reading still finds afterwards."""
        group, mender = self._group, attempt.mender
        for _ in range(_MOST_REPAIRS):
            failing = (it for it in (ONE_GPU, MAC, NO_GPU) if failure(self._trials.current(it)))
            if not any(mender.mend(self._trials.findings(it), of_a_run=True) for it in failing):
                before = group.draft.state
                left = mender.by_reading(group.paths, attempt.moved)
                if group.draft.state is before:
                    return [mender.obstacle(it) for it in left]
        return [mender.obstacle(it) for it in mender.found(group.paths, attempt.moved)]

    def _is_harm(self, row: Row) -> bool:
        """A CPU-only program works wherever it is run today, and has to go on doing so."""
        has_worked = row.is_home or (self._is_cpu_only and not row.machine.is_mac)
        return has_worked and (row.failure is not None or row.numbers == "different")

    def _against_mps(self, rows: list[Row]) -> list[Obstacle]:
        """A failure that only a Mac has."""
        failed = [row for row in rows if row.failure]
        return [self._obstacle(row) for row in failed if [it.machine for it in failed] == [MAC]]

    def _obstacle(self, row: Row) -> Obstacle:
        machine = machine_with(*row.machine)
        if row.failure:
            reason = f"on {machine} the ported program fails: {row.failure}"
        elif row.numbers == "different":
            reason = f"on {machine} the ported program gives other results"
        else:
            reason = f"on {machine} the model stays on the CPU, with these arguments"
        return self._trials.where_it_failed(self._trials.current(row.machine), reason)

    def _withheld(
        self, attempt: Attempt, reasons: list[Obstacle], from_gpu: bool, off_mps: OffMps
    ) -> Result:
        group, script = self._group, self._trials.script
        others = [it for it in attempt.result.from_cpu if it != script]
        paths = {it.span.path for it in reasons}
        own = set(group.programs.files_of(script))
        asked = [it for it in self._from_cpu if it != script]
        if others and asked and (not self._is_cpu_only or paths.isdisjoint(own)):
            self._from_cpu = [it for it in self._from_cpu if it == script]
            result = self._port(off_mps)
            result.withheld += [it for it in others if it not in result.from_cpu]
        else:
            result = group.attempt(from_gpu and self._is_cpu_only, [], off_mps).result
            result.withheld += dict.fromkeys([script, *others])
        result.obstacles += reasons
        return result
