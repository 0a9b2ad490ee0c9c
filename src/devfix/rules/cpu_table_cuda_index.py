"""A CPU tensor is indexed by a tensor on the GPU."""

from __future__ import annotations

from devfix.data.findings import Finding
from devfix.rules.support.placing import planned
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray

rule = Rule(__name__)


@rule.on_stray(order=70)
def _(stray: Stray) -> Finding | None:
    if stray.first.meeting != "index":
        return None
    return rule.stray_finding(
        stray,
        f"a CPU tensor is indexed by {stray.partner}",
        "made on the CPU",
        planned(stray),
        "put the indexed tensor on the device of the index",
    )
