"""CUDA's autocast refuses the binary cross entropy of probabilities."""

from __future__ import annotations

import ast

from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import keyword, method_name
from devfix.data.edits import AppendCall, Within
from devfix.data.facts import BannedByAutocast
from devfix.data.findings import Finding, Fix
from devfix.data.sites import Site
from devfix.libraries import precision
from devfix.planner.sources import written_as
from devfix.planner.syntax import SIMPLE_STATEMENTS, is_pure, library_name, source_of
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import in_half

rule = Rule(__name__)

_CHOICES = (ast.IfExp, ast.BoolOp, ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.Lambda)
_OTHER_LOSSES = "a run that takes another loss here leaves autocast too, and has its operand cast"


def _is_always_this_loss(site: Site, call: ast.Call) -> bool:
    holders = site.code.enclosing(site.span)
    if any(isinstance(it, _CHOICES) for it in holders[holders.index(site.statement) :]):
        return False
    made, qualified = written_as(site.at(call.func)), index_of(site.code).qualified
    if isinstance(made, ast.Call):
        return qualified(made.func) == precision.BANNED_LOSS
    return qualified(call.func) == precision.BANNED_FUNCTION


def _fix(fact: BannedByAutocast) -> Fix | None:
    site, call = fact.site, fact.site.node
    autocast = library_name(site, "torch.autocast")
    if autocast is None or not isinstance(call, ast.Call) or isinstance(site.function, ast.Lambda):
        return None
    named = (keyword(call, name) for name in ("input", "target"))
    operands = [*call.args[:2], *filter(None, named)]
    if len(operands) != 2 or not isinstance(site.statement, SIMPLE_STATEMENTS):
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
    risk = risk if _is_always_this_loss(site, call) else _OTHER_LOSSES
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
