"""CUDA's autocast refuses the binary cross entropy of probabilities."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import keyword
from devfix.edits import AppendCall, Within
from devfix.facts import BannedByAutocast
from devfix.findings import Finding, Fix
from devfix.planner.syntax import is_pure, library_name, method_name, source_of
from devfix.rules.support.rule import Rule
from devfix.rules.witness import in_half

rule = Rule(__name__)

_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return)


def _fix(fact: BannedByAutocast) -> Fix | None:
    site, call = fact.site, fact.site.node
    autocast = library_name(site, "torch.autocast")
    if autocast is None or not isinstance(call, ast.Call) or isinstance(site.function, ast.Lambda):
        return None
    named = (keyword(call, name) for name in ("input", "target"))
    operands = [*call.args[:2], *filter(None, named)]
    if len(operands) != 2 or not isinstance(site.statement, _SIMPLE):
        return None
    chances, labels = operands
    spans, risk = [site.code.span(it) for it in operands], None
    # Where the loss works today the two have one dtype, so the first two casts do nothing there.
    if is_pure(labels):
        casts = [AppendCall(spans[0], "type_as", source_of(site, labels))]
    elif method_name(labels) == "float":
        casts = [AppendCall(spans[0], "float")]
    else:
        casts, risk = [AppendCall(span, "float") for span in spans], "float64 becomes float32"
    outside = Within(site.code.span(site.statement), f'{autocast}("cuda", enabled=False)')
    proof = in_half(fact, chances, changes="dtype" if risk else "half")
    return Fix("Take it outside autocast", (*casts, outside), proof, risk)


@rule.on(BannedByAutocast)
def _(fact: BannedByAutocast) -> Finding:
    return rule.finding(
        fact,
        fact.site.span,
        "autocast refuses the binary cross entropy of probabilities",
        "under autocast",
        fix=_fix(fact),
        advice="give the logits to `BCEWithLogitsLoss`, or take the loss outside autocast",
    )
