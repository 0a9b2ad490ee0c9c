"""What an edit in a function takes for granted of the callers that were not seen."""

from __future__ import annotations

from itertools import pairwise

from devfix.analysis.index.syntax import parameters
from devfix.data.facts import Clash, history
from devfix.data.findings import NoOtherCaller, Proviso
from devfix.data.known import UNKNOWN
from devfix.data.sites import Site, Step
from devfix.libraries import pytorch
from devfix.planner.syntax import enclosing_class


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
    placed = clash.partner.trail.history()[0].site if clash.partner.trail else None
    has_parameters = site.function is not None and bool(parameters(site.function))
    return has_parameters and placed is not None and placed.activation != site.activation


def _known_as(site: Site) -> str | None:
    """The name by which other files would reach the function."""
    name, cls = getattr(site.function, "name", None), enclosing_class(site)
    is_implicit = name in pytorch.FORWARD_METHODS or str(name).startswith("__")
    return cls.name if cls is not None and is_implicit else name
