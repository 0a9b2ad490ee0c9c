"""A `DataParallel` is taken for the module inside it, or that module is never moved."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import last_name
from devfix.data.edits import Edit, Replace, Wrap
from devfix.data.facts import ReplicaParameters, WrapperAttribute
from devfix.data.findings import Finding, Fix, Related
from devfix.data.known import device_expression
from devfix.data.sites import Site
from devfix.planner.modules import inner_module
from devfix.planner.syntax import is_pure, quoted, statements_around
from devfix.rules.support.placing import planned
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray
from devfix.rules.support.witness import failure, stop, witness

rule = Rule(__name__)


@rule.on_stray(order=15)
def _(stray: Stray) -> Finding | None:
    if stray.first.meeting != "replicate":
        return None
    return rule.stray_finding(
        stray,
        "with several GPUs, `DataParallel` needs its module on the first of them",
        "left on the CPU",
        planned(stray),
        "move the model to the first GPU in `device_ids`",
    )


def _is_always_wrapped(fact: WrapperAttribute, wrapped: Site) -> bool:
    chosen = any(isinstance(node, ast.IfExp) for node in ast.walk(wrapped.statement))
    holders = statements_around(wrapped)[:-1]
    same_block = all(holder in statements_around(fact.site) for holder in holders)
    return fact.always and not chosen and same_block and wrapped.activation == fact.site.activation


def _reach_inside(fact: WrapperAttribute, owner: ast.expr) -> Edit | None:
    site = fact.site
    if fact.wrapped is not None and _is_always_wrapped(fact, fact.wrapped):
        return Wrap(site.code.span(owner), "__it__.module")
    if not is_pure(owner):
        return None
    either = inner_module(site, owner)
    return Replace(site.code.span(owner) if fact.wrapped else site.span, either)


def _risk(fact: WrapperAttribute, read: ast.Attribute) -> str | None:
    stores = index_of(fact.site.code).stores(read.attr)
    if fact.wrapped and any(store.owner == last_name(read.value) for store in stores):
        return f"`{read.attr}` is also set on the wrapper, where the module inside does not see it"
    return None


@rule.on(WrapperAttribute)
def _(fact: WrapperAttribute) -> Finding | None:
    site, node = fact.site, fact.site.node
    if not isinstance(node, ast.Attribute):
        return None
    edit, name = _reach_inside(fact, node.value), quoted(site.code, node.value, "this")
    message = f"{name} is a wrapper, and `{node.attr}` belongs to the module inside it"
    return rule.finding(
        fact,
        site.span,
        message if fact.wrapped else f"{name} is not wrapped on every machine, so has no `.module`",
        "no such attribute",
        [Related(fact.wrapped.span, "wraps the module")] if fact.wrapped else [],
        Fix("Reach the inner module", (edit,), failure(fact), _risk(fact, node)) if edit else None,
        "use `.module` where, and only where, the model is wrapped",
    )


def _ask_a_layer(fact: ReplicaParameters) -> Fix | None:
    """A replica's layers do have their weights, as plain attributes."""
    site = fact.site
    around = site.code.enclosing(site.span)
    asked = around[around.index(site.node) - 1]
    if not isinstance(asked, ast.Attribute) or asked.attr not in ("device", "dtype"):
        return None
    devices = (device_expression(name, known) for name, known in site.view.scope().items())
    weight = next((it[1] for it in devices if it and it[1].endswith(".weight.device")), None)
    if weight is None:
        return None
    weight = weight.removesuffix(".device")
    proof = witness("replica", fact, [stop("fails", replace(site, node=asked))])
    return Fix(f"Ask `{weight}`", (Replace(site.span, weight),), proof)


@rule.on(ReplicaParameters)
def _(fact: ReplicaParameters) -> Finding:
    return rule.finding(
        fact,
        fact.site.span,
        "a replica of `DataParallel` has no `parameters()`, so this raises `StopIteration`",
        "fails with several GPUs",
        [Related(site.span, "calls it") for site in list(fact.site.stack())[1:][-1:]],
        _ask_a_layer(fact),
        advice="take the device from an input, or from a layer's `weight`",
    )
