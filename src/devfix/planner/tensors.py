"""The steps of its trail at which a stray can be moved, from its cause onwards."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from devfix.analysis.index.memory import holders
from devfix.analysis.index.syntax import keyword, method_name
from devfix.data.edits import AppendCall, Edit
from devfix.data.facts import Clash, InCollective, history
from devfix.data.known import UNKNOWN
from devfix.data.sites import SOMETIMES, Site, Step
from devfix.libraries import pytorch
from devfix.planner.backends import is_always_nccl
from devfix.planner.batches import move_batch
from devfix.planner.callers import for_one_device, provisos_for, with_caller_provisos
from devfix.planner.control_flow import always_leads_to, is_avoidable
from devfix.planner.devices import device_at, partner_device, unguarded_gpu_move
from devfix.planner.draws import (
    OTHER_NUMBERS,
    changes_draws,
    is_initialised_after,
    is_initialised_elsewhere,
)
from devfix.planner.factories import (
    append_move,
    can_take_device,
    device_unless_given,
    make_on_device,
    method_chain,
    unset_device,
)
from devfix.planner.kinds import may_become_a_number
from devfix.planner.operands import at_use, index_to_cpu, is_changed_by_its_use
from devfix.planner.plans import Candidate
from devfix.planner.ranks import local_rank_at
from devfix.planner.sharing import breaks_sharing
from devfix.planner.syntax import enclosing_class
from devfix.planner.writes import COPIED, copies_what_it_was_given


def moves(clash: Clash) -> Iterator[Candidate]:
    yield from along_trail(clash)
    yield from at_use(clash)
    yield from like_the_partner(clash)
    yield from index_to_cpu(clash)


def along_trail(clash: Clash) -> Iterator[Candidate]:
    for step in _open_steps(clash):
        device = _device_for(step, clash)
        if device is not None and (candidate := _move_at(step, clash, device)):
            yield with_caller_provisos(candidate, step, clash, device)


def like_the_partner(clash: Clash) -> Iterator[Candidate]:
    """A program that names its GPU outright, come what may, gets one more such move."""
    move = unguarded_gpu_move(clash.partner)
    if move is None:
        return
    site, method, arguments = move
    running = {call.activation for call in site.stack()}
    for step in sorted(_open_steps(clash), key=lambda it: it.site.activation not in running):
        candidate = _move_at(step, clash, arguments)
        if candidate and isinstance(candidate.edit, AppendCall):
            title = f"Move it with `.{method}({arguments})`, like the other"
            candidate = replace(candidate, title=title, edit=replace(candidate.edit, method=method))
        if candidate and (arguments or isinstance(candidate.edit, AppendCall)):
            candidate = for_one_device(candidate, step.site, clash)
            provisos = candidate.provisos + provisos_for(step, clash, arguments)
            yield replace(candidate, provisos=provisos)


def onto_own_gpu(clash: InCollective) -> Iterator[Candidate]:
    """For a rank that has no variable for its device."""
    for step in _open_steps(clash):
        device = '"cuda"' if clash.has_chosen else local_rank_at(step.site, clash.local_names)
        if device and (candidate := _move_at(step, clash, device)):
            # A program of one process may make the tensor, and spare itself the collective.
            fails_anyway = is_always_nccl(clash.start) and always_leads_to(step.site, clash.site)
            risk = None if fails_anyway else "a run on the CPU has no such device"
            yield replace(candidate, risk=candidate.risk or risk)


def _open_steps(clash: Clash) -> Iterator[Step]:
    for step in history(clash):
        site = step.site
        # A class attribute or a default is made on import, which should not start CUDA.
        declares = site.function is None and (
            isinstance(site.statement, ast.FunctionDef) or enclosing_class(site) is not None
        )
        is_movable = step.event not in ("moved", "dropped", "loaded", "received")
        if is_movable and not (declares or step.pinned or step.refuted or step.detail == SOMETIMES):
            yield step


def _device_for(step: Step, clash: Clash) -> str | None:
    site, place = step.site, clash.partner.known.place
    if step.event == "batch":
        rebound = getattr(site.statement, "target", None) or site.statement
        return device_at(site, place, follow=False, stale=rebound)
    is_input = step.event in ("passed", "built") or clash.meeting == "layer"
    together = site.activation == clash.site.activation and not is_input
    found = device_at(site, place, clash.partner.node if together else None, step.event != "built")
    if found is None and together and site.statement is clash.site.statement:
        return partner_device(clash)
    return found


def _move_at(step: Step, clash: Clash, device: str) -> Candidate | None:
    candidate = _edit_at(step, clash, device)
    if candidate is not None and _draws_otherwise(step, clash):
        return replace(candidate, risk=OTHER_NUMBERS)
    if candidate is not None and copies_what_it_was_given(clash):
        return replace(candidate, risk=COPIED)
    return candidate


def _draws_otherwise(step: Step, clash: Clash) -> bool:
    site = step.site
    if site.view.values().get(site.node, UNKNOWN).kind == "module":
        return is_avoidable(step, clash) and (
            is_initialised_after(site) or is_initialised_elsewhere(step, clash)
        )
    is_drawn_there = step.detail in pytorch.RANDOM_FACTORIES and can_take_device(step)
    return is_avoidable(step, clash) if is_drawn_there else changes_draws(step, clash)


def _edit_at(step: Step, clash: Clash, device: str) -> Candidate | None:
    site, node = step.site, step.site.node
    if step.event == "batch":
        return move_batch(step, clash, device)
    known = site.view.values().get(node, UNKNOWN)
    is_written = bool(holders(node)) and is_changed_by_its_use(clash)
    if known.kind != "module" and (is_written or breaks_sharing(step, clash, node)):
        return None
    if step.event == "made" and can_take_device(step):
        return make_on_device(site, node, device)
    if step.event == "made" and (unset := unset_device(step)):
        return make_on_device(site, node, device_unless_given(site, unset, device))
    is_variable = isinstance(node, (ast.Name, ast.Attribute, ast.Subscript))
    is_variable = is_variable and step.event != "returned"  # `model(x)[0]` is only a result
    if known.others:
        movable = False
    elif known.kind == "module":
        movable = not is_variable
    elif known.kind == "tensor":
        # A copy would not see in-place changes, nor could a parameter's copy be trained.
        copy_will_do = not is_variable or (step.event == "passed" and clash.meeting != "update")
        movable = copy_will_do and not known.parameter and not keyword(node, "requires_grad")
        movable = movable and (not is_variable or _is_always_a_tensor(site, node))
    else:
        movable = known.name == "batch" and not is_variable
    return append_move(site, method_chain(site, node)[-1], device) if movable else None


def move_at_birth(step: Step, device: str) -> Edit:
    """For a new tensor whose every use is to be on the device, so that no other can mind."""
    site, node = step.site, step.site.node
    links = method_chain(site, node)
    # MPS would refuse a float64 tensor that is only about to be cast.
    is_cast = any(method_name(link) in pytorch.CAST_METHODS for link in links[1:])
    if keyword(node, "requires_grad") or (can_take_device(step) and not is_cast):
        return make_on_device(site, node, device).edit
    return append_move(site, links[-1], device).edit


def _is_always_a_tensor(site: Site, node: ast.expr) -> bool:
    if isinstance(node, ast.Subscript):
        return not may_become_a_number(site, node)
    known = site.view.scope().get(ast.unparse(node), UNKNOWN)
    return known.kind == "tensor" and not known.others and not may_become_a_number(site, node)
