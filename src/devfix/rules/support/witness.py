"""The way from a bug's cause to its failure, in the form that the verifier reads."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import replace

from devfix.data.facts import Clash, Fact
from devfix.data.findings import Change, Event, Scenario, Stop, Witness
from devfix.data.known import Known
from devfix.data.sites import Site, Step
from devfix.rules.support.vicinity import expressions_near

# A fix takes its device from the earliest name that has one, however far away that is.
_EARLIEST_NAMES = 64


def stop(event: Event, site: Site) -> Stop:
    span, scope, values = site.code.span, site.view.scope(), site.view.values()
    near = expressions_near(site)
    if near is None:
        return Stop(event, site.span, dict(scope), {span(n): it for n, it in values.items()})
    roots = {"self", *(node.id for node in near if isinstance(node, ast.Name))}
    kept = {
        name: known
        for at, (name, known) in enumerate(scope.items())
        if at < _EARLIEST_NAMES
        or known.kind in ("device", "import")
        or name.partition(".")[0] in roots
    }
    found = {span(node): values[node] for node in near if node in values}
    return Stop(event, site.span, kept, found)


def stops_of(trail: Step | None) -> list[Stop]:
    steps = trail.history() if trail else []
    return [stop(step.event, step.site) for step in steps if step.event != "received"]


def witness(
    scenario: Scenario,
    fact: Fact,
    stops: Iterable[Stop],
    subject: str | None = None,
    saved: Known | None = None,
    changes: Iterable[Change] = (),
) -> Witness:
    calls = tuple(site.span for site in fact.site.stack())[1:]
    return Witness(
        scenario,
        fact.machine,
        tuple(stops),
        subject,
        saved,
        frozenset(changes),
        calls=calls,
        backend=fact.backend,
    )


def failure(fact: Fact, *before: Stop) -> Witness:
    """The plain case: the fact's own site raises."""
    return witness("operation", fact, (*before, stop("fails", fact.site)))


def lack(fact: Fact, *before: Stop) -> Witness:
    """The fact's own site asks for something that the machine does not have."""
    return replace(failure(fact, *before), moves_nothing=fact.on.is_mac)


def clash_witness(clash: Clash, *further: Clash, casts: bool = False) -> Witness:
    """The first use that fails, with the further ones if the fix changes them too."""
    asides = tuple(stop("fails", other.site) for other in further)
    fellow = clash.partner.known if clash.partner.node in (None, clash.stray.node) else None
    found = replace(failure(clash, *stops_of(clash.stray.trail)), asides=asides, fellow=fellow)
    return replace(found, changes=frozenset({"dtype"})) if casts else found


def on_a_rank(
    scenario: Scenario, fact: Fact, stops: Iterable[Stop], numbers: Mapping[str, int] | None = None
) -> Witness:
    """A job has no meaning without GPUs, so there is no run on the CPU to compare with."""
    found = witness(scenario, fact, stops, changes=["format"])
    return replace(found, machine=2, numbers=tuple((numbers or {}).items()))


def in_half(
    fact: Fact,
    operand: ast.expr,
    dtype: str = "float16",
    changes: Change = "half",
) -> Witness:
    """The fact's own site raises under autocast, where `operand` has this dtype."""
    text = fact.site.code.segment(operand)
    found = witness("half", fact, [stop("fails", fact.site)], text, changes=[changes, "half"])
    return replace(found, saved=Known("tensor", dtype=dtype))
