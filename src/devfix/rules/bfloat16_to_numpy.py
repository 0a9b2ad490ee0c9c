"""NumPy has no bfloat16, which is what layers give under an autocast to it."""

from __future__ import annotations

import ast

from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import method_name, receiver
from devfix.data.edits import AppendCall
from devfix.data.facts import BfloatToNumpy
from devfix.data.findings import Finding, Fix
from devfix.planner.half_operands import without_copies
from devfix.planner.sources import written_as
from devfix.planner.syntax import quoted
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import in_half

rule = Rule(__name__)

_OTHER_DTYPES = "a tensor of any other dtype that comes here becomes float32 too"


def _fix(fact: BfloatToNumpy, tensor: ast.expr) -> Fix:
    edit = AppendCall(fact.site.code.span(tensor), "float")
    proof = in_half(fact, without_copies(tensor), "bfloat16")
    # A script's own statement gets only what its own model gives, in the dtypes that it names.
    site = fact.site
    is_one_value = site.function is None and written_as(site.at(without_copies(tensor))) is not None
    has_others = index_of(site.code).mentions("float16", "half", "float64", "double", "getattr")
    risk = None if is_one_value and not has_others else _OTHER_DTYPES
    return Fix("Cast it with `.float()`", (edit,), proof, risk)


@rule.on(BfloatToNumpy)
def _(fact: BfloatToNumpy) -> Finding:
    site = fact.site
    tensor = receiver(site.node) if method_name(site.node) == "numpy" else None
    return rule.finding(
        fact,
        site.span,
        f"{quoted(site.code, tensor and without_copies(tensor), 'a tensor')} is bfloat16, "
        "which NumPy does not have",
        "bfloat16",
        fix=_fix(fact, tensor) if tensor else None,
        advice="cast it with `.float()` first",
    )
