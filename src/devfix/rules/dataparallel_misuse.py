"""A `DataParallel` is taken for the module inside it, or that module is never moved."""

from __future__ import annotations

import ast

from devfix.edits import Wrap
from devfix.facts import WrapperAttribute
from devfix.findings import Finding, Fix, Related
from devfix.rules.support.placing import move_stray
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray
from devfix.rules.support.syntax import is_pure, quoted, source_of, statements_around
from devfix.rules.witness import failure

rule = Rule(__name__)


@rule.on_stray(order=15)
def _(stray: Stray) -> Finding | None:
    if stray.first.meeting != "replicate":
        return None
    return rule.stray_finding(
        stray,
        "with several GPUs, `DataParallel` needs its module on the first of them",
        "left on the CPU",
        move_stray(stray),
        "move the model to the first GPU in `device_ids`",
    )


def _is_always_wrapped(fact: WrapperAttribute) -> bool:
    wrapped = fact.wrapped
    chosen = any(isinstance(node, ast.IfExp) for node in ast.walk(wrapped.statement))
    holders = statements_around(wrapped)[:-1]
    same_block = all(holder in statements_around(fact.site) for holder in holders)
    return fact.always and not chosen and same_block and wrapped.activation == fact.site.activation


@rule.on(WrapperAttribute)
def _(fact: WrapperAttribute) -> Finding | None:
    site, node = fact.site, fact.site.node
    if not isinstance(node, ast.Attribute):
        return None
    fix = None
    if _is_always_wrapped(fact) or is_pure(node.value):
        either = f'getattr(__it__, "module", {source_of(site, node.value)})'
        edit = Wrap(
            site.code.span(node.value), "__it__.module" if _is_always_wrapped(fact) else either
        )
        fix = Fix("Reach it through `.module`", "safe", (edit,), failure(fact))
    return rule.finding(
        fact,
        "error",
        site.span,
        f"{quoted(site.code, node.value, 'this')} is a wrapper, and `{node.attr}` belongs to the module inside it",
        "not on the wrapper",
        [Related(fact.wrapped.span, "wraps the module")],
        fix,
        "reach it through `.module`",
    )
