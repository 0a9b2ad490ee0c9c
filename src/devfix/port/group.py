"""The port of one set of files that import each other, as far as reading them can take it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from devfix.analysis.devices.signs import picks_mps
from devfix.data.code import Span
from devfix.port.cpu.porting import is_candidate, port_from_cpu
from devfix.port.draft import Draft, Obstacle
from devfix.port.gpu.obstacles import hidden_gpus, out_of_reach, under_timers, unportable
from devfix.port.gpu.porting import needs_cuda, port_from_gpu, uses_cuda
from devfix.port.gpu.rewriter import Rewriter
from devfix.port.mending import Mender
from devfix.port.programs import Programs
from devfix.port.result import NotForMps, Result
from devfix.port.snapshot import OffMps, Snapshot

_SHARED_CHOICE = "this file picks MPS, also for a program that imports it and fails there"


@dataclass
class Attempt:
    result: Result
    mender: Mender
    # The files of the programs that have left the CPU.
    moved: set[str] = field(default_factory=set)
    # What stands in the way of those programs: surely; unless a run passes the line; or unless the
    # user allows unsafe fixes.
    blockers: list[Obstacle] = field(default_factory=list)
    doubts: list[Obstacle] = field(default_factory=list)


class Group:
    def __init__(self, draft: Draft, programs: Programs, paths: list[str], unsafe: bool) -> None:
        self.draft, self.programs, self.paths, self.unsafe = draft, programs, paths, unsafe
        self.start = draft.state
        snapshot = self.look(OffMps())
        self.uses_cuda = uses_cuda(snapshot)
        self.needs_cuda = self.uses_cuda and needs_cuda(snapshot)
        self.knows_mps = snapshot.mentions("mps")
        rewriter = Rewriter(snapshot)
        self.unportable = [*unportable(rewriter), *out_of_reach(rewriter), *under_timers(rewriter)]
        self.unportable += hidden_gpus(rewriter) if self.uses_cuda else ()
        self._old_errors: set[tuple[str, Obstacle]] | None = None
        self.scripts = [it for it in programs.scripts if it in paths]

    def look(self, off_mps: OffMps) -> Snapshot:
        return Snapshot(self.draft, self.paths, self.programs.scripts, off_mps)

    def cpu_only(self, scripts: list[str]) -> list[str]:
        changeable = (it for it in scripts if self.draft.workspace.files.get(it))
        return [it for it in changeable if is_candidate(self.draft, self.programs, it)]

    def attempt(self, from_gpu: bool, from_cpu: list[str], off_mps: OffMps) -> Attempt:
        """Start again from the text as it was. Raises `NotForMps`."""
        self.draft.restore(self.start)
        mender = Mender(self.draft, lambda: self.look(off_mps), self.unsafe)
        attempt = Attempt(result := Result(obstacles=list(self.unportable)), mender)
        if not from_gpu and not from_cpu:
            return attempt
        if self._old_errors is None:
            self._old_errors = mender.errors()
        mender.old_errors = self._old_errors
        if from_gpu:
            result.obstacles += port_from_gpu(mender.look)
        if from_cpu:
            moved = port_from_cpu(self.draft, self.programs, from_cpu, off_mps)
            result.from_cpu = moved.scripts
            attempt.moved = {path for it in moved.scripts for path in self.programs.may_load(it)}
            attempt.blockers = moved.obstacles + ([] if self.unsafe else moved.risks)
            attempt.doubts = moved.doubts
        return attempt

    def with_or_without_mps(
        self, port: Callable[[OffMps], Result], proved: str | None = None
    ) -> Result:
        """The programs that cannot use MPS do without. A `proved` one loses it for no other."""
        off_mps, reasons = OffMps(), list[Obstacle]()
        while True:
            try:
                result = port(off_mps)
            except NotForMps as refusal:
                reasons += refusal.obstacles
                wider = off_mps | self._serving_only({it.span.path for it in refusal.obstacles})
                off_mps = wider if wider != off_mps else OffMps(self.paths)
                continue
            shared = self._picking_mps_for(off_mps)
            if shared and (proved is None or proved in off_mps):
                off_mps = OffMps(self.paths)
                continue
            listed = {it.span[:2] for it in result.obstacles}
            result.obstacles += [it for it in reasons if it.span[:2] not in listed]
            result.obstacles += [Obstacle(Span(path, 0, 0), _SHARED_CHOICE) for path in shared]
            return result

    def _serving_only(self, paths: set[str]) -> set[str]:
        """These files and the programs that come to them, with the files that only they use."""
        affected = self.programs.using(paths)
        others = (it for it in self.scripts if it not in affected)
        shared = {path for it in others for path in self.programs.may_load(it)}
        own = {path for it in affected for path in self.programs.may_load(it)} - shared
        return own | paths if affected else set(self.paths)

    def _picking_mps_for(self, off_mps: OffMps) -> list[str]:
        """The files that now pick MPS, though a program that cannot use it imports them."""
        used = {path for it in self.scripts if it in off_mps for path in self.programs.may_load(it)}
        store = self.draft.workspace.store
        files = self.draft.files(sorted(used - off_mps))
        return [
            path
            for file in files
            if picks_mps(file) and store.current(path := file.code.path) != store.original(path)
        ]

    def port(self, from_cpu: list[str]) -> Result:
        """Without running anything."""
        from_gpu = self.needs_cuda or (self.uses_cuda and self._is_kept_off_mps())
        result = self.with_or_without_mps(
            lambda off_mps: self._by_reading(from_gpu, from_cpu, off_mps)
        )
        result.could_use_mps = self.uses_cuda and not (from_gpu or from_cpu or self.knows_mps)
        return result

    def _is_kept_off_mps(self) -> bool:
        """An earlier port may have left MPS out for want of `--unsafe-fixes`."""
        return self.unsafe and not self.knows_mps

    def _by_reading(self, from_gpu: bool, from_cpu: list[str], off_mps: OffMps) -> Result:
        attempt = self.attempt(from_gpu, from_cpu, off_mps)
        result, mender = attempt.result, attempt.mender
        if self.draft.state is self.start and not attempt.blockers:
            return result
        if self._picking_mps_for(off_mps):
            raise NotForMps([])
        left = [] if attempt.blockers else mender.by_reading(self.paths, attempt.moved)
        # What cannot be ported fails on a Mac's CPU too, so it is no reason to do without MPS.
        listed = {it.span[:2] for it in result.obstacles}
        left = [it for it in left if mender.obstacle(it).span[:2] not in listed]
        on_mps = [it for it in left if it.backend == "mps" and it.span.path not in off_mps]
        if on_mps:
            raise NotForMps([mender.obstacle(it) for it in on_mps])
        doubts = [*attempt.doubts, *(mender.obstacle(it) for it in left if it.backend != "mps")]
        blockers = attempt.blockers + ([] if self.unsafe else doubts)
        if blockers and result.from_cpu:
            return self._without(
                result.from_cpu, blockers, lambda rest: self._by_reading(from_gpu, rest, off_mps)
            )
        result.obstacles += doubts
        return result

    def _without(
        self, scripts: list[str], blockers: list[Obstacle], port: Callable[[list[str]], Result]
    ) -> Result:
        """Port again, and leave the scripts that come to a blocker as they are."""
        paths = {it.span.path for it in blockers}
        blocked = [it for it in scripts if paths & set(self.programs.files_of(it))] or scripts
        rest = [it for it in scripts if it not in blocked]
        self.draft.restore(self.start)
        if rest and not self._can_go_alone(rest, blocked):
            blocked, rest = scripts, []
        result = port(rest)
        result.withheld += blocked
        result.obstacles += blockers
        return result

    def _can_go_alone(self, scripts: list[str], blocked: list[str]) -> bool:
        moved = port_from_cpu(self.draft, self.programs, scripts, OffMps())
        self.draft.restore(self.start)
        return set(blocked).isdisjoint(moved.scripts)
