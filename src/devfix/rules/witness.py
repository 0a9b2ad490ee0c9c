"""The way from a bug's cause to its failure, in the form that the verifier reads."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from devfix.facts import Clash, Fact, Site, Step
from devfix.findings import Event, Scenario, Stop, Witness
from devfix.known import Known


def stop(event: Event, site: Site) -> Stop:
    code = site.code
    values = {code.span(node): known for node, known in site.view.values().items()}
    return Stop(event, site.span, dict(site.view.scope()), values)


def stops_of(trail: Step | None) -> list[Stop]:
    steps = trail.history() if trail else []
    return [stop(step.event, step.site) for step in steps if step.event != "received"]


def witness(
    scenario: Scenario,
    fact: Fact,
    stops: Iterable[Stop],
    subject: str | None = None,
    saved: Known | None = None,
    changes: Iterable[Literal["values", "dtype", "format"]] = (),
) -> Witness:
    return Witness(scenario, fact.machine, tuple(stops), subject, saved, frozenset(changes))


def failure(fact: Fact, *before: Stop) -> Witness:
    """The plain case: the fact's own site raises."""
    return witness("operation", fact, (*before, stop("fails", fact.site)))


def clash_witness(clash: Clash, *further: Clash, casts: bool = False) -> Witness:
    """The first use that fails, with the further ones if the fix changes them too."""
    asides = tuple(stop("fails", other.site) for other in further)
    fellow = clash.partner.known if clash.partner.node in (None, clash.stray.node) else None
    found = replace(failure(clash, *stops_of(clash.stray.trail)), asides=asides, fellow=fellow)
    return replace(found, changes=frozenset({"dtype"})) if casts else found
