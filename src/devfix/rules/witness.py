"""The way from a bug's cause to its failure, in the form that the verifier reads."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Literal

from devfix.facts import Clash, Fact, Site, Step
from devfix.findings import Event, Scenario, Stop, Witness
from devfix.known import Known

_RECORDED = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)


def stop(event: Event, site: Site) -> Stop:
    code = site.code
    values = {
        code.span(node): known
        for node, known in site.view.values().items()
        if isinstance(node, _RECORDED)
    }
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


def clash_witness(clash: Clash) -> Witness:
    return failure(clash, *stops_of(clash.stray.trail))
