"""A mask's value, such as -1e9, does not fit into float16."""

from __future__ import annotations

import ast

from devfix.edits import Replace, Wrap
from devfix.facts import HalfOverflow
from devfix.findings import Finding, Fix
from devfix.libraries import precision
from devfix.planner.halves import target_and_value
from devfix.planner.sources import sources_of
from devfix.planner.syntax import is_pure, library_name, quoted, source_of
from devfix.rules.support.rule import Rule
from devfix.rules.witness import in_half

rule = Rule(__name__)


def _is_negative(fact: HalfOverflow, value: ast.expr) -> bool | None:
    *_, written = sources_of(fact.site.at(value))
    text = ast.unparse(written.node)
    is_number = not any(isinstance(it, (ast.Name, ast.Call)) for it in ast.walk(written.node))
    return text.startswith("-") if is_number or text.startswith("-") else None


def _fix(fact: HalfOverflow, target: ast.expr, value: ast.expr) -> Fix | None:
    site, is_negative = fact.site, _is_negative(fact, value)
    finfo, span = library_name(site, "torch.finfo"), site.code.span(value)
    if is_negative is None:
        return None
    if finfo is None or not is_pure(target):
        number = f"{'-' * is_negative}1e4"
        proof = in_half(fact, target, changes="values")
        risk = "the number is smaller in float32 too"
        return Fix(f"Use {number}", (Replace(span, number),), proof, risk)
    bound, limit = ("max", "min") if is_negative else ("min", "max")
    edit = Wrap(span, f"{bound}(__it__, {finfo}({source_of(site, target)}.dtype).{limit})")
    return Fix("Keep it within the tensor's dtype", (edit,), in_half(fact, target))


@rule.on(HalfOverflow)
def _(fact: HalfOverflow) -> Finding:
    site = fact.site
    operands = target_and_value(site, precision.FILLING)
    value = operands[1] if operands else None
    return rule.finding(
        fact,
        site.code.span(value or site.node),
        f"{quoted(site.code, value, 'a number')} does not fit into float16, "
        f"whose largest value is {precision.LARGEST_HALF:,}",
        "overflows",
        fix=operands and _fix(fact, *operands),
        advice="use `torch.finfo(x.dtype).min`, or `float('-inf')`",
    )
