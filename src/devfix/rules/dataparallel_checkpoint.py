"""A checkpoint keeps traces of `DataParallel` that its loader does not expect."""

from __future__ import annotations

import ast

from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import receiver
from devfix.data.edits import Edit, Insert, Replace, Wrap
from devfix.data.facts import KeyMismatch, PickledWrapper, SavedWrapper
from devfix.data.findings import Finding, Fix, Related
from devfix.libraries import pytorch
from devfix.planner.modules import inner_module
from devfix.planner.syntax import assigned_target, is_pure, library_name, source_of
from devfix.rules.support.rule import Rule
from devfix.rules.support.state_dicts import risk_of_matching_keys, without_prefix
from devfix.rules.support.witness import stop, witness

rule = Rule(__name__)

_NEW_FORMAT = "whatever loads the file has to expect state dicts"


def _unwrap(fact: PickledWrapper) -> Fix | None:
    site, target = fact.site, assigned_target(fact.site)
    wrapper = library_name(site, pytorch.DATA_PARALLEL)
    if target is None or wrapper is None or not is_pure(target):
        return None
    name = source_of(site, target)
    code = f"if isinstance({name}, {wrapper}):\n    {name} = {name}.module"
    stops = [stop("loaded", fact.load), stop("bound", site), stop("fails", fact.call)]
    proof = witness("checkpoint", fact, stops, saved=fact.saved.contents)
    relied_on = any(getattr(node, "attr", "") == "module" for node in ast.walk(site.code.tree))
    edit = Insert(site.code.span(site.statement), code, after=True)
    risk = "other code reaches through `.module`" if relied_on else None
    risk = "the wrapper is what moves the inputs" if fact.moves_inputs else risk
    return Fix("Unwrap it after loading", (edit,), proof, risk)


@rule.on(PickledWrapper)
def _(fact: PickledWrapper) -> Finding:
    return rule.finding(
        fact,
        fact.site.span,
        "this is a pickled `DataParallel`, which fails on fewer GPUs than it was saved with",
        "still wrapped",
        [Related(fact.saved.span, "saves the wrapper"), Related(fact.call.span, "fails here")],
        _unwrap(fact),
        "take its `.module` after loading",
    )


@rule.on(SavedWrapper)
def _(fact: SavedWrapper) -> Finding:
    saved, text = fact.saved, fact.site.code.text
    edits: list[Edit] = []
    for key, span in saved.objects:
        known = saved.contents if key is None else saved.contents.items[key]
        inner = "__it__"
        if known.name == pytorch.DATA_PARALLEL:
            either = f'getattr(__it__, "module", {text[span.start : span.end]})'
            inner = "__it__.module" if fact.always else either
        edits.append(Wrap(span, f"{inner}.state_dict()"))
    proof = witness(
        "checkpoint", fact, [stop("saved", fact.site)], saved=saved.contents, changes=["format"]
    )
    return rule.finding(
        fact,
        fact.site.span,
        "a whole `DataParallel` is saved, and will fail where there are fewer GPUs",
        "saves the wrapper",
        fix=Fix("Save state dicts instead", tuple(edits), proof, _NEW_FORMAT) if edits else None,
        advice="save `model.module.state_dict()` instead",
    )


def _match_keys(fact: KeyMismatch) -> Fix | None:
    site, model, state = fact.site, receiver(fact.site.node), fact.state.node
    if model is None or state is None or not is_pure(model):
        return None
    edits: list[Edit] = []
    if not fact.prefixed or index_of(site.code).mentions("DataParallel", "DistributedDataParallel"):
        edits.append(Replace(site.code.span(model), inner_module(site, model)))
    if fact.prefixed:
        edits.append(without_prefix(site, state, "module."))
    risk = risk_of_matching_keys(site)
    contents = fact.saved.contents if fact.saved else None
    proof = witness("checkpoint", fact, [stop("restored", site)], saved=contents)
    return Fix("Load plain keys into the inner module", tuple(edits), proof, risk)


@rule.on(KeyMismatch)
def _(fact: KeyMismatch) -> Finding:
    has, lacks = ("checkpoint", "model") if fact.prefixed else ("model", "checkpoint")
    return rule.finding(
        fact,
        fact.site.span,
        f'the keys of the {has} start with "module." and those of the {lacks} do not',
        "no key matches",
        [Related(fact.saved.span, "saves the checkpoint")] if fact.saved else [],
        _match_keys(fact),
        "save and load the inner module's state dict",
    )
