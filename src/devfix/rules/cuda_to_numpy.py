"""NumPy is given a tensor that is on the GPU."""

from __future__ import annotations

import ast

from devfix.edits import AppendCall, Edit, Wrap
from devfix.facts import NeedsCpu, Site
from devfix.findings import Finding, Fix
from devfix.known import UNKNOWN
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import dropped_move_home, name_of, placed_by, where
from devfix.rules.support.syntax import method_name, receiver
from devfix.rules.witness import failure, stop

rule = Rule(__name__)


def _bring_home(site: Site, node: ast.expr) -> list[Edit]:
    # `.cpu()` alone leaves a tensor that needs gradients, which NumPy refuses too.
    detached = any(
        word in ast.unparse(node) for word in (".detach()", ".data", ".cpu()", "argmax(")
    )
    span = site.code.span(node)
    return [*([] if detached else [AppendCall(span, "detach")]), AppendCall(span, "cpu")]


def _only_filled_and_converted(fill: Site, fact: NeedsCpu, name: ast.expr) -> bool:
    """Whether the list has no use but this conversion, so that it can hold CPU tensors."""
    if not isinstance(name, ast.Name) or fill.activation != fact.site.activation:
        return False
    scope = list(ast.walk(fill.function or fill.code.tree))
    appends = [receiver(n) for n in scope if isinstance(n, ast.Call) and method_name(n) == "append"]
    reads = [
        n
        for n in scope
        if isinstance(n, ast.Name) and n.id == name.id and isinstance(n.ctx, ast.Load)
    ]
    return len(reads) == 2 and all(read is name or read in appends for read in reads)


def _fix(fact: NeedsCpu) -> Fix | None:
    site, node, trail = fact.site, fact.operand.node, fact.operand.trail
    if node is None:
        return None
    known = site.view.values().get(node, UNKNOWN)
    if known.kind == "tensor" or method_name(site.node) == "numpy":
        return Fix(
            "Move it with `.cpu()` first", "safe", tuple(_bring_home(site, node)), failure(fact)
        )
    if known.kind != "sequence":
        return None
    if trail and trail.event == "stored" and _only_filled_and_converted(trail.site, fact, node):
        edits = tuple(_bring_home(trail.site, trail.site.node))
        return Fix(
            "Fill the list with CPU tensors",
            "safe",
            edits,
            failure(fact, stop("stored", trail.site)),
        )
    if not all(item.kind == "tensor" for item in known.items.values()):
        return None
    edit = Wrap(site.code.span(node), "[item.detach().cpu() for item in __it__]")
    return Fix("Move each item with `.cpu()` first", "safe", (edit,), failure(fact))


@rule.on(NeedsCpu)
def _(fact: NeedsCpu) -> Finding | None:
    if fact.sink != "numpy" or dropped_move_home(fact):
        return None
    name = name_of(fact.site, fact.operand)
    return rule.finding(
        fact,
        fact.site.span,
        f"`{fact.name}` needs a CPU tensor, but {name} {where(fact.operand)}",
        "converted to NumPy",
        placed_by(fact.operand),
        _fix(fact),
        "call `.cpu()` on the tensor first, or `.item()` on a single number",
    )
