"""Proves rewrites: picks a worker, tries each one's slices, and words the result."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from devfix.cuda.worker.protocol import Job, Verdict
from devfix.data.code import Code
from devfix.data.edits import Patch
from devfix.data.findings import Finding, Proof, Witness
from devfix.data.machine import Machine
from devfix.rewrite import RewriteError, overlap
from devfix.sources.scratch import ScratchError
from devfix.verify.challenges import Challenger, Objection
from devfix.verify.doubts import doubts
from devfix.verify.errors import ASSERTION, DEVICE_ERROR, NoSnippet
from devfix.verify.interpreters import interpreter
from devfix.verify.snippets.slices import Slice, slices
from devfix.verify.source.project import Project
from devfix.verify.worker import Worker, WorkerError

# Some of torch's messages are coloured for a terminal.
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


@dataclass(frozen=True)
class Rewrite:
    finding: Finding
    patches: tuple[Patch, ...]


class Verifier:
    """A context manager. It starts a worker when it first needs one, and keeps it."""

    def __init__(
        self,
        python: str | None = None,
        cuda: Literal["auto", "real", "emulated"] = "auto",
        seconds: float = 30,
    ) -> None:
        self._python = interpreter(python)
        self._cuda = cuda
        self._seconds = seconds
        # By whether the real GPUs are hidden from it. One that cannot start is not tried again.
        self._workers: dict[bool, Worker | WorkerError] = {}

    def __enter__(self) -> Verifier:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers.values():
            if isinstance(worker, Worker):
                worker.close()
        self._workers.clear()

    def prove(self, rewrites: Sequence[Rewrite], codes: Mapping[str, Code]) -> Iterator[Proof]:
        """A proof for each rewrite of one pass, in order."""
        project = Project(codes)
        for rewrite in rewrites:
            assert rewrite.finding.fix
            witness = rewrite.finding.fix.witness
            try:
                proof = self._prove(witness, rewrite, rewrites, project)
            except (WorkerError, NoSnippet, RewriteError) as error:
                proof = Proof("unverified", reason=str(error))
            except SyntaxError as error:
                proof = Proof("refuted", reason=f"the rewritten file does not parse: {error.msg}")
            except RecursionError:
                proof = Proof("unverified", reason="the statements are nested too deeply to copy")
            yield replace(proof, backend=witness.backend)

    def _prove(
        self,
        witness: Witness,
        rewrite: Rewrite,
        others: Sequence[Rewrite],
        project: Project,
    ) -> Proof:
        if witness.scenario == "startup":
            raise NoSnippet("no snippet can load torch anew: `devfix run --mps` shows the effect")
        worker, codes = self._worker_for(Machine(witness.machine, witness.backend)), project.codes
        attempts = [rewrite.patches]
        failures: list[tuple[Verdict, Slice]] = []
        for patches in attempts:
            for sliced in slices(witness, patches, codes, worker.vocabulary):
                verdict = self._run_slice(worker, sliced)
                if verdict.result == "holds":
                    more = _patches_in_same_files(patches, others)
                    return self._challenged(
                        rewrite.finding,
                        worker,
                        sliced,
                        verdict,
                        (*patches, *more) if more else None,
                        project,
                    )
                if verdict.result in ("differs", "no machine"):
                    return _proof(verdict, sliced, worker)
                failures.append((verdict, sliced))
            helped = any(verdict.result != "never failed" for verdict, _ in failures)
            if (
                helped
                and len(attempts) == 1
                and (more := _patches_in_same_operation(rewrite, others))
            ):
                attempts.append((*rewrite.patches, *more))
        order = ("raises", "never failed", "never ran")
        proof = _proof(*min(failures, key=lambda it: order.index(it[0].result)), worker)
        misplaced = re.search(DEVICE_ERROR, proof.after_result or "")
        if proof.status == "refuted" and witness.scenario == "operation" and misplaced:
            # A rewrite is not wrong for leaving a second bug in the same operation.
            (sliced,) = slices(
                witness, rewrite.patches, codes, worker.vocabulary, moves_other_operands=True
            )
            if self._run_slice(worker, sliced).result == "holds":
                reason = "the operation still fails, for another operand that is on the CPU too"
                return replace(proof, status="unverified", reason=reason, still_fails=True)
        return proof

    def _challenged(
        self,
        finding: Finding,
        worker: Worker,
        sliced: Slice,
        verdict: Verdict,
        together: Sequence[Patch] | None,
        project: Project,
    ) -> Proof:
        """The proof of a cure, once it has been tried on the value's other kinds and uses."""
        assert finding.fix
        proof = _proof(verdict, sliced, worker)
        objection = self._objection(finding, worker, sliced, verdict, project)
        if objection is None:
            return replace(proof, cured=proof.status == "verified")
        shown = objection.verdict
        if together and shown and re.search(DEVICE_ERROR, shown.after_result or ""):
            # Another rewrite of this pass may move what the value now meets.
            for joint in slices(finding.fix.witness, together, project.codes, worker.vocabulary):
                if (held := self._run_slice(worker, joint)).result == "holds":
                    if self._objection(finding, worker, joint, held, project) is None:
                        return replace(proof, cured=proof.status == "verified", joint=True)
                    break
        if shown:
            proof = replace(
                proof,
                before=shown.before,
                after=shown.after,
                before_result=shown.before_result,
                after_result=shown.after_result,
                by_assertion=False,
            )
        return replace(
            proof,
            status="refuted" if objection.kind == "harm" else "unverified",
            reason=objection.reason,
            cured=objection.kind == "out of sight" and not sliced.weakness,
            still_fails=objection.kind == "not cured",
        )

    def _objection(
        self, finding: Finding, worker: Worker, sliced: Slice, cure: Verdict, project: Project
    ) -> Objection | None:
        def ask(job: Job) -> Verdict:
            verdict = worker.ask(job, self._seconds)
            if verdict.left and verdict.result == "holds":
                return self._worker(hide_gpus=True).ask(job, self._seconds)
            return verdict

        assert finding.fix
        witness = finding.fix.witness
        if "format" in sliced.job.changes:
            return None  # what the later uses get is meant to differ
        found: list[Objection] = []
        challenger = Challenger(witness, sliced, cure.choice, worker.vocabulary, ask, project)
        for objection in challenger.objections():
            if objection.kind == "harm":
                return objection
            found.append(objection)
        if doubt := next(doubts(witness, sliced, worker.vocabulary, project), None):
            found.append(Objection("out of sight", doubt))
        return min(found, key=lambda it: it.kind != "not cured", default=None)

    def _run_slice(self, worker: Worker, sliced: Slice) -> Verdict:
        verdict = worker.ask(sliced.job, self._seconds)
        if verdict.left:
            rest = replace(sliced.job, also=verdict.left, choice=verdict.choice)
            elsewhere = self._worker(hide_gpus=True).ask(rest, self._seconds)
            if elsewhere.result == "differs":
                return replace(verdict, result="differs", reason=elsewhere.reason)
        return verdict

    def _worker_for(self, machine: Machine) -> Worker:
        gpus = machine.gpus
        if machine.is_mac and self._cuda == "real":
            raise WorkerError("a Mac is only ever emulated: use --cuda auto to allow that")
        if machine.is_mac or self._cuda == "emulated":
            return self._worker(hide_gpus=True)
        worker = self._worker(hide_gpus=False)
        if self._cuda == "real" and worker.gpus < max(gpus, 1):
            raise WorkerError(
                f"this needs {max(gpus, 1)} real GPU(s) and torch sees {worker.gpus}: "
                "use --cuda auto to fall back on emulation"
            )
        return (
            worker if not worker.gpus or 0 < gpus <= worker.gpus else self._worker(hide_gpus=True)
        )

    def _worker(self, hide_gpus: bool) -> Worker:
        worker = self._workers.get(hide_gpus)
        if worker is None or (isinstance(worker, Worker) and not worker.alive):
            if worker:
                worker.close()
            try:
                worker = Worker(self._python, hide_gpus)
            except (WorkerError, ScratchError) as error:
                worker = WorkerError(*error.args)
            self._workers[hide_gpus] = worker
        if isinstance(worker, WorkerError):
            raise WorkerError(*worker.args)
        return worker


def _patches_in_same_operation(rewrite: Rewrite, others: Sequence[Rewrite]) -> list[Patch]:
    """The patches of the other rewrites whose bugs show in the same operations as this one's."""
    assert rewrite.finding.fix
    spans = [stop.span for stop in rewrite.finding.fix.witness.stops]
    patches: list[Patch] = []
    for other in others:
        if other is not rewrite and other.finding.fix:
            failure = other.finding.fix.witness.stops[-1].span
            shared = any(span.contains(failure) for span in spans)
            if shared and not overlap([*rewrite.patches, *patches], other.patches):
                patches += other.patches
    return patches


def _patches_in_same_files(own: Sequence[Patch], others: Sequence[Rewrite]) -> list[Patch]:
    """The patches of the other rewrites in the same files."""
    files = {patch.span.path for patch in own}
    patches: list[Patch] = []
    for other in others:
        fresh = [it for it in other.patches if it not in own and it not in patches]
        if all(it.span.path in files for it in fresh) and not overlap([*own, *patches], fresh):
            patches += fresh
    return patches


def _proof(verdict: Verdict, sliced: Slice, worker: Worker) -> Proof:
    proof = Proof(
        "unverified",
        None if verdict.before is None else "real" if worker.gpus else "emulated",
        _COLOUR.sub("", "; ".join(filter(None, (verdict.reason, worker.caveat)))) or None,
        verdict.before,
        verdict.after,
        verdict.before_result,
        verdict.after_result,
        by_assertion=re.search(ASSERTION, verdict.before_result or "") is not None,
        stand_in_fails=sliced.stand_in_fails,
        still_fails=not sliced.gap and bool(re.search(DEVICE_ERROR, verdict.after_result or "")),
    )
    if verdict.result == "holds":
        return (
            replace(proof, reason=sliced.weakness)
            if sliced.weakness
            else replace(proof, status="verified")
        )
    if verdict.result == "differs":
        return replace(proof, status="refuted")
    if verdict.result in ("raises", "never failed") and sliced.gap:
        return replace(proof, reason=sliced.gap)
    if verdict.result == "raises":
        return replace(proof, status="refuted")
    return replace(proof, never_failed=verdict.result == "never failed" and sliced.joined)
