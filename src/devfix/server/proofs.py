"""Verify a fix on request. Nothing else in the server starts torch."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Literal

from lsprotocol import types

from devfix.findings import Proof

if TYPE_CHECKING:
    from devfix.verify import Verifier

Cuda = Literal["auto", "real", "emulated"]

LEVELS = {
    "verified": types.MessageType.Info,
    "unverified": types.MessageType.Warning,
    "refuted": types.MessageType.Error,
}


class Prover:
    """Runs proofs one at a time on a thread of its own, and keeps the worker between them."""

    def __init__(self, python: str | None, cuda: Cuda) -> None:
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
        return job(self._verifier)


def summary(title: str, proof: Proof) -> str:
    """One line for a notification."""
    where = f" on {proof.cuda} CUDA" if proof.cuda and proof.status != "unverified" else ""
    parts = [f"{proof.status.capitalize()}{where}: {title}"]
    parts += [proof.reason] if proof.reason else []
    for side, result in (("Before", proof.before_result), ("After", proof.after_result)):
        parts += [f"{side}: {result.splitlines()[0]}"] if result else []
    parts += ["The snippets are in devfix's log"] if proof.before else []
    # VS Code makes a link of `[text](target)`, which may be the user's `layers[i](x)`.
    return ". ".join(part.rstrip(".") for part in parts).replace("](", "] (") + "."


def snippets(title: str, proof: Proof) -> str:
    sides = (
        ("before", proof.before, proof.before_result),
        ("after", proof.after, proof.after_result),
    )
    shown = [f"--- {side}\n{code.rstrip()}\n=> {result}" for side, code, result in sides if code]
    return "\n".join([f"{title}: {proof.status}", *shown])
