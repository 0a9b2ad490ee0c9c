"""Finding an expression for a device that is in scope, and right on every machine."""

from __future__ import annotations

import ast

from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import is_main_guard, keyword
from devfix.data.facts import Clash, Operand
from devfix.data.known import UNKNOWN, Known, Place, Spelling, device_expression
from devfix.data.sites import Site
from devfix.planner.binding import is_always_bound
from devfix.planner.kinds import starts_as_a_number
from devfix.planner.syntax import is_pure, source_of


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
    inside = ast.walk(stale) if stale is not None else ()
    rebound = {ast.unparse(n) for n in inside if isinstance(getattr(n, "ctx", None), ast.Store)}
    options = []
    for position, (name, known) in enumerate(site.view.scope().items()):
        if (
            name.partition(".")[0] not in rebound
            and name not in rebound
            and _agrees(known, place)
            and (found := device_expression(name, known))
        ):
            rank, text = found
            if name in near and rank is Spelling.TENSOR:
                rank = Spelling.PARTNER
            # A global device is wrong for a replica, or for a copy of the model on the CPU.
            if known.is_global and rank is Spelling.VARIABLE and follow:
                rank = Spelling.GLOBAL
            options.append((rank, name not in near, name.count("."), position, name, text))
    for *_, name, text in sorted(options):
        if is_always_bound(site, name) and not starts_as_a_number(site, name):
            return text
    return None


def partner_device(clash: Clash) -> str | None:
    """An expression for the partner's device, in the operation that it takes part in."""
    site, node = clash.site, clash.partner.node
    known = site.view.values().get(node, UNKNOWN) if node else UNKNOWN
    found = device_at(site, clash.partner.known.place, node)
    # What a recurrent layer is given may be a packed sequence, which has no `.device`.
    may_be_packed = known.doubtful and clash.meeting == "state"
    if node is None or not is_pure(node) or known.kind != "tensor" or known.others or may_be_packed:
        return found
    if isinstance(node, ast.Name) and starts_as_a_number(site, node.id):
        return found
    if found is not None and not isinstance(node, (ast.Name, ast.Attribute)):
        return found
    simple = isinstance(node, (ast.Name, ast.Attribute, ast.Subscript))
    return f"{source_of(site, node)}.device" if simple else f"({source_of(site, node)}).device"


def device_of(site: Site, operand: Operand) -> str | None:
    """The device of a tensor that the operand is computed from, and that is where it is."""
    for node in ast.walk(operand.node) if operand.node else ():
        is_variable = isinstance(node, (ast.Name, ast.Attribute)) and is_pure(node)
        known = site.view.scope().get(ast.unparse(node), UNKNOWN) if is_variable else UNKNOWN
        is_there = known.kind == "tensor" and known.place == operand.known.place and known.rank != 0
        if is_there and device_expression(ast.unparse(node), known):
            return f"{ast.unparse(node)}.device"
    return None


def unguarded_gpu_move(operand: Operand) -> tuple[Site, str, str] | None:
    """The move that put an operand on a GPU, with its method and arguments, if unguarded."""
    move = placed_at(operand)
    if move is None or index_of(move.code).mentions("is_available"):
        return None
    if any(
        isinstance(node, (ast.If, ast.IfExp, ast.Try)) and not is_main_guard(node)
        for site in move.stack()
        for node in site.code.enclosing(site.span)
    ):
        return None
    match move.node:
        case ast.Call(ast.Attribute(attr="cuda"), [], []):
            return move, "cuda", ""
        case ast.Call(ast.Attribute(attr="to"), [ast.Constant(str()) as device]):
            return move, "to", move.code.segment(device)
    named = keyword(move.node, "device")
    return (move, "to", move.code.segment(named)) if isinstance(named, ast.Constant) else None


def name_in_scope(site: Site, wanted: Known) -> str | None:
    """The name that the code at `site` has for a module or an optimizer."""
    names = [
        n for n, k in site.view.scope().items() if k.identity and k.identity == wanted.identity
    ]
    return min(names, key=lambda name: name.count("."), default=None)


def placed_at(operand: Operand) -> Site | None:
    """The move or the factory by which an operand is where it is."""
    return operand.trail.history()[0].site if operand.trail else None
