"""A module stays on the CPU and is called with a tensor that does not."""

from __future__ import annotations

from devfix.data.findings import Finding
from devfix.planner.modules import module_moves
from devfix.rules.support.placing import planned
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray

rule = Rule(__name__)


@rule.on_stray(order=45)
def _(stray: Stray) -> Finding | None:
    origin = stray.origin
    if origin is None or (origin.event != "built" and stray.first.stray.known.kind != "module"):
        return None
    return rule.stray_finding(
        stray,
        f"a module that is on the CPU is used with {stray.partner}",
        "left on the CPU",
        planned(stray, module_moves),
        "move the module to the device of its input",
    )
