"""Finding an expression for a device that is in scope, and right on every machine."""

from __future__ import annotations

import ast

from devfix.facts import Operand, Site
from devfix.known import UNKNOWN, Known, Place, device_expression
from devfix.rules.support.syntax import is_pure, source_of


def _agrees(known: Known, place: Place) -> bool:
    if known.place is None or known.place.kind != place.kind:
        return False
    if known.place.source and known.place.source == place.source:
        return True
    # A device may name this GPU even where the program would use the CPU; a tensor cannot.
    sure_index = place.kind == "gpu" and place.index is not None and known.place == place
    return sure_index and (known.kind != "device" or not place.source)


def device_at(
    site: Site,
    place: Place | None,
    partner: ast.expr | None = None,
    follow: bool = True,
    stale: ast.AST | None = None,
) -> str | None:
    """An expression for `place`. A part of `partner` is best; `follow` puts tensors before globals.

    Names that `stale` assigns will have another value where the expression is to stand.
    """
    if place is None:
        return None
    parts = ast.walk(partner) if partner is not None else ()
    near = {ast.unparse(node) for node in parts if isinstance(node, (ast.Name, ast.Attribute))}
    targets = ast.walk(stale) if stale is not None else ()
    rebound = {n.id for n in targets if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    options = []
    for position, (name, known) in enumerate(site.view.scope().items()):
        if (
            name not in rebound
            and _agrees(known, place)
            and (found := device_expression(name, known))
        ):
            rank, text = found
            rank = 0 if name in near and rank == 2 else rank
            # A global device is wrong for a replica, or for a copy of the model on the CPU.
            rank = 3 if known.is_global and rank == 1 and follow else rank
            options.append((rank, name not in near, name.count("."), position, text))
    return min(options)[-1] if options else None


def partner_device(site: Site, partner: Operand) -> str | None:
    """An expression for the partner's device, in the operation that it takes part in."""
    node = partner.node
    found = device_at(site, partner.known.place, node)
    if node is None or not is_pure(node):
        return found
    known = site.view.values().get(node, UNKNOWN)
    is_tensor = known.kind == "tensor" and not known.others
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
