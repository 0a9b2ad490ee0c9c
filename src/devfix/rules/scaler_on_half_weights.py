"""A `GradScaler` is for float32 weights, which autocast lowers by itself."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import blocks, receiver
from devfix.edits import Edit, Remove, ReplaceMethod
from devfix.facts import HalfWeights, Site
from devfix.findings import Finding, Fix, Related
from devfix.planner.syntax import assigned_target, is_pure, method_name, statements_around
from devfix.rules.support.rule import Rule
from devfix.rules.witness import stop, witness

rule = Rule(__name__)

_RISK = "the weights stay float32 and take twice the memory, and inputs outside autocast must too"


def _without(cast: Site) -> Edit | None:
    module, target = receiver(cast.node), assigned_target(cast)
    is_only_a_cast = method_name(cast.node) == "half" or len(getattr(cast.node, "args", ())) == 1
    if module is None or not is_only_a_cast or getattr(cast.node, "keywords", None):
        return None
    is_alone = isinstance(cast.statement, ast.Expr) and cast.statement.value is cast.node
    is_idle = is_alone or (target is not None and ast.unparse(target) == ast.unparse(module))
    if not is_idle or not is_pure(module):
        return ReplaceMethod(cast.span, None)
    *outer, statement = statements_around(cast)
    holder = outer[-1] if outer else None
    if isinstance(holder, ast.If) and [*blocks(holder)] in ([[statement]], [[statement], []]):
        statement = holder if is_pure(holder.test) else statement
    return Remove(cast.code.span(statement))


def _fix(fact: HalfWeights, cast: Site) -> Fix | None:
    edit = _without(cast)
    proof = witness("scaled", fact, [stop("fails", cast)], changes=["format"])
    if edit is None:
        return None
    return Fix("Keep the weights in float32", (edit,), proof, _RISK, retrains=True)


@rule.on(HalfWeights)
def _(fact: HalfWeights) -> Finding:
    return rule.finding(
        fact,
        (fact.cast or fact.site).span,
        "the weights are float16, and `GradScaler` refuses to unscale their gradients",
        "float16",
        [Related(fact.site.span, "fails here")],
        _fix(fact, fact.cast) if fact.cast else None,
        "keep the trained weights in float32, and let autocast lower the precision",
    )
