"""What a helper has at hand that is on the GPU already, and so can say where the GPU is."""

from __future__ import annotations

import ast

from devfix.analysis.index.contents import words_of
from devfix.analysis.index.syntax import callee_name, last_name, parameters, receiver
from devfix.data.known import CPU, UNKNOWN, Spelling, device_expression
from devfix.data.sites import Site
from devfix.libraries import pytorch
from devfix.port.outline import Outline
from devfix.port.ranking import Candidate, ranked
from devfix.port.snapshot import Snapshot


def followers(snapshot: Snapshot, outline: Outline, node: ast.AST) -> list[str]:
    """Best first."""
    calls = (it for it, _ in outline.lineage(node) if isinstance(it, ast.Call))
    call, sightings = next(calls, None), snapshot.sightings(outline)
    if call is None or moves_a_module(snapshot, outline, call):
        return []
    if callee_name(call) == "cuda" and snapshot.names_other_gpus:
        return []  # what is at hand may be on one of those
    if sites := sightings.in_programs.get(call):
        return ranked(snapshot, outline.function(call), sites[0], [*map(_on_gpu, sites)])
    return [it for site in sightings.of(call)[:1] for it in _input_of_layer(outline, site)]


def moves_a_module(snapshot: Snapshot, outline: Outline, call: ast.AST) -> bool:
    """It moves in place, so what is on the GPU after the call may be there only through it."""
    moved = receiver(call) if isinstance(call, ast.Call) else None
    if not isinstance(call, ast.Call) or moved is None:
        return False
    kinds = (it for known in snapshot.known(outline, call, moved) for it in (known, *known.others))
    return any(it.kind in ("module", "object") for it in kinds)


def _on_gpu(site: Site) -> list[Candidate]:
    moved, found = last_name(receiver(site.node)), []
    for name, known in site.view.scope().items():
        place = known.place
        if place is None or place.kind != "gpu" or known.is_global or name == moved:
            continue
        spelt = device_expression(name, known)
        if spelt and spelt[0] is not Spelling.VARIABLE:
            found.append((name, *spelt))
    return found


def _input_of_layer(outline: Outline, site: Site) -> list[str]:
    """With no caller in sight, a tensor that a forward pass makes belongs with its first input."""
    function, moved = site.function, receiver(site.node)
    if getattr(function, "name", "") not in pytorch.FORWARD_METHODS or function is None:
        return []
    is_move = last_name(getattr(site.node, "func", None)) in pytorch.MOVE_METHODS
    if is_move and (moved is None or site.view.values().get(moved, UNKNOWN).place != CPU):
        return []
    for parameter, _ in parameters(function)[1:2]:
        known = site.view.scope().get(parameter.arg, UNKNOWN)
        is_moved = any(
            last_name(call.func) in pytorch.MOVE_METHODS and _root(call) == parameter.arg
            for call in outline.file.contents(function).calls
        )
        spelt = device_expression(parameter.arg, known)
        if spelt and known.place and known.place.kind == "caller" and not is_moved:
            return [spelt[1]] if _is_computed_with(outline, function, parameter.arg) else []
    return []


def _is_computed_with(outline: Outline, function: ast.AST, name: str) -> bool:
    """An input that no layer and no operator gets may be lengths, which are kept on the CPU."""
    for read in (it for it in ast.walk(function) if getattr(it, "id", "") == name):
        user = outline.parents[read]
        if isinstance(user, ast.BinOp):
            return True
        if isinstance(user, ast.Call) and not words_of(user).isdisjoint(("self", "super")):
            return True
    return False


def _root(node: ast.expr) -> str:
    """The variable that a chain of calls starts from, or that a wrapper is given."""
    match node:
        case ast.Call(ast.Name(), [inner, *_]) | ast.Call(inner):
            return _root(inner)
        case ast.Attribute(inner) | ast.Subscript(inner):
            return _root(inner)
    return last_name(node)
