"""The places at which a stray can be moved: along its trail from the cause, and at its use."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from devfix.edits import AppendCall, SetKeyword, Wrap
from devfix.facts import SOMETIMES, Clash, Site, Step, history
from devfix.known import UNKNOWN, Known
from devfix.libraries import pytorch, pytorch_operations, sharing
from devfix.planner.batches import move_batch
from devfix.planner.callers import provisos_for
from devfix.planner.devices import device_at, device_of, named_outright, partner_device
from devfix.planner.plans import Candidate
from devfix.planner.sharing import changes_draws, cuts_off
from devfix.planner.syntax import enclosing_class, keyword, method_name, quoted, receiver

_CHAINED = (
    pytorch_operations.RESHAPING | pytorch_operations.FILLING | set(pytorch.CAST_METHODS)
) - {"requires_grad_"}


def moves(clash: Clash) -> Iterator[Candidate]:
    yield from along_trail(clash)
    yield from at_use(clash)
    yield from like_the_partner(clash)


def along_trail(clash: Clash) -> Iterator[Candidate]:
    for step in _open_steps(clash):
        device = _device_for(step, clash)
        if device is not None and (candidate := _move_at(step, clash, device)):
            yield replace(candidate, provisos=provisos_for(step, clash, device))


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
            candidate = Candidate(title, replace(candidate.edit, method=method))
        if candidate and (arguments or isinstance(candidate.edit, AppendCall)):
            yield replace(candidate, provisos=provisos_for(step, clash, arguments))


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
    site, node = step.site, step.site.node
    if step.event == "batch":
        return move_batch(step, clash, device)
    known = site.view.values().get(node, UNKNOWN)
    if known.kind != "module" and (cuts_off(step, clash, node) or changes_draws(step, clash)):
        return None
    if step.event == "made" and _takes_device(step):
        return _make_there(site, node, device)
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
    node = step.site.node
    if step.detail not in pytorch.FACTORIES or keyword(node, None) or keyword(node, "device"):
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
    return known.kind == "tensor" and not known.others


def at_use(clash: Clash) -> Iterator[Candidate]:
    """Move a copy in the operation itself, which no other use can mind."""
    device = partner_device(clash)
    if device is not None and (candidate := _move_operand(clash, device)):
        yield replace(candidate, provisos=provisos_for(None, clash, device))


def _move_operand(clash: Clash, device: str) -> Candidate | None:
    site, node = clash.site, clash.stray.node
    if node is None or clash.meeting == "update":
        return None
    known = site.view.values().get(node, UNKNOWN)
    if _may_be_none(clash, node) or not all(map(_can_be_operand, known.others)):
        return None
    origin = next(iter(history(clash)), None)
    if origin and origin.site.node is node and origin.event == "made" and _takes_device(origin):
        return _make_there(site, node, device)
    if known.kind == "tensor" or known.name == "batch":
        return _append_move(site, node, device)
    if known.kind == "sequence" and not isinstance(node, ast.GeneratorExp):
        each = f"part.to({device}) for part in __it__"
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
    is_plain = move.activation == site.activation and not clash.stray.sometimes
    if is_plain and method_name(move.node) == "cpu":
        title = f"Move {quoted(site.code, partner, 'it')} with `.cpu()`"
        yield Candidate(title, AppendCall(site.code.span(partner), "cpu"))
    elif device := device_of(site, clash.stray):
        yield _append_move(site, partner, device)
