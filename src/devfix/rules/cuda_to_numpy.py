"""NumPy is given a tensor that is on the GPU."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis.index.syntax import method_name, receiver
from devfix.data.edits import AppendCall, Edit, Replace, Wrap
from devfix.data.facts import NeedsCpu
from devfix.data.findings import Finding, Fix
from devfix.data.known import UNKNOWN
from devfix.data.sites import Site
from devfix.libraries import sharing
from devfix.planner.kinds import is_given
from devfix.planner.syntax import is_pure, library_name, loads_of, receivers_of, source_of
from devfix.planner.writes import relies_on_sharing, unless_written_by_a_helper
from devfix.rules.support.kinds import for_every_kind
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import dropped_move_home, name_of, placed_by, where
from devfix.rules.support.witness import failure, stop

rule = Rule(__name__)

_SHARED = "on the CPU the array shares the tensor's memory, and a copy would miss the writes"


def _if_tensor(site: Site, name: str) -> str | None:
    is_tensor = library_name(site, "torch.is_tensor")
    return is_tensor and f"{name}.detach().cpu() if {is_tensor}({name}) else {name}"


def _may_be_other(site: Site, node: ast.expr) -> bool:
    """Whether it may be a number, a list or an array, on another path or for another caller."""
    known = site.view.values().get(node, UNKNOWN)
    is_open = is_given(site, node) and known.doubtful
    return known.kind != "tensor" or bool(known.others) or is_open


def _to_cpu_if_tensor(site: Site, node: ast.expr) -> list[Edit]:
    guarded = _if_tensor(site, source_of(site, node)) if is_pure(node) else None
    return [Replace(site.code.span(node), guarded)] if guarded else []


def _to_cpu(site: Site, node: ast.expr) -> list[Edit]:
    is_receiver = receiver(site.node) is node
    if not is_receiver and _may_be_other(site, node):
        return _to_cpu_if_tensor(site, node)
    # `.cpu()` alone leaves a tensor that needs gradients, which NumPy refuses too.
    methods = ["cpu"] if _is_detached(node) else ["detach", "cpu"]
    return [AppendCall(site.code.span(node), method) for method in methods]


def _is_detached(node: ast.expr) -> bool:
    match node:
        case ast.Attribute(owner, name) | ast.Call(ast.Attribute(owner, name)):
            return name in sharing.WITHOUT_GRADIENTS or _is_detached(owner)
        case ast.Subscript(owner):
            return _is_detached(owner)
    return False


def _only_filled_and_converted(fill: Site, fact: NeedsCpu, name: ast.expr) -> bool:
    """Whether the list has no use but this conversion, so that it can hold CPU tensors."""
    if not isinstance(name, ast.Name) or fill.activation != fact.site.activation:
        return False
    body = fill.function or fill.code.tree
    appends, reads = receivers_of(body, "append"), loads_of(body, name.id)
    return len(reads) == 2 and all(read is name or read in appends for read in reads)


def _move_tensor(fact: NeedsCpu, node: ast.expr) -> Fix | None:
    site = fact.site
    if not (edits := tuple(_to_cpu(site, node))):
        return None
    risk = _SHARED if relies_on_sharing(site, node) else None
    fix = Fix("Move it with `.cpu()` first", edits, failure(fact), risk)
    if not risk and (provisos := unless_written_by_a_helper(site, node)):
        fix = replace(fix, provisos=provisos, otherwise=replace(fix, risk=_SHARED))
    if receiver(site.node) is node or _may_be_other(site, node):
        return fix
    guarded = tuple(_to_cpu_if_tensor(site, node))
    either = replace(fix, edits=guarded) if guarded else None
    return for_every_kind(site, node, "tensor", fix, either)


def _fix(fact: NeedsCpu) -> Fix | None:
    site, node, trail = fact.site, fact.operand.node, fact.operand.trail
    if node is None:
        return None
    known = site.view.values().get(node, UNKNOWN)
    if known.kind == "tensor" or method_name(site.node) == "numpy":
        return _move_tensor(fact, node)
    if known.kind != "sequence":
        return None
    fill = trail.site if trail and trail.event == "stored" else None
    is_private = fill is not None and _only_filled_and_converted(fill, fact, node)
    if fill and is_private and (edits := tuple(_to_cpu(fill, fill.node))):
        return Fix("Fill the list with CPU tensors", edits, failure(fact, stop("stored", fill)))
    items = known.items.values()
    if known.others or any(item.kind in ("sequence", "mapping") for item in items):
        return None
    # One item stands for all of a list that has grown, so the others may be numbers.
    is_uniform = "*" not in known.items and all(
        it.kind == "tensor" and not it.others for it in items
    )
    each = "item.detach().cpu()" if is_uniform else _if_tensor(site, "item")
    edit = Wrap(site.code.span(node), f"[{each} for item in __it__]")
    plain = Fix("Move each item with `.cpu()` first", (edit,), failure(fact))
    return for_every_kind(site, node, "sequence", plain, None) if each else None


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
