"""Keeps the workers, and gives each rewrite a proof, whatever goes wrong on the way."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from devfix.data.code import Code
from devfix.data.findings import Proof, Witness
from devfix.data.machine import Machine
from devfix.rewrite import RewriteError
from devfix.sources.scratch import ScratchError
from devfix.verify.errors import NoSnippet
from devfix.verify.interpreters import interpreter
from devfix.verify.prover import Prover, Rewrite
from devfix.verify.source.project import Project
from devfix.verify.worker import Worker, WorkerError

# Some of torch's messages are coloured for a terminal.
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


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
            proof = self._prove(witness, rewrite, rewrites, project)
            reason = proof.reason and _COLOUR.sub("", proof.reason)
            yield replace(proof, reason=reason, backend=witness.backend)

    def _prove(
        self, witness: Witness, rewrite: Rewrite, batch: Sequence[Rewrite], project: Project
    ) -> Proof:
        if witness.scenario == "startup":
            reason = "no snippet can load torch anew: `devfix run --mps` shows the effect"
            return Proof("unverified", reason=reason)
        emulator = partial(self._worker, hide_gpus=True)
        try:
            worker = self._worker_for(Machine(witness.machine, witness.backend))
            return Prover(rewrite, batch, project, worker, emulator, self._seconds).proof()
        except (WorkerError, NoSnippet, RewriteError) as error:
            return Proof("unverified", reason=str(error))
        except SyntaxError as error:
            if any(error.filename == it.span.path for it in rewrite.patches):
                return Proof("refuted", reason=f"the rewritten file does not parse: {error.msg}")
            return Proof("unverified", reason=f"a snippet does not parse: {error.msg}")
        except RecursionError:
            return Proof("unverified", reason="the statements are nested too deeply to copy")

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
