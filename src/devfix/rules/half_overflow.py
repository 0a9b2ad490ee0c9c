"""A mask's value, such as -1e9, does not fit into float16."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import parameters
from devfix.data.edits import Replace, Wrap
from devfix.data.facts import HalfOverflow
from devfix.data.findings import Finding, Fix
from devfix.libraries import precision
from devfix.planner.half_operands import target_and_value
from devfix.planner.sources import sources_of, written_as
from devfix.planner.syntax import is_pure, library_name, quoted, source_of
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import in_half

rule = Rule(__name__)

_SMALLER = "the number is smaller in float32 too"
_OTHER_FILLERS = "a caller's infinity becomes finite too"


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
        return Fix(f"Use {number}", (Replace(span, number),), proof, _SMALLER)
    bound, limit = ("max", "min") if is_negative else ("min", "max")
    tensor = source_of(site, target)
    within = f"{bound}(__it__, {finfo}({tensor}.dtype).{limit})"
    if site.function and tensor in (it.arg for it, _ in parameters(site.function)):
        # Another caller's tensor may hold integers, which `finfo` refuses.
        within = f"{within} if {tensor}.is_floating_point() else {source_of(site, value)}"
    risk = None if written_as(site.at(value)) else _OTHER_FILLERS
    edits = (Wrap(span, within),)
    return Fix("Keep it within the tensor's dtype", edits, in_half(fact, target), risk)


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
