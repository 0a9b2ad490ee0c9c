"""Whether the call that makes a tensor can be told its device, and the edits that place it."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import keyword, method_name, receiver
from devfix.data.edits import AppendCall, SetKeyword
from devfix.data.known import UNKNOWN
from devfix.data.sites import Site, Step
from devfix.libraries import pytorch, pytorch_operations, sharing
from devfix.planner.plans import Candidate
from devfix.planner.syntax import quoted

_CHAINED = (
    pytorch_operations.RESHAPING | pytorch_operations.FILLING | set(pytorch.CAST_METHODS)
) - {"requires_grad_"}


def method_chain(site: Site, node: ast.expr) -> list[ast.expr]:
    """`torch.from_numpy(a).float()` is moved once it is cast, not before."""
    links = [node]
    for outer in reversed(site.code.enclosing(site.code.span(node))):
        if isinstance(outer, ast.Call) and receiver(outer) is links[-1]:
            if method_name(outer) not in _CHAINED:
                break
            links.append(outer)
    return links


def can_take_device(step: Step) -> bool:
    return keyword(step.site.node, "device") is None and _can_be_made_elsewhere(step)


def unset_device(step: Step) -> ast.Name | None:
    """The variable that a factory has for its `device`, if that is `None`."""
    given = keyword(step.site.node, "device")
    if not isinstance(given, ast.Name) or not _can_be_made_elsewhere(step):
        return None
    known = step.site.view.scope().get(given.id, UNKNOWN)
    return given if known.kind == "constant" and known.value is None else None


def device_unless_given(site: Site, unset: ast.Name, device: str) -> str:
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
    is_filled = any(
        method_name(link) in sharing.DRAWING for link in method_chain(step.site, node)[1:]
    )
    is_random = step.detail in pytorch.RANDOM_FACTORIES or is_filled
    return not is_random or keyword(node, "requires_grad") is not None


def make_on_device(site: Site, factory: ast.expr, device: str) -> Candidate:
    edit = SetKeyword(site.code.span(factory), "device", device)
    return Candidate(f"Make it with `device={device}`", edit)


def append_move(site: Site, node: ast.expr, device: str) -> Candidate:
    title = f"Move {quoted(site.code, node, 'it')} with `.to({device})`"
    return Candidate(title, AppendCall(site.code.span(node), "to", device))
