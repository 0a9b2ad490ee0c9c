"""An argument that torch reads on the CPU is on the GPU."""

from __future__ import annotations

from dataclasses import replace

from devfix.data.edits import AppendCall, Wrap
from devfix.data.facts import NeedsCpu
from devfix.data.findings import Finding, Fix
from devfix.planner.syntax import library_name
from devfix.rules.support.kinds import for_every_kind
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import dropped_move_home, name_of, placed_by, where
from devfix.rules.support.witness import failure

rule = Rule(__name__)


def _fix(fact: NeedsCpu) -> Fix | None:
    site, node = fact.site, fact.operand.node
    if node is None:
        return None
    # The variable keeps its device, since the same tensor may be needed on the GPU afterwards.
    span = site.code.span(node)
    plain = Fix("Pass it with `.cpu()`", (AppendCall(span, "cpu"),), failure(fact))
    as_tensor = library_name(site, "torch.as_tensor")  # another caller passes a list
    either = replace(plain, edits=(Wrap(span, f"{as_tensor}(__it__).cpu()"),))
    return for_every_kind(site, node, "tensor", plain, either if as_tensor else None)


@rule.on(NeedsCpu)
def _(fact: NeedsCpu) -> Finding | None:
    if fact.sink != "argument" or dropped_move_home(fact):
        return None
    site, name = fact.site, name_of(fact.site, fact.operand)
    return rule.finding(
        fact,
        site.code.span(fact.operand.node or site.node),
        f"`{fact.name}` has to be on the CPU, but {name} {where(fact.operand)}",
        "has to be on the CPU",
        placed_by(fact.operand),
        _fix(fact),
        "call `.cpu()` on the argument",
    )
