"""A batch, a sample or its labels never follow the model to the GPU."""

from __future__ import annotations

from devfix.edits import AppendCall
from devfix.facts import Clash
from devfix.findings import Finding
from devfix.known import UNKNOWN
from devfix.rules.support.placing import Plan, earliest_move, fix_every_use
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray, history, name_of
from devfix.rules.support.syntax import method_name

rule = Rule(__name__)


def _is_input(stray: Stray) -> bool:
    origin = stray.origin
    if origin is None or origin.event != "made":
        return True
    fed = stray.first.meeting == "layer" or any(step.detail == "module" for step in stray.steps)
    return fed and not origin.site.in_module


def _plan(clash: Clash) -> Plan | None:
    steps, partner = history(clash), clash.partner.node
    sent_home = bool(steps) and method_name(steps[0].site.node) == "cpu"
    is_tensor = partner and clash.site.view.values().get(partner, UNKNOWN).kind == "tensor"
    if sent_home and clash.meeting == "combine" and partner and is_tensor:
        # It was sent to the CPU on purpose, so the other operand should join it there.
        title = f"Move {name_of(clash.site, clash.partner)} with `.cpu()`"
        return AppendCall(clash.site.code.span(partner), "cpu"), title
    return earliest_move(clash)


@rule.on_stray(order=90)
def _(stray: Stray) -> Finding | None:
    if not _is_input(stray):
        return None
    return rule.stray_finding(
        stray,
        f"{stray.name} is on the CPU and meets {stray.partner}",
        "on the CPU",
        fix_every_use(stray, _plan),
        "move it to the model's device before it is used",
    )
