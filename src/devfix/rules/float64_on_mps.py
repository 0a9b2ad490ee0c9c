"""MPS has no float64, which is what NumPy's arrays are by default."""

from __future__ import annotations

from dataclasses import replace

from devfix.cuda.mps.lacks import NARROWER
from devfix.facts import TooWide
from devfix.findings import Finding, Fix, Related
from devfix.planner.narrowing import cast_first, narrowings
from devfix.rules.support.rule import Rule
from devfix.rules.witness import lack

rule = Rule(__name__)


def _fix(fact: TooWide) -> Fix | None:
    witness = lack(fact)
    if plan := cast_first(fact.site):
        return Fix(*plan, witness)
    if plan := next(narrowings(fact.site, fact.dtype), None):
        risk = f"the values become {NARROWER[fact.dtype]} on every machine, and lose precision"
        return Fix(*plan, replace(witness, changes=frozenset({"dtype"})), risk, retrains=True)
    return None


@rule.on(TooWide)
def _(fact: TooWide) -> Finding:
    made = fact.trail.history()[0].site.span if fact.trail else None
    return rule.finding(
        fact,
        fact.site.span,
        f"this puts a {fact.dtype} tensor on MPS, which has no such dtype",
        "fails on a Mac",
        [Related(made, f"is {fact.dtype} here")] if made else [],
        _fix(fact),
        f"cast it to {NARROWER[fact.dtype]} while it is on the CPU, or keep it there",
    )
