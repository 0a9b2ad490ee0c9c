"""Finding an expression for a device that is in scope, and right on every machine."""

from __future__ import annotations

import ast

from devfix import pytorch
from devfix.facts import Operand, Site
from devfix.known import Known, Place
from devfix.rules.support.syntax import is_pure, source_of


def _agrees(known: Known, place: Place) -> bool:
    if known.place is None or known.place.kind != place.kind:
        return False
    if known.place.source and known.place.source == place.source:
        return True
    # A device may name this GPU even where the program would use the CPU; a tensor cannot.
    sure_index = place.kind == "gpu" and place.index is not None and known.place == place
    return sure_index and (known.kind != "device" or not place.source)


def _expression(name: str, known: Known) -> tuple[int, str] | None:
    """How to get a device from a value, and how much a reader would like it (0 is most)."""
    if known.kind == "device":
        return 1, name
    if known.kind == "tensor" and not known.doubtful:
        return 2, f"{name}.device"
    if known.kind == "module" and known.parameter:
        if known.name in pytorch.WEIGHTED_LAYERS - pytorch.LAYERS_WITHOUT_WEIGHT_ATTRIBUTE:
            return 3, f"{name}.weight.device"
        return 4, f"next({name}.parameters()).device"
    return None


def device_at(site: Site, place: Place | None, partner: ast.expr | None = None) -> str | None:
    """An expression for `place`. One that is part of `partner` is preferred."""
    if place is None:
        return None
    parts = ast.walk(partner) if partner is not None else ()
    near = {ast.unparse(node) for node in parts if isinstance(node, (ast.Name, ast.Attribute))}
    options = []
    for position, (name, known) in enumerate(site.view.scope().items()):
        if _agrees(known, place) and (found := _expression(name, known)):
            rank, text = found
            rank = 0 if name in near and rank == 2 else rank
            options.append((rank, name not in near, name.count("."), position, text))
    return min(options)[-1] if options else None


def partner_device(site: Site, partner: Operand) -> str | None:
    """An expression for the partner's device, in the operation that it takes part in."""
    node = partner.node
    found = device_at(site, partner.known.place, node)
    if node is None or not is_pure(node):
        return found
    is_tensor = (known := site.view.values().get(node)) is not None and known.kind == "tensor"
    if is_tensor and (found is None or isinstance(node, (ast.Name, ast.Attribute))):
        text = source_of(site, node)
        simple = isinstance(node, (ast.Name, ast.Attribute, ast.Subscript))
        return f"{text}.device" if simple else f"({text}).device"
    return found


def name_in_scope(site: Site, wanted: Known) -> str | None:
    """The name that the code at `site` has for a module or an optimizer."""
    names = [
        n for n, k in site.view.scope().items() if k.identity and k.identity == wanted.identity
    ]
    return min(names, key=lambda name: name.count("."), default=None)
