"""A random draw and its generator are on different kinds of device."""

from __future__ import annotations

from devfix import pytorch
from devfix.edits import AppendCall, Edit, SetKeyword
from devfix.facts import GeneratorClash
from devfix.findings import Finding, Fix, Related
from devfix.known import CPU
from devfix.rules.support.rule import Rule, severity_for
from devfix.rules.support.syntax import is_pure, keyword, source_of
from devfix.rules.witness import failure

rule = Rule(__name__)


def _fix(fact: GeneratorClash) -> Fix | None:
    site, generator = fact.site, fact.generator.node
    if fact.function not in pytorch.RANDOM_FACTORIES or generator is None or not is_pure(generator):
        return None
    if keyword(site.node, "requires_grad") or keyword(site.node, None):
        return None
    # Drawing where the generator is keeps the numbers that its seed gives.
    edits: list[Edit] = [SetKeyword(site.span, "device", f"{source_of(site, generator)}.device")]
    if device := keyword(site.node, "device"):
        edits.append(AppendCall(site.span, "to", source_of(site, device)))
    elif fact.target != CPU:
        return None
    elif fact.result is None or fact.result.pinned:
        edits.append(AppendCall(site.span, "cpu"))
    return Fix("Draw on the generator's device", "safe", tuple(edits), failure(fact))


@rule.on(GeneratorClash)
def _(fact: GeneratorClash) -> Finding:
    on_cpu = fact.target == CPU
    trail = fact.generator.trail
    return rule.finding(
        fact,
        severity_for(fact.generator.known.place if on_cpu else fact.target),
        fact.site.span,
        f"numbers are drawn on the {'CPU' if on_cpu else 'GPU'} from a generator on the {'GPU' if on_cpu else 'CPU'}",
        "drawn here",
        [Related(trail.site.span, "makes the generator")] if trail else [],
        _fix(fact),
        "draw on the generator's device, then move the result",
    )
