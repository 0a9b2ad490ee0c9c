"""The planner's choice for a stray, as a fix."""

from __future__ import annotations

from dataclasses import replace

from devfix.data.findings import Fix, Witness
from devfix.planner.plans import Candidate, Proposer, choose
from devfix.planner.tensors import moves
from devfix.rules.support.strays import Stray
from devfix.rules.support.witness import clash_witness


def planned(stray: Stray, propose: Proposer = moves, casts: bool = False) -> Fix | None:
    proposals = [list(propose(clash)) for clash in stray.clashes]
    if not proposals[0]:
        return None
    cured = [clash for clash, options in zip(stray.clashes, proposals, strict=True) if options]
    witness = clash_witness(*cured, casts=casts)
    fix = _as_fix(choose(proposals), witness)
    if fix.provisos:
        fix = replace(fix, otherwise=_as_fix(choose(proposals, trusting=False), witness))
    return fix


def _as_fix(chosen: list[Candidate], witness: Witness) -> Fix:
    return Fix(
        chosen[0].title,
        tuple(candidate.edit for candidate in chosen),
        witness,
        next((candidate.risk for candidate in chosen if candidate.risk), None),
        tuple(proviso for candidate in chosen for proviso in candidate.provisos),
    )
