"""A batch, a sample or its labels never follow the model to the GPU."""

from __future__ import annotations

from collections.abc import Iterator

from devfix.data.facts import Clash, history
from devfix.data.findings import Finding
from devfix.planner.gpus import pass_the_device
from devfix.planner.operands import partner_to_stray
from devfix.planner.plans import Candidate
from devfix.planner.tensors import moves
from devfix.rules.support.placing import planned
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray

rule = Rule(__name__)


def _is_input(stray: Stray) -> bool:
    origin = stray.origin
    if origin is None or origin.event != "made":
        return True
    fed = stray.first.meeting == "layer" or any(step.detail == "module" for step in stray.steps)
    return fed and not origin.site.in_module


def _plan(clash: Clash) -> Iterator[Candidate]:
    steps = history(clash)
    if steps and steps[0].event == "moved":
        # It was sent to the CPU on purpose, so the other operand should join it there.
        yield from pass_the_device(clash)
        yield from partner_to_stray(clash)
    yield from moves(clash)


@rule.on_stray(order=90)
def _(stray: Stray) -> Finding | None:
    if not _is_input(stray):
        return None
    return rule.stray_finding(
        stray,
        f"{stray.name} is on the CPU and meets {stray.partner}",
        "on the CPU",
        planned(stray, _plan),
        "move it to the model's device before it is used",
    )
