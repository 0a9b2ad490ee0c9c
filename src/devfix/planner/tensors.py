"""The places at which a stray can be moved: along its trail from the cause, and at its use."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from devfix.analysis.index.memory import holders
from devfix.analysis.index.syntax import keyword, receiver
from devfix.data.edits import AppendCall, Edit, Replace, SetKeyword, Wrap
from devfix.data.facts import Clash, InCollective, history
from devfix.data.known import UNKNOWN, Known
from devfix.data.sites import SOMETIMES, Site, Step
from devfix.libraries import pytorch, pytorch_operations, sharing
from devfix.planner.batches import move_batch
from devfix.planner.callers import provisos_for, seen_callers_only
from devfix.planner.devices import device_at, device_of, named_outright, partner_device
from devfix.planner.draws import (
    OTHER_NUMBERS,
    changes_draws,
    is_avoidable,
    is_initialised_after,
    is_initialised_elsewhere,
)
from devfix.planner.kinds import could_be_a_number, is_a_callback, is_set_to_a_number
from devfix.planner.plans import Candidate
from devfix.planner.ranks import always_leads_to, is_always_nccl, local_rank_at
from devfix.planner.sharing import cuts_off
from devfix.planner.syntax import (
    enclosing_class,
    fresh_name,
    is_pure,
    library_name,
    method_name,
    quoted,
    source_of,
)
from devfix.planner.writes import (
    COPIED,
    copies_what_it_was_given,
    is_stored_into,
    overwrites_its_input,
)

_CHAINED = (
    pytorch_operations.RESHAPING | pytorch_operations.FILLING | set(pytorch.CAST_METHODS)
) - {"requires_grad_"}
_OVERWRITES = "the module changes its input in place, and would now change a copy"
_NO_TENSOR = "another caller may pass a number, which has no device"


def moves(clash: Clash) -> Iterator[Candidate]:
    yield from along_trail(clash)
    yield from at_use(clash)
    yield from like_the_partner(clash)
    yield from _bring_index_home(clash)


def along_trail(clash: Clash) -> Iterator[Candidate]:
    for step in _open_steps(clash):
        device = _device_for(step, clash)
        if device is not None and (candidate := _move_at(step, clash, device)):
            yield _for_callers(candidate, step, clash, device)


def _for_callers(candidate: Candidate, step: Step | None, clash: Clash, device: str) -> Candidate:
    """The candidate, with what it takes for granted of the callers that were not seen."""
    site = step.site if step else clash.site
    provisos = provisos_for(step, clash, device)
    owner = ast.Name(device.removesuffix(".device")) if device.endswith(".device") else None
    moved = step.site.node if step else clash.stray.node
    is_guarded = isinstance(candidate.edit, Replace)
    if could_be_a_number(site, owner) or (could_be_a_number(site, moved) and not is_guarded):
        provisos += seen_callers_only(site)
        if is_a_callback(site):
            candidate = replace(candidate, risk=_NO_TENSOR)
    return replace(candidate, provisos=provisos)


def like_the_partner(clash: Clash) -> Iterator[Candidate]:
    """A program that names its GPU outright, come what may, gets one more such move."""
    move = named_outright(clash.partner)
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
            yield replace(candidate, provisos=provisos_for(step, clash, arguments))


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
    is_drawn_there = step.detail in pytorch.RANDOM_FACTORIES and _takes_device(step)
    return is_avoidable(step, clash) if is_drawn_there else changes_draws(step, clash)


def _edit_at(step: Step, clash: Clash, device: str) -> Candidate | None:
    site, node = step.site, step.site.node
    if step.event == "batch":
        return move_batch(step, clash, device)
    known = site.view.values().get(node, UNKNOWN)
    is_written = bool(holders(node)) and _is_changed_by_its_use(clash)
    if known.kind != "module" and (is_written or cuts_off(step, clash, node)):
        return None
    if step.event == "made" and _takes_device(step):
        return _make_there(site, node, device)
    if step.event == "made" and (unset := _unset_device(step)):
        return _make_there(site, node, _in_place_of(site, unset, device))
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
    return _append_move(site, _chain(site, node)[-1], device) if movable else None


def move_at_birth(step: Step, device: str) -> Edit:
    """For a new tensor whose every use is to be on the device, so that no other can mind."""
    site, node = step.site, step.site.node
    links = _chain(site, node)
    # MPS would refuse a float64 tensor that is only about to be cast.
    is_cast = any(method_name(link) in pytorch.CAST_METHODS for link in links[1:])
    if keyword(node, "requires_grad") or (_takes_device(step) and not is_cast):
        return _make_there(site, node, device).edit
    return _append_move(site, links[-1], device).edit


def _chain(site: Site, node: ast.expr) -> list[ast.expr]:
    """`torch.from_numpy(a).float()` is moved once it is cast, not before."""
    links = [node]
    for outer in reversed(site.code.enclosing(site.code.span(node))):
        if isinstance(outer, ast.Call) and receiver(outer) is links[-1]:
            if method_name(outer) not in _CHAINED:
                break
            links.append(outer)
    return links


def _takes_device(step: Step) -> bool:
    return keyword(step.site.node, "device") is None and _can_be_made_elsewhere(step)


def _unset_device(step: Step) -> ast.Name | None:
    """The variable that a factory has for its `device`, if that is `None`."""
    given = keyword(step.site.node, "device")
    if not isinstance(given, ast.Name) or not _can_be_made_elsewhere(step):
        return None
    known = step.site.view.scope().get(given.id, UNKNOWN)
    return given if known.kind == "constant" and known.value is None else None


def _in_place_of(site: Site, unset: ast.Name, device: str) -> str:
    """A parameter that nothing else reads is to keep its effect."""
    names = (it for it in ast.walk(site.function or site.code.tree) if isinstance(it, ast.Name))
    is_read_elsewhere = any(it.id == unset.id and it is not unset for it in names)
    return device if is_read_elsewhere else f"{device} if {unset.id} is None else {unset.id}"


def _can_be_made_elsewhere(step: Step) -> bool:
    node = step.site.node
    if step.detail not in pytorch.FACTORIES or keyword(node, None):
        return False
    if keyword(node, "pin_memory") or keyword(node, "generator"):
        return False
    # A move after a random draw keeps the numbers that a seed gives, but not a leaf.
    is_filled = any(method_name(link) in sharing.DRAWING for link in _chain(step.site, node)[1:])
    is_random = step.detail in pytorch.RANDOM_FACTORIES or is_filled
    return not is_random or keyword(node, "requires_grad") is not None


def _make_there(site: Site, factory: ast.expr, device: str) -> Candidate:
    edit = SetKeyword(site.code.span(factory), "device", device)
    return Candidate(f"Make it with `device={device}`", edit)


def _append_move(site: Site, node: ast.expr, device: str) -> Candidate:
    title = f"Move {quoted(site.code, node, 'it')} with `.to({device})`"
    return Candidate(title, AppendCall(site.code.span(node), "to", device))


def _is_always_a_tensor(site: Site, node: ast.expr) -> bool:
    if isinstance(node, ast.Subscript):
        return True
    known = site.view.scope().get(ast.unparse(node), UNKNOWN)
    return known.kind == "tensor" and not known.others and not is_set_to_a_number(site, node)


def _is_changed_by_its_use(clash: Clash) -> bool:
    site, node = clash.site, clash.stray.node
    if node is None or not holders(node):
        return False
    return is_stored_into(site, node) or (clash.meeting == "layer" and overwrites_its_input(site))


def at_use(clash: Clash) -> Iterator[Candidate]:
    """Move a copy in the operation itself, which no other use can mind."""
    device = partner_device(clash)
    node = clash.stray.node
    if device is None or node is None or clash.meeting == "update":
        return
    if is_stored_into(clash.site, node):
        return
    if candidate := _move_operand(clash, node, device):
        risk = _OVERWRITES if _is_changed_by_its_use(clash) else None
        yield _for_callers(replace(candidate, risk=risk), None, clash, device)
    if could_be_a_number(clash.site, node) or is_set_to_a_number(clash.site, node):
        yield from _move_if_tensor(clash, node, device)


def _move_if_tensor(clash: Clash, node: ast.expr, device: str) -> Iterator[Candidate]:
    site = clash.site
    is_tensor, text = library_name(site, "torch.is_tensor"), source_of(site, node)
    if is_tensor is None or not is_pure(node):
        return
    edit = Replace(site.code.span(node), f"{text}.to({device}) if {is_tensor}({text}) else {text}")
    candidate = Candidate(f"Move it with `.to({device})` if it is a tensor", edit)
    yield _for_callers(candidate, None, clash, device)


def _bring_index_home(clash: Clash) -> Iterator[Candidate]:
    """A table that is written through its index has to stay where its other uses see it."""
    site, table, index = clash.site, clash.stray.node, clash.partner.node
    if clash.meeting != "index" or table is None or index is None:
        return
    known = site.view.values().get(index, UNKNOWN)
    is_sure = known.kind == "tensor" and not (known.others or known.doubtful)
    if is_sure and is_stored_into(site, table):
        title = f"Move {quoted(site.code, index, 'the index')} with `.cpu()`"
        yield Candidate(title, AppendCall(site.code.span(index), "cpu"))


def _move_operand(clash: Clash, node: ast.expr, device: str) -> Candidate | None:
    site = clash.site
    known = site.view.values().get(node, UNKNOWN)
    if is_set_to_a_number(site, node):
        return None
    if _may_be_none(clash, node) or not all(map(_can_be_operand, known.others)):
        return None
    origin = next(iter(history(clash)), None)
    if origin and origin.site.node is node and origin.event == "made" and _takes_device(origin):
        return _make_there(site, node, device)
    if known.kind == "tensor" or known.name == "batch":
        return _append_move(site, node, device)
    if known.kind == "sequence" and not isinstance(node, ast.GeneratorExp):
        part = fresh_name("part", device)
        each = f"{part}.to({device}) for {part} in __it__"
        template = f"tuple({each})" if clash.meeting == "state" else f"[{each}]"
        edit = Wrap(site.code.span(node), template)
        return Candidate(f"Move each part with `.to({device})`", edit)
    return None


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


def bring_partner_home(clash: Clash) -> Iterator[Candidate]:
    """The stray was sent to the CPU on purpose, so the other operand joins it there."""
    site, partner, move = clash.site, clash.partner.node, history(clash)[0].site
    known = site.view.values().get(partner, UNKNOWN) if partner else UNKNOWN
    if partner is None or known.kind != "tensor" or known.others or clash.meeting != "combine":
        return
    if is_set_to_a_number(site, partner) or is_stored_into(site, partner):
        return
    is_plain = move.activation == site.activation and not clash.stray.sometimes
    if is_plain and method_name(move.node) == "cpu":
        title = f"Move {quoted(site.code, partner, 'it')} with `.cpu()`"
        yield Candidate(title, AppendCall(site.code.span(partner), "cpu"))
    elif device := device_of(site, clash.stray):
        yield _append_move(site, partner, device)
