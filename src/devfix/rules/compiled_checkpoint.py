"""`torch.compile` wraps a module, and puts `_orig_mod.` before each key of its state dict."""

from __future__ import annotations

from dataclasses import replace

from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import receiver
from devfix.data.edits import Edit, Replace
from devfix.data.facts import CompiledKeys
from devfix.data.findings import Finding, Fix, Related
from devfix.planner.syntax import is_pure, source_of
from devfix.rules.support.rule import Rule
from devfix.rules.support.state_dicts import risk_of_matching_keys, without_prefix
from devfix.rules.support.witness import stop, witness

rule = Rule(__name__)

_PREFIX = "_orig_mod."
_MAY_BE_COMPILED = "where the model is compiled too, it needs the keys as they are"


def _fix(fact: CompiledKeys) -> Fix | None:
    """At the load, which rescues the files that exist. Either side may be compiled by an option."""
    site, model = fact.site, receiver(fact.site.node)
    if model is None or fact.state is None:
        return None
    edits: list[Edit] = [without_prefix(site, fact.state, _PREFIX)]
    may_be_compiled = not fact.prefixed or site.function or index_of(site.code).mentions("compile")
    if is_pure(model) and may_be_compiled:
        text = source_of(site, model)
        edits.append(Replace(site.code.span(model), f'getattr({text}, "_orig_mod", {text})'))
    elif not fact.prefixed:
        return None
    proof = witness("checkpoint", fact, [stop("restored", site)])
    proof = replace(proof, subject=_PREFIX if fact.prefixed else "")
    risk = risk_of_matching_keys(site)
    risk = risk or (_MAY_BE_COMPILED if may_be_compiled and not is_pure(model) else None)
    return Fix("Load plain keys into the original module", tuple(edits), proof, risk)


@rule.on(CompiledKeys)
def _(fact: CompiledKeys) -> Finding:
    has, lacks = ("checkpoint", "model") if fact.prefixed else ("model", "checkpoint")
    return rule.finding(
        fact,
        fact.site.span,
        f'the keys of the {has} have "_orig_mod." from `torch.compile`, '
        f"and those of the {lacks} do not",
        "the keys differ",
        [Related(fact.saved.span, "saves the checkpoint")] if fact.saved else [],
        _fix(fact),
        "save and load the state dict of the module as it was before `torch.compile`",
    )
