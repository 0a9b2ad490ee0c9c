"""A program that can run without a GPU asks for one anyway."""

from __future__ import annotations

from devfix.edits import Replace
from devfix.facts import MissingGpu
from devfix.findings import Finding, Fix, Related, Safety
from devfix.rules.support.literals import retarget
from devfix.rules.support.rule import Rule
from devfix.rules.support.syntax import library_name
from devfix.rules.witness import failure, stop

rule = Rule(__name__)


def _fix(fact: MissingGpu) -> Fix | None:
    device = next(iter(fact.alternatives), None)
    # That an argument's device, or any GPU that there is, is the one that was meant is a guess.
    safety: Safety = "safe" if fact.certain and device else "unsafe"
    literal = fact.literal
    edit = retarget(fact.site, device) if device else None
    if edit is None and (available := library_name(literal, "torch.cuda.is_available")):
        safety, device = "unsafe", f'"cuda" if {available}() else "cpu"'
        is_string = getattr(literal.node, "value", None) in ("cuda", "cuda:0")
        edit = Replace(literal.span, device) if is_string else retarget(fact.site, device)
    if edit is None or fact.index:
        return None
    before = [] if fact.site.span.contains(literal.span) else [stop("made", literal)]
    return Fix(f"Use `{device}`", safety, (edit,), failure(fact, *before))


@rule.on(MissingGpu)
def _(fact: MissingGpu) -> Finding | None:
    if fact.machine:
        return None
    reason = "the program can run without one" if fact.certain else "the arguments may be elsewhere"
    is_inline = fact.site.span.contains(fact.literal.span)
    return rule.finding(
        fact,
        fact.site.span if is_inline else fact.literal.span,
        f"this always asks for a GPU, though {reason}",
        "fails without a GPU",
        [Related(fact.site.span, "fails here")],
        _fix(fact),
        "use the device that the program has chosen",
    )
