"""A new tensor is made on the CPU and meets one that is not."""

from __future__ import annotations

from devfix.data.facts import HandedOver
from devfix.data.findings import Finding
from devfix.rules.support.placing import planned
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray

rule = Rule(__name__)


@rule.on_stray(order=100)
def _(stray: Stray) -> Finding:
    return rule.stray_finding(
        stray,
        f"a tensor that is made on the CPU meets {stray.partner}",
        "made on the CPU",
        planned(stray),
        "make it on the device of the tensor that it meets",
    )


@rule.on(HandedOver)
def _(fact: HandedOver) -> Finding:
    return rule.finding(
        fact,
        fact.site.span,
        f"a tensor that is made on the CPU {fact.how}, whichever device the caller works on",
        "made on the CPU",
        advice="make it on the device of the function's input",
    )
