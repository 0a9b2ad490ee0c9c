"""Verify a fix on request. Nothing else in the server starts torch."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from devfix.data.findings import Proof

if TYPE_CHECKING:
    from devfix.verify import Verifier

Cuda = Literal["auto", "real", "emulated"]


class Prover:
    """Runs proofs one at a time on a thread of its own, and keeps the worker between them."""

    def __init__(self, python: str | None, cuda: Cuda) -> None:
        # What the editor calls `--python`.
        self.python_setting = "--python"
        self._python = python
        self._cuda: Cuda = cuda
        self._thread = ThreadPoolExecutor(1, "devfix-verify")
        self._verifier: Verifier | None = None

    async def prove(self, job: Callable[[Verifier], Proof]) -> Proof:
        return await asyncio.wrap_future(self._thread.submit(self._run, job))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        if self._verifier:
            self._verifier.__exit__(None, None, None)

    def _run(self, job: Callable[[Verifier], Proof]) -> Proof:
        from devfix.verify import Verifier

        self._verifier = self._verifier or Verifier(self._python, self._cuda).__enter__()
        proof = job(self._verifier)
        reason = proof.reason and proof.reason.replace("--python", self.python_setting)
        return replace(proof, reason=reason)
