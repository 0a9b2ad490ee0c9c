"""NCCL moves only tensors that are on a GPU."""

from __future__ import annotations

from collections.abc import Iterator

from devfix.data.facts import Clash, InCollective
from devfix.data.findings import Finding
from devfix.planner.operands import at_use
from devfix.planner.plans import Candidate
from devfix.planner.tensors import along_trail, onto_own_gpu
from devfix.rules.support.placing import planned
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray

rule = Rule(__name__)


def _plan(clash: Clash) -> Iterator[Candidate]:
    yield from along_trail(clash)
    yield from at_use(clash)
    if isinstance(clash, InCollective):
        yield from onto_own_gpu(clash)


@rule.on_stray(order=5)
def _(stray: Stray) -> Finding | None:
    if not isinstance(stray.first, InCollective):
        return None
    return rule.stray_finding(
        stray,
        f"{stray.name} is on the CPU, and NCCL's `{stray.first.name}` takes only GPU tensors",
        "on the CPU",
        planned(stray, _plan),
        "put it on the rank's GPU, or use a gloo group for it",
    )
