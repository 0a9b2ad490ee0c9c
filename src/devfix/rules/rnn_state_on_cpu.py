"""A recurrent layer is given a state that was made on the CPU."""

from __future__ import annotations

from devfix.data.findings import Finding
from devfix.rules.support.placing import planned
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray

rule = Rule(__name__)


@rule.on_stray(order=60)
def _(stray: Stray) -> Finding | None:
    if stray.first.meeting != "state":
        return None
    return rule.stray_finding(
        stray,
        f"a recurrent state that is made on the CPU is used with {stray.partner}",
        "made on the CPU",
        planned(stray),
        "make the state on the device of the input",
    )
