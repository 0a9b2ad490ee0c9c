"""CUDA's autocast refuses the binary cross entropy of probabilities."""

from __future__ import annotations

import ast

from devfix.edits import AppendCall, Edit, Within
from devfix.facts import BannedByAutocast
from devfix.findings import Finding, Fix
from devfix.planner.syntax import library_name, method_name
from devfix.rules.support.rule import Rule
from devfix.rules.witness import in_half

rule = Rule(__name__)

_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return)


def _fix(fact: BannedByAutocast) -> Fix | None:
    site, call = fact.site, fact.site.node
    autocast = library_name(site, "torch.autocast")
    if autocast is None or not isinstance(call, ast.Call) or isinstance(site.function, ast.Lambda):
        return None
    named = [it.value for it in call.keywords if it.arg in ("input", "target")]
    operands = [*call.args[:2], *named]
    if len(operands) != 2 or not isinstance(site.statement, _SIMPLE):
        return None
    edits: list[Edit] = [
        AppendCall(site.code.span(it), "float") for it in operands if method_name(it) != "float"
    ]
    edits.append(Within(site.code.span(site.statement), f'{autocast}("cuda", enabled=False)'))
    is_double = any(it.dtype == "float64" for it in site.view.values().values())
    risk = "float64 operands become float32" if is_double else None
    return Fix(
        "Take it in float32, outside autocast", tuple(edits), in_half(fact, operands[0]), risk
    )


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
