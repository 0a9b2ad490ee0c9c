"""A new tensor is made on the CPU and meets one that is not."""

from __future__ import annotations

from devfix.findings import Finding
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
