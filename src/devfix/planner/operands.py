"""Cures in the failing operation itself: a copy of one operand goes to the other's device."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from devfix.analysis.index.memory import holders
from devfix.analysis.index.syntax import method_name
from devfix.data.edits import AppendCall, Replace, Wrap
from devfix.data.facts import Clash, history
from devfix.data.known import UNKNOWN, Known
from devfix.data.sites import Site
from devfix.planner.callers import with_caller_provisos
from devfix.planner.devices import device_of, partner_device
from devfix.planner.factories import append_move, can_take_device, make_on_device
from devfix.planner.kinds import (
    caller_may_pass_a_number,
    may_be_pair_or_tensor,
    may_become_a_number,
)
from devfix.planner.plans import Candidate
from devfix.planner.syntax import fresh_name, is_pure, library_name, quoted, source_of
from devfix.planner.writes import is_stored_into, overwrites_its_input

_OVERWRITES = "the module changes its input in place, and would now change a copy"


def at_use(clash: Clash) -> Iterator[Candidate]:
    """Move a copy in the operation itself, which no other use can mind."""
    device = partner_device(clash)
    node = clash.stray.node
    if device is None or node is None or clash.meeting == "update":
        return
    if is_stored_into(clash.site, node):
        return
    if candidate := _move_operand(clash, node, device):
        risk = _OVERWRITES if is_changed_by_its_use(clash) else None
        yield with_caller_provisos(replace(candidate, risk=risk), None, clash, device)
    if caller_may_pass_a_number(clash.site, node) or may_become_a_number(clash.site, node):
        yield from _move_if_tensor(clash, node, device)


def _move_operand(clash: Clash, node: ast.expr, device: str) -> Candidate | None:
    site = clash.site
    known = site.view.values().get(node, UNKNOWN)
    if may_become_a_number(site, node):
        return None
    if _may_be_none(clash, node) or not all(map(_can_be_operand, known.others)):
        return None
    origin = next(iter(history(clash)), None)
    if origin and origin.site.node is node and origin.event == "made" and can_take_device(origin):
        return make_on_device(site, node, device)
    if clash.meeting == "state" and may_be_pair_or_tensor(site, node):
        return _move_either_state(site, node, device)
    if known.kind == "tensor" or known.name == "batch":
        return append_move(site, node, device)
    if known.kind == "sequence" and not isinstance(node, ast.GeneratorExp):
        each = _each_part_moved(device)
        template = f"tuple({each})" if clash.meeting == "state" else f"[{each}]"
        edit = Wrap(site.code.span(node), template)
        return Candidate(f"Move each part with `.to({device})`", edit)
    return None


def _each_part_moved(device: str) -> str:
    part = fresh_name("part", device)
    return f"{part}.to({device}) for {part} in __it__"


def _move_either_state(site: Site, node: ast.expr, device: str) -> Candidate | None:
    is_tensor, text = library_name(site, "torch.is_tensor"), source_of(site, node)
    if is_tensor is None or not is_pure(node):
        return None
    template = f"{text}.to({device}) if {is_tensor}({text}) else tuple({_each_part_moved(device)})"
    title = f"Move it, or each part of it, with `.to({device})`"
    return Candidate(title, Wrap(site.code.span(node), template))


def _move_if_tensor(clash: Clash, node: ast.expr, device: str) -> Iterator[Candidate]:
    site = clash.site
    is_tensor, text = library_name(site, "torch.is_tensor"), source_of(site, node)
    if is_tensor is None or not is_pure(node):
        return
    edit = Replace(site.code.span(node), f"{text}.to({device}) if {is_tensor}({text}) else {text}")
    candidate = Candidate(f"Move it with `.to({device})` if it is a tensor", edit)
    yield with_caller_provisos(candidate, None, clash, device)


def _can_be_operand(other: Known) -> bool:
    """Another value that the operand may have either has `.to`, or fails there as it is."""
    return other.kind == "tensor" or (other.kind == "constant" and other.value is None)


def _may_be_none(clash: Clash, node: ast.expr) -> bool:
    """Whether the operand is an optional argument that is not given on every path."""
    call = clash.site.node
    if not isinstance(call, ast.Call) or not isinstance(node, (ast.Name, ast.Attribute)):
        return False
    optional = clash.meeting in ("state", "weight") or node in call.args[2:]
    if not optional and not any(each.value is node and each.arg for each in call.keywords):
        return False
    known = clash.site.view.scope().get(ast.unparse(node), UNKNOWN)
    return clash.stray.sometimes or bool(known.others) or known.kind not in ("tensor", "sequence")


def is_changed_by_its_use(clash: Clash) -> bool:
    site, node = clash.site, clash.stray.node
    if node is None or not holders(node):
        return False
    return is_stored_into(site, node) or (clash.meeting == "layer" and overwrites_its_input(site))


def index_to_cpu(clash: Clash) -> Iterator[Candidate]:
    """A table that is written through its index has to stay where its other uses see it."""
    site, table, index = clash.site, clash.stray.node, clash.partner.node
    if clash.meeting != "index" or table is None or index is None:
        return
    known = site.view.values().get(index, UNKNOWN)
    is_sure = known.kind == "tensor" and not (known.others or known.doubtful)
    if is_sure and is_stored_into(site, table):
        title = f"Move {quoted(site.code, index, 'the index')} with `.cpu()`"
        yield Candidate(title, AppendCall(site.code.span(index), "cpu"))


def partner_to_stray(clash: Clash) -> Iterator[Candidate]:
    """The stray was sent to the CPU on purpose, so the other operand joins it there."""
    site, partner, move = clash.site, clash.partner.node, history(clash)[0].site
    known = site.view.values().get(partner, UNKNOWN) if partner else UNKNOWN
    if partner is None or known.kind != "tensor" or known.others or clash.meeting != "combine":
        return
    if may_become_a_number(site, partner) or is_stored_into(site, partner):
        return
    is_plain = move.activation == site.activation and not clash.stray.sometimes
    if is_plain and method_name(move.node) == "cpu":
        title = f"Move {quoted(site.code, partner, 'it')} with `.cpu()`"
        yield Candidate(title, AppendCall(site.code.span(partner), "cpu"))
    elif device := device_of(site, clash.stray):
        yield append_move(site, partner, device)
