"""Replacing a GPU that the code names outright."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.syntax import keyword, method_name, parameters, passed, receiver
from devfix.data.edits import Edit, Replace, ReplaceMethod, SetKeyword
from devfix.data.facts import Clash
from devfix.data.sites import Site
from devfix.libraries.pytorch import LEGACY_TYPES
from devfix.planner.devices import device_of, placed_at
from devfix.planner.plans import Candidate
from devfix.planner.syntax import arguments_text, library_name, source_of


def retarget(site: Site, device: str) -> Edit | None:
    """Send the move or the factory at `site` to `device`, if its own text names the GPU."""
    call = site.node
    if not isinstance(call, ast.Call):
        return None
    if method_name(call) == "cuda" and len(call.args) < 2:
        kept = [ast.unparse(each) for each in call.keywords if each.arg != "device"]
        return ReplaceMethod(site.span, "to", ", ".join([device, *kept]))
    if method_name(call) == "type" and call.args and method_name(call.args[0]) == "type":
        model = receiver(call.args[0])
        return ReplaceMethod(site.span, "type_as", source_of(site, model)) if model else None
    if edit := _retarget_legacy(site, call, device):
        return edit
    named = [each.value for each in call.keywords if each.arg in ("device", "map_location")]
    for argument in named or (call.args[:1] if method_name(call) == "to" else ()):
        is_device_call = method_name(argument) == "device" and isinstance(argument, ast.Call)
        parts = argument.args if isinstance(argument, ast.Call) and is_device_call else [argument]
        if all(isinstance(part, ast.Constant) for part in parts):
            return Replace(site.code.span(argument), device)
    return None


def mps_or_cpu(site: Site) -> str | None:
    """The device of a program that picks MPS, where it has no CUDA and no name for it."""
    available = library_name(site, "torch.backends.mps.is_available")
    return available and f'"mps" if {available}() else "cpu"'


def _retarget_legacy(site: Site, call: ast.Call, device: str) -> Edit | None:
    """`torch.cuda.FloatTensor`, as a constructor or in `.type(...)`."""
    is_cast = method_name(call) == "type" and len(call.args) == 1
    spelt = ast.unparse(call.args[0] if is_cast else call.func).strip("'")
    library, is_cuda, name = spelt.partition(".cuda.")
    if not is_cuda or name not in LEGACY_TYPES or call.keywords:
        return None
    if is_cast:
        return ReplaceMethod(site.span, "to", f"{device}, {library}.{LEGACY_TYPES[name]}")
    return Replace(site.span, f"{library}.{name}({arguments_text(call)}).to({device})")


def pass_the_device(clash: Clash) -> Iterator[Candidate]:
    """The partner is on a GPU by a default, in a call that can be given the stray's device."""
    placed = placed_at(clash.partner)
    call = placed.caller if placed else None
    if placed is None or call is None or call.activation != clash.site.activation:
        return
    name, device = _defaulted_device(placed, call.node), device_of(call, clash.stray)
    if name is not None and device is not None:
        yield Candidate(f"Pass `{name}={device}`", SetKeyword(call.span, name, device))


def _defaulted_device(move: Site, call: ast.expr) -> str | None:
    """The parameter that a move takes its device from, if this call leaves it out."""
    named = passed(move.node, 0, "device")
    if move.function is None or not isinstance(call, ast.Call) or not isinstance(named, ast.Name):
        return None
    if keyword(call, None) or keyword(call, named.id) or ast.Starred in map(type, call.args):
        return None
    signature = [it for it in parameters(move.function) if it[0].arg not in ("self", "cls")]
    left_out = [it.arg for it, default in signature[len(call.args) :] if default is not None]
    return named.id if named.id in left_out and not move.function.args.posonlyargs else None
