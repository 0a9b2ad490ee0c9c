"""Moving a stray: at its cause if nothing needs it where it is, else as near to that as is safe."""

from __future__ import annotations

import ast
from collections.abc import Callable

from devfix.analysis.index.file import index_of
from devfix.code import Span
from devfix.edits import AppendCall, Edit, Insert, SetKeyword, Wrap
from devfix.facts import SOMETIMES, Clash, Site, Step
from devfix.findings import Fix
from devfix.known import UNKNOWN, Known
from devfix.libraries import pytorch, pytorch_operations
from devfix.rules.support.devices import device_at, partner_device
from devfix.rules.support.strays import Stray, history
from devfix.rules.support.syntax import (
    enclosing_class,
    is_main_guard,
    keyword,
    method_name,
    quoted,
    receiver,
)
from devfix.rules.witness import clash_witness

_CHAINED = (
    pytorch_operations.RESHAPING | pytorch_operations.FILLING | set(pytorch.CAST_METHODS)
) - {"requires_grad_"}

# An edit with its title.
Plan = tuple[Edit, str]
Planner = Callable[[Clash], "Plan | None"]


def fix_every_use(stray: Stray, planner: Planner) -> Fix | None:
    plans = [planner(clash) for clash in stray.clashes]
    if plans[0] is None:
        return None
    edits: dict[object, Edit] = {}
    for edit, _ in filter(None, plans):
        edits.setdefault(edit.target, edit)
    return Fix(plans[0][1], "safe", tuple(edits.values()), clash_witness(*stray.clashes))


def move_stray(stray: Stray) -> Fix | None:
    return fix_every_use(stray, earliest_move)


def earliest_move(clash: Clash) -> Plan | None:
    steps = [step for step in history(clash) if _can_move_at(step)]
    for step in steps:
        device = _device_for(step, clash)
        if device is not None and (plan := _move_at(step, clash, device)):
            return plan
    return move_at_use(clash) or _copy_cuda_call(clash, steps)


def _can_move_at(step: Step) -> bool:
    site = step.site
    if step.pinned or step.detail == SOMETIMES:
        return False
    # A class attribute or a default is made on import, which should not start CUDA.
    declares = site.function is None and (
        isinstance(site.statement, ast.FunctionDef) or enclosing_class(site) is not None
    )
    return not declares and step.event not in ("moved", "dropped", "loaded", "received")


def _device_for(step: Step, clash: Clash) -> str | None:
    site, place = step.site, clash.partner.known.place
    if step.event == "batch":
        rebound = getattr(site.statement, "target", None) or site.statement
        return device_at(site, place, follow=False, stale=rebound)
    is_input = step.event in ("passed", "built") or clash.meeting == "layer"
    together = site.activation == clash.site.activation and not is_input
    found = device_at(site, place, clash.partner.node if together else None, step.event != "built")
    if found is None and together and site.statement is clash.site.statement:
        return partner_device(clash.site, clash.partner)
    return found


def _copy_cuda_call(clash: Clash, steps: list[Step]) -> Plan | None:
    """A program that names no device, and calls `.cuda()` come what may, gets one more call."""
    move = clash.partner.trail.history()[0].site if clash.partner.trail else None
    if move is None or not ast.unparse(move.node).endswith(".cuda()"):
        return None
    if index_of(move.code).mentions("is_available") or any(
        isinstance(node, (ast.If, ast.IfExp, ast.Try)) and not is_main_guard(node)
        for site in move.stack()
        for node in site.code.enclosing(site.span)
    ):
        return None
    for step in steps:
        if (plan := _move_at(step, clash, "")) and isinstance(plan[0], AppendCall):
            return AppendCall(plan[0].target, "cuda"), "Move it with `.cuda()`, like the other"
    return None


def _move_at(step: Step, clash: Clash, device: str) -> Plan | None:
    site, node = step.site, step.site.node
    if step.event == "batch":
        return _move_batch(site, device)
    if step.event == "made" and _takes_device(step):
        return _make_there(site.span, device)
    known = site.view.values().get(node, UNKNOWN)
    is_variable = isinstance(node, (ast.Name, ast.Attribute, ast.Subscript))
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
    return _append_move(site, _end_of_chain(site, node), device) if movable else None


def _end_of_chain(site: Site, node: ast.expr) -> ast.expr:
    """`torch.from_numpy(a).float()` is moved once it is cast, not before."""
    for outer in reversed(site.code.enclosing(site.code.span(node))):
        if isinstance(outer, ast.Call) and receiver(outer) is node:
            name = method_name(outer)
            if name not in _CHAINED:
                break
            node = outer
    return node


def _takes_device(step: Step) -> bool:
    node = step.site.node
    if step.detail not in pytorch.FACTORIES or keyword(node, None) or keyword(node, "device"):
        return False
    if keyword(node, "pin_memory") or keyword(node, "generator"):
        return False
    # A move after a random factory keeps the numbers that a seed gives, but not a leaf.
    return step.detail not in pytorch.RANDOM_FACTORIES or keyword(node, "requires_grad") is not None


def _make_there(factory: Span, device: str) -> Plan:
    return SetKeyword(factory, "device", device), f"Make it with `device={device}`"


def _append_move(site: Site, node: ast.expr, device: str) -> Plan:
    name = quoted(site.code, node, "it")
    return AppendCall(site.code.span(node), "to", device), f"Move {name} with `.to({device})`"


def _move_batch(site: Site, device: str) -> Plan | None:
    node, statement = site.node, site.statement
    if not isinstance(node, ast.Name) or not isinstance(node.ctx, ast.Store):
        return None
    move = f"{node.id} = {node.id}.to({device})"
    if isinstance(statement, ast.For) and node in ast.walk(statement.target):
        return Insert(site.code.span(statement.body[0]), move), f"Add `{move}`"
    if isinstance(statement, ast.Assign) and node in ast.walk(statement.targets[0]):
        return Insert(site.code.span(statement), move, after=True), f"Add `{move}`"
    return None


def _is_always_a_tensor(site: Site, node: ast.expr) -> bool:
    if isinstance(node, ast.Subscript):
        return True
    known = site.view.scope().get(ast.unparse(node), UNKNOWN)
    return known.kind == "tensor" and not known.others


def move_at_use(clash: Clash) -> Plan | None:
    """Move a copy in the operation itself, which no other use can mind."""
    site, node = clash.site, clash.stray.node
    device = partner_device(site, clash.partner)
    if node is None or device is None or clash.meeting == "update":
        return None
    known = site.view.values().get(node, UNKNOWN)
    if _may_be_none(clash, node) or not all(map(_can_be_operand, known.others)):
        return None
    origin = next(iter(history(clash)), None)
    if (
        origin is not None
        and origin.site.node is node
        and origin.event == "made"
        and _takes_device(origin)
    ):
        return _make_there(site.code.span(node), device)
    if known.kind == "tensor" or known.name == "batch":
        return _append_move(site, node, device)
    if known.kind == "sequence" and not isinstance(node, ast.GeneratorExp):
        each = f"part.to({device}) for part in __it__"
        template = f"tuple({each})" if clash.meeting == "state" else f"[{each}]"
        return Wrap(site.code.span(node), template), f"Move each part with `.to({device})`"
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
