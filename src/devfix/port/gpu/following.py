"""What a helper has at hand that is on the GPU already, and so can say where the GPU is."""

from __future__ import annotations

import ast

from devfix.analysis.devices.modules import WRAPPER_NAMES
from devfix.analysis.index.syntax import last_name, parameters, receiver
from devfix.data.known import CPU, UNKNOWN, Spelling, device_expression
from devfix.data.sites import Site
from devfix.libraries import pytorch
from devfix.planner.binding import is_always_bound
from devfix.port.outline import Outline
from devfix.port.snapshot import Snapshot


def followers(snapshot: Snapshot, outline: Outline, node: ast.AST) -> list[str]:
    """Best first."""
    calls = (it for it, _ in outline.lineage(node) if isinstance(it, ast.Call))
    call, sightings = next(calls, None), snapshot.sightings(outline)
    if call is None:
        return []
    if sites := sightings.in_programs.get(call):
        first, *others = (_on_gpu(snapshot, site) for site in sites)
        return [text for text in first if all(text in other for other in others)]
    return [it for site in sightings.of(call)[:1] for it in _input_of_layer(outline, site)]


def _on_gpu(snapshot: Snapshot, site: Site) -> list[str]:
    given = [it.arg for it, _ in parameters(site.function)] if site.function else []
    moved = receiver(site.node)
    options = []
    for name, known in site.view.scope().items():
        is_there = known.place is not None and known.place.kind == "gpu"
        spelt = device_expression(name, known) if is_there and not known.is_global else None
        if spelt is None or spelt[0] is Spelling.VARIABLE or name == last_name(moved):
            continue
        if spelt[0] is Spelling.PARAMETERS and snapshot.mentions(*WRAPPER_NAMES):
            continue  # a replica has no `parameters()`
        if is_always_bound(site, name):
            options.append((spelt[0], name.count("."), name not in given, spelt[1]))
    return [text for *_, text in sorted(options, key=lambda it: it[:-1])]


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
            return [spelt[1]]
    return []


def _root(node: ast.expr) -> str:
    """The variable that a chain of calls starts from, or that a wrapper is given."""
    match node:
        case ast.Call(ast.Name(), [inner, *_]) | ast.Call(inner):
            return _root(inner)
        case ast.Attribute(inner) | ast.Subscript(inner):
            return _root(inner)
    return last_name(node)
