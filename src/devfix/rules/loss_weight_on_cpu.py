"""A loss's class weights stay on the CPU."""

from __future__ import annotations

from devfix.data.findings import Finding
from devfix.rules.support.placing import planned
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray

rule = Rule(__name__)


@rule.on_stray(order=25)
def _(stray: Stray) -> Finding | None:
    if stray.first.meeting != "weight":
        return None
    return rule.stray_finding(
        stray,
        f"a loss with weights on the CPU is given {stray.partner}",
        "stays on the CPU",
        planned(stray),
        "move the weights, or the loss module that holds them",
    )
