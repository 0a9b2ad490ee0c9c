"""A module stays on the CPU and is called with a tensor that does not."""

from __future__ import annotations

from devfix.facts import Clash
from devfix.findings import Finding
from devfix.rules.support.placing import Plan, earliest_move, fix_every_use, move_at_use
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray, history

rule = Rule(__name__)


def _plan(clash: Clash) -> Plan | None:
    # A module that has already run on the CPU may be there by design: move only its output.
    return move_at_use(clash) if history(clash)[0].pinned else earliest_move(clash)


@rule.on_stray(order=45)
def _(stray: Stray) -> Finding | None:
    origin = stray.origin
    if origin is None or (origin.event != "built" and stray.first.stray.known.kind != "module"):
        return None
    return rule.stray_finding(
        stray,
        f"a module that is on the CPU is used with {stray.partner}",
        "left on the CPU",
        fix_every_use(stray, _plan),
        "move the module to the device of its input",
    )
