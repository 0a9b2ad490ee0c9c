"""What an edit in a function takes for granted of the callers that were not seen."""

from __future__ import annotations

import ast
from dataclasses import replace
from itertools import pairwise

from devfix.analysis.index.syntax import last_name, parameters, passed
from devfix.data.edits import Replace
from devfix.data.facts import Clash, history
from devfix.data.findings import NoOtherCaller, NoOtherStore, Proviso
from devfix.data.known import UNKNOWN, Place
from devfix.data.sites import Site, Step
from devfix.libraries import pytorch
from devfix.planner.devices import placed_at
from devfix.planner.kinds import caller_may_pass_a_number, calls_in_file, is_a_callback
from devfix.planner.plans import Candidate
from devfix.planner.syntax import enclosing_class

_NO_TENSOR = "another caller may pass a number, which has no device"
_OTHER_MODEL = "another call gives this function a module that may be on another device"


def with_caller_provisos(
    candidate: Candidate, step: Step | None, clash: Clash, device: str
) -> Candidate:
    """The candidate, with what it takes for granted of the callers that were not seen."""
    site = step.site if step else clash.site
    provisos = candidate.provisos + provisos_for(step, clash, device)
    owner = ast.Name(device.removesuffix(".device")) if device.endswith(".device") else None
    moved = step.site.node if step else clash.stray.node
    is_guarded = isinstance(candidate.edit, Replace)
    if caller_may_pass_a_number(site, owner) or (
        caller_may_pass_a_number(site, moved) and not is_guarded
    ):
        provisos += seen_callers_only(site)
        if is_a_callback(site):
            candidate = replace(candidate, risk=_NO_TENSOR)
    is_field = isinstance(moved, ast.Attribute) and moved.attr not in pytorch.TENSOR_ATTRIBUTES
    if is_field and not is_guarded:
        seen = frozenset(call.code.path for call in site.stack())
        provisos += (NoOtherStore(site.code.path, last_name(moved), seen),)
    if _overrides_callers(site, clash, device):
        candidate = for_one_device(candidate, site, clash)
    return replace(candidate, provisos=provisos)


def for_one_device(candidate: Candidate, site: Site, clash: Clash) -> Candidate:
    """The candidate, which sends a value to the same device whoever calls the site's function."""
    if candidate.risk or not _may_get_a_module_elsewhere(site, clash.partner.known.place):
        return candidate
    return replace(candidate, risk=_OTHER_MODEL)


def _may_get_a_module_elsewhere(site: Site, place: Place | None) -> bool:
    """Whether the function was given a module at `place`, and not every call is shown to be."""
    if site.function is None or site.caller is None:
        return False
    names = [it.arg for it, _ in parameters(site.function) if it.arg not in ("self", "cls")]
    scope, at_call = site.view.scope(), site.caller.view
    for position, name in enumerate(names):
        known = scope.get(name, UNKNOWN)
        if known.kind != "module" or known.place != place:
            continue
        if is_a_callback(site):
            return True
        seen = passed(site.caller.node, position, name)
        for given in filter(None, (passed(it, position, name) for it in calls_in_file(site))):
            text = ast.unparse(given)
            other = at_call.values().get(given) or at_call.scope().get(text, UNKNOWN)
            is_same = seen is not None and text == ast.unparse(seen)
            if other.place != place and not (is_same and other.place is None):
                return True
    return False


def provisos_for(step: Step | None, clash: Clash, device: str) -> tuple[Proviso, ...]:
    """For a move to `device` at this step; None stands for the use."""
    steps = history(clash)
    site = step.site if step else clash.site
    running = {call.activation for call in clash.site.stack()}
    functions = [site] if _overrides_callers(site, clash, device) else []
    if step is not None and site.activation not in running:
        # The value leaves by `return`, to callers that may want it where it is.
        onwards = steps[steps.index(step) :]
        functions += [
            before.site for before, after in pairwise(onwards) if after.event == "returned"
        ]
    seen = frozenset(call.code.path for it in (site, clash.site) for call in it.stack())
    names = {(name, it.code.path) for it in functions if (name := _known_as(it))}
    return tuple(NoOtherCaller(path, name, seen) for name, path in sorted(names))


def seen_callers_only(site: Site) -> tuple[Proviso, ...]:
    """For an edit that suits only the kinds of argument that the site's function was seen with."""
    name, seen = _known_as(site), frozenset(call.code.path for call in site.stack())
    return (NoOtherCaller(site.code.path, name, seen),) if name else ()


def _overrides_callers(site: Site, clash: Clash, device: str) -> bool:
    """A global device, in a function that leaves the partner's place to its caller."""
    if not site.view.scope().get(device.partition(".")[0], UNKNOWN).is_global:
        return False
    placed = placed_at(clash.partner)
    has_parameters = site.function is not None and bool(parameters(site.function))
    return has_parameters and placed is not None and placed.activation != site.activation


def _known_as(site: Site) -> str | None:
    """The name by which other files would reach the function."""
    name, cls = getattr(site.function, "name", None), enclosing_class(site)
    is_implicit = name in pytorch.FORWARD_METHODS or str(name).startswith("__")
    return cls.name if cls is not None and is_implicit else name
