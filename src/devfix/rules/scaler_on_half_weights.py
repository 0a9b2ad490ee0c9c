"""A `GradScaler` is for float32 weights, which autocast lowers by itself."""

from __future__ import annotations

import ast

from devfix.analysis.index.contents import words_of
from devfix.analysis.index.syntax import blocks, callee_name, keyword, method_name, receiver
from devfix.data.edits import Edit, Remove, Replace, ReplaceMethod
from devfix.data.facts import HalfWeights
from devfix.data.findings import Finding, Fix, Related
from devfix.data.sites import Site
from devfix.libraries import precision
from devfix.planner.syntax import (
    at_node,
    is_only_for_its_effect,
    is_pure,
    library_name,
    statements_around,
)
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import stop, witness

rule = Rule(__name__)

_RISK = "the weights stay float32 and take twice the memory, and inputs outside autocast must too"


def _remove_cast(cast: Site) -> Edit | None:
    module = receiver(cast.node)
    is_only_a_cast = method_name(cast.node) == "half" or len(getattr(cast.node, "args", ())) == 1
    if module is None or not is_only_a_cast or getattr(cast.node, "keywords", None):
        return None
    if not is_only_for_its_effect(cast) or not is_pure(module):
        return ReplaceMethod(cast.span, None)
    *outer, statement = statements_around(cast)
    holder = outer[-1] if outer else None
    if isinstance(holder, ast.If) and [*blocks(holder)] in ([[statement]], [[statement], []]):
        statement = holder if is_pure(holder.test) else statement
    return Remove(cast.code.span(statement))


def _in_float32(cast: Site) -> Edit | None:
    """For a call that does more than cast, such as `.to(device, dtype)`."""
    float32, call = library_name(cast, "torch.float32"), cast.node
    dtype = next(filter(None, (keyword(call, it) for it in precision.DTYPE_KEYWORDS)), None)
    if method_name(call) == "to":
        dtype = dtype or next(iter(getattr(call, "args", ())[1:]), None)
    return Replace(cast.code.span(dtype), float32) if dtype and float32 else None


def _loaded_in_half(site: Site) -> Site | None:
    """The one model that the files on the way to the step load in float16."""
    callers = {it.code: it for it in site.stack()}
    loads = [
        at_node(caller, node)
        for code, caller in callers.items()
        for node in ast.walk(code.tree)
        if isinstance(node, ast.Call) and callee_name(node) == precision.LOADING
        if any(words_of(it.value) & {"float16", "half"} for it in node.keywords)
    ]
    return loads[0] if len(loads) == 1 else None


def _fix(fact: HalfWeights, cast: Site) -> Fix | None:
    edit = _remove_cast(cast) or _in_float32(cast)
    proof = witness("scaled", fact, [stop("fails", cast)], changes=["format"])
    if edit is None:
        return None
    return Fix("Keep the weights in float32", (edit,), proof, _RISK, retrains=True)


@rule.on(HalfWeights)
def _(fact: HalfWeights) -> Finding:
    cast = fact.cast or _loaded_in_half(fact.site)
    return rule.finding(
        fact,
        (cast or fact.site).span,
        "the weights are float16, and `GradScaler` refuses to unscale their gradients",
        "float16",
        [Related(fact.site.span, "fails here")],
        _fix(fact, cast) if cast else None,
        "keep the trained weights in float32, and let autocast lower the precision",
    )
