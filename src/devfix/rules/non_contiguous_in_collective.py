"""NCCL takes a tensor as one block of memory, which a transposed or sliced one is not."""

from __future__ import annotations

import ast

from devfix.data.edits import AppendCall
from devfix.data.facts import Strided
from devfix.data.findings import Finding, Fix, Related
from devfix.data.sites import Site
from devfix.planner.sources import sources_of
from devfix.planner.syntax import quoted
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import on_a_rank, stop

rule = Rule(__name__)

_CUT_OFF = "the result then goes into a copy, and not into the tensor that this is a view of"


def _fix(fact: Strided, operand: Site, view: Site) -> Fix | None:
    stops = [stop("bound", view)] * (view is not operand) + [stop("fails", operand)]
    proof = on_a_rank("contiguous", fact, stops)
    if isinstance(operand.node, (ast.List, ast.ListComp)):
        return None
    if not fact.is_written:
        return Fix("Send it with `.contiguous()`", (AppendCall(operand.span, "contiguous"),), proof)
    if view is operand:
        return None  # nothing would see the copy
    return Fix("Make it contiguous", (AppendCall(view.span, "contiguous"),), proof, _CUT_OFF)


@rule.on(Strided)
def _(fact: Strided) -> Finding:
    operand = fact.site.at(fact.operand or fact.site.node)
    own = (it for it in sources_of(operand) if it.function is operand.function)
    view = [*own][:2][-1]
    return rule.finding(
        fact,
        operand.span,
        f"{quoted(operand.code, fact.operand, 'a tensor')} is not contiguous, "
        f"which NCCL's `{fact.name}` needs",
        "not contiguous",
        [Related(view.span, "makes it")],
        _fix(fact, operand, view) if fact.operand else None,
        "give the collective a `.contiguous()` copy, and read its result from that",
    )
