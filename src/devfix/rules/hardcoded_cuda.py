"""A program that can run without a GPU asks for one anyway."""

from __future__ import annotations

from devfix.facts import MissingGpu
from devfix.findings import Finding, Fix, Related, Safety
from devfix.rules.support.literals import retarget
from devfix.rules.support.rule import Rule
from devfix.rules.witness import failure

rule = Rule(__name__)


def _fix(fact: MissingGpu) -> Fix | None:
    device = next(iter(fact.alternatives), None)
    edit = retarget(fact.site, device) if device and not fact.index else None
    # That an argument's device is the one that was meant is a guess.
    safety: Safety = "safe" if fact.certain else "unsafe"
    return Fix(f"Use `{device}`", safety, (edit,), failure(fact)) if edit else None


@rule.on(MissingGpu)
def _(fact: MissingGpu) -> Finding | None:
    if fact.machine:
        return None
    reason = "the program can run without one" if fact.certain else "the arguments may be elsewhere"
    is_inline = fact.site.span.contains(fact.literal.span)
    return rule.finding(
        fact,
        "error" if fact.certain else "warning",
        fact.site.span if is_inline else fact.literal.span,
        f"this always asks for a GPU, though {reason}",
        "fails without a GPU",
        [Related(fact.site.span, "fails here")],
        _fix(fact),
        "use the device that the program has chosen",
    )
