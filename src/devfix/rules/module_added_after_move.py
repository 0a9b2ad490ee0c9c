"""A layer is put into a model after the model's move, and so misses it."""

from __future__ import annotations

from devfix.data.findings import Finding
from devfix.data.sites import AFTER_MOVE
from devfix.rules.support.placing import planned
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray

rule = Rule(__name__)


@rule.on_stray(order=40)
def _(stray: Stray) -> Finding | None:
    if stray.cause is None or stray.cause.detail != AFTER_MOVE:
        return None
    return rule.stray_finding(
        stray,
        f"a layer that is added after the model's move stays on the CPU and meets {stray.partner}",
        "added after the move",
        planned(stray),
        "move the new layer as it is attached, or move the model afterwards",
    )
