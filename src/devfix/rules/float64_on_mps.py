"""MPS has no float64, which is what NumPy's arrays are by default."""

from __future__ import annotations

from dataclasses import replace

from devfix.analysis.index.syntax import method_name, receiver
from devfix.cuda.mps.lacks import NARROWER
from devfix.data.facts import TooWide
from devfix.data.findings import Finding, Fix, Related, Witness
from devfix.data.known import CPU, UNKNOWN
from devfix.libraries.pytorch import MOVE_METHODS
from devfix.planner.float64 import cast_first, narrowings
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import lack

rule = Rule(__name__)


def _witness(fact: TooWide) -> Witness:
    """A module that is moved holds the wide tensors, which its description does not say."""
    found, moved = lack(fact), receiver(fact.site.node)
    module = fact.site.view.values().get(moved, UNKNOWN) if moved else UNKNOWN
    if module.kind != "module" or method_name(fact.site.node) not in MOVE_METHODS:
        return found
    [stop] = found.stops
    wide = replace(module, dtype=fact.dtype, place=CPU)
    scope = {name: wide if it == module else it for name, it in stop.scope.items()}
    values = {span: wide if it == module else it for span, it in stop.values.items()}
    return replace(found, stops=(replace(stop, scope=scope, values=values),))


def _fix(fact: TooWide) -> Fix | None:
    witness = _witness(fact)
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
