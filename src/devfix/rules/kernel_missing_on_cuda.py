"""A call that works on the CPU has no kernel on CUDA. Only a run finds this."""

from __future__ import annotations

from devfix.data.facts import MissingKernel
from devfix.data.findings import Finding
from devfix.rules.support.rule import Rule

rule = Rule(__name__)


@rule.on(MissingKernel)
def _(fact: MissingKernel) -> Finding:
    return rule.finding(
        fact,
        fact.site.span,
        f"CUDA has no kernel for this call: {fact.error}",
        "fails on a GPU",
        advice="give it a dtype and options that CUDA takes, or make this call on the CPU",
    )
