"""Which fixes may be made, and which proofs let one be written."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from devfix.data.findings import Proof
from devfix.engine.examining import internal_error
from devfix.engine.history import Tracked
from devfix.engine.reports import Problem
from devfix.engine.store import Codes
from devfix.engine.workspace import Workspace

if TYPE_CHECKING:
    from devfix.verify import Verifier

OUT_OF_SIGHT = "a use of the value is out of the proof's sight; --unsafe-fixes allows it"


@dataclass(frozen=True)
class Policy:
    unsafe: bool = False
    # With none, fixes are made unproved.
    verifier: Verifier | None = None
    require_verified: bool = False
    # The files that may change, if not all of those being checked.
    only_in: Collection[str] | None = None
    # Work out `FixReport.diff`, which takes one more rewrite of the text for each fix.
    diffs: bool = False


def proved(
    workspace: Workspace, policy: Policy, batch: list[Tracked], codes: Codes
) -> list[Tracked]:
    """Those of one pass's fixes that may be written. The others are told why not."""
    while policy.verifier is not None:
        for tracked, proof in _proofs(workspace, policy.verifier, batch, codes):
            tracked.proof = proof
            tracked.withheld = _objection(policy, tracked, proof)
        left_out = [tracked for tracked in batch if tracked.withheld]
        batch = [tracked for tracked in batch if not tracked.withheld]
        # A proof may have leant on another fix, which now will not be made.
        failures = {tracked.failure for tracked in left_out}
        joint = left_out and any(tracked.proof and tracked.proof.joint for tracked in batch)
        if not (joint or any(tracked.failure in failures for tracked in batch)):
            break
    return batch


def _proofs(
    workspace: Workspace, verifier: Verifier, batch: Sequence[Tracked], codes: Codes
) -> Iterator[tuple[Tracked, Proof]]:
    from devfix.verify import Rewrite

    rewrites = [Rewrite(tracked.finding, tracked.patches) for tracked in batch]
    proofs = iter(verifier.prove(rewrites, codes))
    for done, tracked in enumerate(batch):
        workspace.progress("Verifying", done, len(batch))
        try:
            proof = next(proofs)
        except Exception as error:
            workspace.complain(Problem(tracked.finding.span.path, internal_error(error)))
            tracked.proof, tracked.withheld = None, "an internal error"
            proofs = iter(verifier.prove(rewrites[done + 1 :], codes))
        else:
            yield tracked, proof


def _objection(policy: Policy, tracked: Tracked, proof: Proof) -> str | None:
    if proof.status == "verified":
        return None
    if proof.status == "refuted":
        return "it was refuted"
    if proof.never_failed:
        return "the code did not fail without it"
    if policy.require_verified:
        return "it is unverified, and --require-verified was given"
    assert tracked.finding.fix is not None
    if proof.cured:
        # A use out of a proof's sight is the very risk that asking for unsafe fixes accepts.
        return None if policy.unsafe else OUT_OF_SIGHT
    return "it is unsafe and unverified" if tracked.finding.fix.safety == "unsafe" else None
