"""NumPy has no bfloat16, which is what layers give under an autocast to it."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import receiver
from devfix.edits import AppendCall
from devfix.facts import BfloatToNumpy
from devfix.findings import Finding, Fix
from devfix.planner.halves import root_of
from devfix.planner.syntax import method_name, quoted
from devfix.rules.support.rule import Rule
from devfix.rules.witness import in_half

rule = Rule(__name__)

_OTHER_DTYPES = "a tensor of any other dtype that comes here becomes float32 too"


def _fix(fact: BfloatToNumpy, tensor: ast.expr) -> Fix:
    edit = AppendCall(fact.site.code.span(tensor), "float")
    proof = in_half(fact, root_of(tensor), "bfloat16")
    # A script's own statement gets only what its own model gives.
    risk = _OTHER_DTYPES if fact.site.function else None
    return Fix("Cast it with `.float()`", (edit,), proof, risk)


@rule.on(BfloatToNumpy)
def _(fact: BfloatToNumpy) -> Finding:
    site = fact.site
    tensor = receiver(site.node) if method_name(site.node) == "numpy" else None
    return rule.finding(
        fact,
        site.span,
        f"{quoted(site.code, tensor and root_of(tensor), 'a tensor')} is bfloat16, "
        "which NumPy does not have",
        "bfloat16",
        fix=_fix(fact, tensor) if tensor else None,
        advice="cast it with `.float()` first",
    )
