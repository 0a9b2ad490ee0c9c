"""Outside autocast, layers and products do not cast their operands to one dtype."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.data.edits import AppendCall
from devfix.data.facts import MixedOperands
from devfix.data.findings import Finding, Fix
from devfix.planner.syntax import is_pure, quoted, source_of
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import in_half

rule = Rule(__name__)

_RISK = "a tensor of any other dtype that comes here is cast too"
_NEEDS_NO_BRACKETS = (ast.Name, ast.Attribute, ast.Subscript)


def _fix(fact: MixedOperands, operand: ast.expr) -> Fix | None:
    site, partner = fact.site, fact.partner
    span = site.code.span(operand)
    proof = replace(in_half(fact, operand, fact.dtype, "dtype"), scenario="mixed")
    if fact.wanted == "float32":
        return Fix("Cast it with `.float()`", (AppendCall(span, "float"),), proof, _RISK)
    if not isinstance(partner, _NEEDS_NO_BRACKETS) or not is_pure(partner):
        return None
    text = source_of(site, partner)
    dtype = f"next({text}.parameters()).dtype" if fact.is_module else f"{text}.dtype"
    return Fix(f"Cast it to `{dtype}`", (AppendCall(span, "to", dtype),), proof, _RISK)


@rule.on(MixedOperands)
def _(fact: MixedOperands) -> Finding:
    site = fact.site
    return rule.finding(
        fact,
        site.code.span(fact.operand or site.node),
        f"{quoted(site.code, fact.operand, 'a tensor')} is {fact.dtype}, and outside autocast "
        f"meets {quoted(site.code, fact.partner, 'another operand')}, which is {fact.wanted}",
        fact.dtype,
        fix=_fix(fact, fact.operand) if fact.operand else None,
        advice="give both one dtype, or take the operation under autocast",
    )
