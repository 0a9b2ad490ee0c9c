"""`DistributedDataParallel` moves the inputs to its GPU, and leaves the module where it is."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import method_name, passed
from devfix.data.edits import AppendCall, Edit, ReplaceMethod
from devfix.data.facts import MisplacedReplica
from devfix.data.findings import Finding, Fix, Related
from devfix.data.known import CPU
from devfix.data.sites import Site
from devfix.planner.backends import is_always_nccl
from devfix.planner.control_flow import always_leads_to
from devfix.planner.devices import device_at
from devfix.planner.syntax import is_pure, source_of
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import on_a_rank, stop

rule = Rule(__name__)

_ON_GLOO = "on gloo the module may be trained on the CPU today"


def _listed_gpu(site: Site) -> str | None:
    given = passed(site.node, 1, "device_ids")
    match given:
        case ast.List([only]) if is_pure(only) or method_name(only) == "current_device":
            return source_of(site, only)
    return None


def _can_name(move: Site, site: Site, gpu: str) -> bool:
    """Whether a bare `.cuda()` can be told the GPU where it stands."""
    is_bare = method_name(move.node) == "cuda" and ast.unparse(move.node).endswith("()")
    names = {it.id for it in ast.walk(ast.parse(gpu)) if isinstance(it, ast.Name)}
    stored = (
        it
        for it in ast.walk(site.function or site.code.tree)
        if isinstance(it, (ast.Name, ast.Attribute)) and isinstance(it.ctx, ast.Store)
    )
    is_set_later = any(
        ast.unparse(it) in {*names, gpu} and it.lineno >= move.node.lineno for it in stored
    )
    return is_bare and always_leads_to(move, site) and not is_set_later


def _fix(fact: MisplacedReplica) -> Fix | None:
    site, move = fact.site, fact.move
    module = passed(site.node, 0, "module")
    gpu = _listed_gpu(site) or device_at(site, fact.wanted, module, follow=False)
    if module is None or gpu is None:
        return None
    stops = [stop("moved", move)] if move and move.activation == site.activation else []
    edit: Edit = AppendCall(site.code.span(module), "to", gpu)
    if move and _can_name(move, site, gpu):
        edit = ReplaceMethod(move.span, "cuda", gpu)
    works_on_gloo = fact.place == CPU and not _listed_gpu(site) and not is_always_nccl(fact.start)
    proof = on_a_rank("wrapped", fact, [*stops, stop("fails", site)], {gpu: 1})
    return Fix(f"Put the module on `{gpu}`", (edit,), proof, _ON_GLOO if works_on_gloo else None)


@rule.on(MisplacedReplica)
def _(fact: MisplacedReplica) -> Finding:
    where = "the CPU" if fact.place == CPU else f"GPU {fact.place.index}"
    need = "needs it on a GPU" if fact.place == CPU else "sends its inputs to another"
    return rule.finding(
        fact,
        fact.site.span,
        f"the module is on {where}, and `DistributedDataParallel` {need}",
        f"wraps a module on {where}",
        [Related(fact.move.span, "puts it there")] if fact.move else [],
        _fix(fact),
        "move the module to the rank's GPU before it is wrapped",
    )
