"""Takes one rewrite through the steps of a proof, and says what they showed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from devfix.cuda.worker.protocol import Job, Verdict
from devfix.data.edits import Patch
from devfix.data.findings import Finding, Proof
from devfix.rewrite import overlap
from devfix.verify.challenges import Challenger, Objection
from devfix.verify.doubts import doubts
from devfix.verify.errors import ASSERTION, DEVICE_ERROR
from devfix.verify.snippets.slices import Slice, slices
from devfix.verify.source.project import Project
from devfix.verify.worker import Worker, WorkerError

# Of the slices that show no cure, the one that got furthest gives the proof.
_FURTHEST_FIRST = ("raises", "never failed", "never ran")


@dataclass(frozen=True)
class Rewrite:
    finding: Finding
    patches: tuple[Patch, ...]


class Prover:
    """`batch` has all rewrites of the pass. `emulator` gives the worker that sees no real GPU."""

    def __init__(
        self,
        rewrite: Rewrite,
        batch: Sequence[Rewrite],
        project: Project,
        worker: Worker,
        emulator: Callable[[], Worker],
        seconds: float,
    ) -> None:
        assert rewrite.finding.fix
        self._fix = rewrite.finding.fix
        self._witness = self._fix.witness
        self._patches = rewrite.patches
        self._others = [it for it in batch if it is not rewrite]
        self._project = project
        self._worker = worker
        self._emulator = emulator
        self._seconds = seconds

    def proof(self) -> Proof:
        """Raises `NoSnippet`, `WorkerError`, `RewriteError` and `SyntaxError`."""
        failures: list[tuple[Verdict, Slice]] = []
        if proof := self._decide(self._patches, failures):
            return proof
        may_need_help = any(verdict.result != "never failed" for verdict, _ in failures)
        helpers = self._patches_in_same_operation() if may_need_help else []
        if helpers and (proof := self._decide((*self._patches, *helpers), failures)):
            return replace(proof, joint=True)
        proof = self._proof_of(*min(failures, key=lambda it: _FURTHEST_FIRST.index(it[0].result)))
        if proof.status == "refuted" and self._leaves_another_operand(proof):
            reason = "the operation still fails, for another operand that is on the CPU too"
            return replace(proof, status="unverified", reason=reason, still_fails=True)
        return proof

    def _decide(
        self, patches: Sequence[Patch], failures: list[tuple[Verdict, Slice]]
    ) -> Proof | None:
        """The proof from the first slice that settles the matter. The others join `failures`."""
        for sliced in self._slices(patches):
            verdict = self._run(sliced)
            if verdict.result == "holds":
                return self._challenged(patches, sliced, verdict)
            if verdict.result in ("differs", "no machine"):
                return self._proof_of(verdict, sliced)
            failures.append((verdict, sliced))
        return None

    def _leaves_another_operand(self, proof: Proof) -> bool:
        """A rewrite is not wrong for leaving a second bug in the same operation."""
        if self._witness.scenario != "operation" or not _is_device_error(proof.after_result):
            return False
        (sliced,) = self._slices(self._patches, moves_other_operands=True)
        return self._run(sliced).result == "holds"

    def _challenged(self, patches: Sequence[Patch], sliced: Slice, cure: Verdict) -> Proof:
        """The proof of a cure, once it has been tried on the value's other kinds and uses."""
        proof = self._proof_of(cure, sliced)
        found = self._objections(sliced, cure)
        if not found:
            return replace(proof, cured=proof.status == "verified")
        harm, uncured, unseen = (
            next((it for it in found if it.kind == kind), None)
            for kind in ("harm", "not cured", "out of sight")
        )
        objection = harm or uncured or found[0]
        is_clash = objection.verdict and _is_device_error(objection.verdict.after_result)
        if is_clash and self._holds_with_others(patches):
            return replace(proof, cured=proof.status == "verified", joint=True)
        # `cured` is what holds a safe fix back, so another doubt must not hide a use out of sight.
        # It is also what lets an unsafe fix through, so there that must be the only doubt.
        is_only_doubt = not (uncured or sliced.weakness)
        cured = False
        if unseen and not harm and (is_only_doubt or self._fix.safety == "safe"):
            objection, cured = unseen, True
        if shown := objection.verdict:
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
            status="refuted" if harm else "unverified",
            reason=objection.reason,
            cured=cured,
            still_fails=bool(uncured and not harm),
        )

    def _holds_with_others(self, patches: Sequence[Patch]) -> bool:
        """Another rewrite of this pass may move what the value now meets."""
        more = self._patches_in_same_files(patches)
        for sliced in self._slices((*patches, *more)) if more else ():
            if (verdict := self._run(sliced)).result == "holds":
                return not self._objections(sliced, verdict)
        return False

    def _objections(self, sliced: Slice, cure: Verdict) -> list[Objection]:
        """All of them, or those up to the first harm."""
        if "format" in sliced.job.changes:
            return []  # what the later uses get is meant to differ
        witness, vocabulary, project = self._witness, self._worker.vocabulary, self._project
        challenger = Challenger(
            witness, sliced, cure.choice, vocabulary, self._run_challenge, project
        )
        found: list[Objection] = []
        for objection in challenger.objections():
            found.append(objection)
            if objection.kind == "harm":
                return found
        if doubt := next(doubts(witness, sliced, vocabulary, project), None):
            found.append(Objection("out of sight", doubt))
        return found

    def _slices(
        self, patches: Sequence[Patch], moves_other_operands: bool = False
    ) -> Iterator[Slice]:
        codes, vocabulary = self._project.codes, self._worker.vocabulary
        return slices(self._witness, patches, codes, vocabulary, moves_other_operands)

    def _run(self, sliced: Slice) -> Verdict:
        verdict = self._worker.ask(sliced.job, self._seconds)
        if verdict.left:
            rest = replace(sliced.job, also=verdict.left, choice=verdict.choice)
            elsewhere = self._emulator().ask(rest, self._seconds)
            if elsewhere.result == "differs":
                return replace(verdict, result="differs", reason=elsewhere.reason)
            if elsewhere.result != "holds":
                raise WorkerError(f"the other machines could not be checked: {elsewhere.reason}")
        return verdict

    def _run_challenge(self, job: Job) -> Verdict:
        verdict = self._worker.ask(job, self._seconds)
        if verdict.left and verdict.result == "holds":
            return self._emulator().ask(job, self._seconds)
        return verdict

    def _patches_in_same_operation(self) -> list[Patch]:
        """Those of the other rewrites whose bugs show in the same operations as this one's."""
        spans = [stop.span for stop in self._witness.stops]
        patches: list[Patch] = []
        for other in self._others:
            assert other.finding.fix
            failure = other.finding.fix.witness.stops[-1].span
            shared = any(span.contains(failure) for span in spans)
            if shared and not overlap([*self._patches, *patches], other.patches):
                patches += other.patches
        return patches

    def _patches_in_same_files(self, own: Sequence[Patch]) -> list[Patch]:
        files = {patch.span.path for patch in own}
        patches: list[Patch] = []
        for other in self._others:
            fresh = [it for it in other.patches if it not in own and it not in patches]
            if all(it.span.path in files for it in fresh) and not overlap([*own, *patches], fresh):
                patches += fresh
        return patches

    def _proof_of(self, verdict: Verdict, sliced: Slice) -> Proof:
        proof = Proof(
            "unverified",
            None if verdict.before is None else "real" if self._worker.gpus else "emulated",
            "; ".join(filter(None, (verdict.reason, self._worker.caveat))) or None,
            verdict.before,
            verdict.after,
            verdict.before_result,
            verdict.after_result,
            by_assertion=re.search(ASSERTION, verdict.before_result or "") is not None,
            stand_in_fails=sliced.stand_in_fails,
            still_fails=not sliced.gap and _is_device_error(verdict.after_result),
        )
        match verdict.result:
            case "holds" if sliced.weakness:
                return replace(proof, reason=sliced.weakness)
            case "holds":
                return replace(proof, status="verified")
            case "raises" | "never failed" if sliced.gap:
                return replace(proof, reason=sliced.gap)
            case "raises" if sliced.unrun_change and not _is_device_error(verdict.after_result):
                # A stand-in that has taken the place of the change may be what fails.
                return replace(proof, reason=sliced.weakness)
            case "raises" | "differs":
                return replace(proof, status="refuted")
        return replace(proof, never_failed=verdict.result == "never failed" and sliced.joined)


def _is_device_error(result: str | None) -> bool:
    return re.search(DEVICE_ERROR, result or "") is not None
