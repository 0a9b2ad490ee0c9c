"""Autocast gives half precision, and a write by index does not cast it to its target's dtype."""

from __future__ import annotations

import ast

from devfix.data.edits import AppendCall
from devfix.data.facts import HalfWrite
from devfix.data.findings import Finding, Fix
from devfix.libraries import precision
from devfix.planner.half_operands import target_and_value
from devfix.planner.syntax import is_pure, quoted, source_of
from devfix.rules.support.kinds import for_every_kind
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import in_half

rule = Rule(__name__)


def _fix(fact: HalfWrite, target: ast.expr, source: ast.expr) -> Fix | None:
    site = fact.site
    if not is_pure(target):
        return None
    dtype = f"{source_of(site, target)}.dtype"
    is_source_half = fact.source in precision.HALVES
    proof = in_half(fact, source if is_source_half else target)
    fix = Fix(f"Cast it to `{dtype}`", (AppendCall(site.code.span(source), "to", dtype),), proof)
    is_variable = isinstance(source, (ast.Name, ast.Attribute))
    return for_every_kind(site, source, "tensor", fix, None) if is_variable else fix


@rule.on(HalfWrite)
def _(fact: HalfWrite) -> Finding:
    site = fact.site
    operands = target_and_value(site, precision.WRITING)
    target, source = operands or (None, None)
    return rule.finding(
        fact,
        site.code.span(source or site.node),
        f"{quoted(site.code, source, 'a tensor')} is {fact.source}, and is written by index into "
        f"{quoted(site.code, target, 'one')}, which is {fact.target}",
        fact.source,
        fix=operands and _fix(fact, *operands),
        advice="cast it with `.to(target.dtype)`",
    )
