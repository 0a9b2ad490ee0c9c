"""`torch.load` puts each tensor back on the GPU that it was saved from, which may not be there."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis import guesses
from devfix.analysis.devices.signs import handles_devices
from devfix.analysis.index.file import index_of
from devfix.analysis.index.memory import holders
from devfix.data.edits import SetKeyword
from devfix.data.facts import BareLoad
from devfix.data.findings import Finding, Fix, Related
from devfix.data.known import UNKNOWN, Known
from devfix.data.sites import Site
from devfix.libraries.pytorch import DOWNLOADS
from devfix.planner.escapes import escaping_calls, may_keep_arguments
from devfix.planner.sharing import aliases
from devfix.planner.syntax import assigned_target, library_name
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import stop, witness

rule = Rule(__name__)

_ELSEWHERE = "where the load works today, its tensors may now land on another device"


def _holds_module(known: Known) -> bool:
    return known.kind == "module" or any(map(_holds_module, known.items.values()))


def _is_all_used_on_cpu(fact: BareLoad) -> bool:
    """A script that never mentions a GPU, and hands what it loads to no other file."""
    site, saved = fact.site, fact.saved
    is_private = site.function is None and not handles_devices(index_of(site.code).whole)
    return is_private and saved is not None and not _holds_module(saved.contents)


def _is_kept(site: Site) -> bool:
    """Whether a part of the file goes into an attribute, for uses that are out of sight."""
    return any("." in name for name in aliases(site, holders(assigned_target(site))))


def _is_worked_on(site: Site) -> bool:
    """Whether a part of the file goes into arithmetic or to other code, not just into a module."""
    names = aliases(site, holders(assigned_target(site)))
    around = site.code.enclosing(site.span)
    is_handed_on = any(
        isinstance(it, ast.Call) and it is not site.node and may_keep_arguments(site, it)
        for it in around
    )
    operands = (
        operand
        for it in ast.walk(site.function or site.code.tree)
        if isinstance(it, (ast.BinOp, ast.AugAssign))
        for operand in ast.iter_child_nodes(it)
        if isinstance(operand, ast.expr) and holders(operand) & names
    )
    values = site.view.values()
    is_operand = any(values.get(it, UNKNOWN).kind == "tensor" for it in operands)
    return is_handed_on or is_operand or any(escaping_calls(site, names))


def _location(fact: BareLoad) -> tuple[str, str | None] | None:
    """What to pass, and its risk."""
    site = fact.site
    if not (fact.direct or _is_kept(site) or _is_worked_on(site)) or _is_all_used_on_cpu(fact):
        return '"cpu"', None
    # A Mac loads its own files today, and that test would send them to the CPU.
    minds_macs = fact.on.is_mac or fact.tag == "mps" or index_of(site.code).mentions("mps")
    available = library_name(site, "torch.cuda.is_available")
    if available and not fact.machine and not minds_macs:
        return f'None if {available}() else "cpu"', None
    for name, known in site.view.scope().items():
        if known.kind == "device" and guesses.DEVICE_NAME.fullmatch(name.rpartition(".")[2]):
            return name, _ELSEWHERE
    return ('"cpu"', _ELSEWHERE) if minds_macs else None


@rule.on(BareLoad)
def _(fact: BareLoad) -> Finding:
    site, saved, location = fact.site, fact.saved, _location(fact)
    fix = None
    callee = site.view.values().get(getattr(site.node, "func", site.node), UNKNOWN)
    is_local = callee.name not in DOWNLOADS  # a proof downloads nothing
    if location is not None and is_local and len(getattr(site.node, "args", ())) < 2:
        contents = saved.contents if saved else None
        proof = witness("checkpoint", fact, [stop("loaded", site)], saved=contents)
        proof = replace(proof, tag=fact.tag)
        edit = SetKeyword(site.span, "map_location", location[0])
        fix = Fix(f"Pass `map_location={location[0]}`", (edit,), proof, location[1])
    subject = "this checkpoint is saved from a GPU, and" if saved else "a checkpoint from a GPU"
    return rule.finding(
        fact,
        site.span,
        f"{subject} cannot be loaded where that GPU is missing",
        "no `map_location`",
        [Related(saved.span, "saves GPU tensors")] if saved else [],
        fix,
        "pass `map_location`",
    )
