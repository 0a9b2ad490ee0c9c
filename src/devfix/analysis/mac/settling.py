"""What a Mac adds to the facts that the other machines have shown."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace

from devfix.analysis.devices.run import Entry, Survey
from devfix.facts import (
    BareLoad,
    Clash,
    Fact,
    MissingGpu,
    MissingOperator,
    Site,
    Step,
    TooWide,
    TypeString,
    history,
)
from devfix.grades import doubt, stands
from devfix.known import Place, device_expression
from devfix.machine import MAC, ONE_GPU, TWO_GPUS

_OF_MPS = (TooWide, MissingOperator, TypeString)
_FIRST_GPU = Place("gpu", 0)


def _on_mps(entries: Sequence[Entry]) -> set[object]:
    """The names of the entries that put something on MPS."""
    return {entry.name for entry in entries if entry.uses_mps}


def with_mac(
    survey: Survey, facts: Sequence[Fact], others: Sequence[Entry], entries: Sequence[Entry]
) -> list[Fact]:
    """`facts` and `others` are of the other machines, and `entries` were read on the Mac."""
    stood_in = _on_mps(others)
    replaced = stood_in & _on_mps(entries)
    kept = [it for it in facts if not (it.machine and it.entry in replaced and _is_a_meeting(it))]
    surest: dict[tuple[type, ast.expr], int] = {}
    for fact in kept:
        for key in _keys(fact):
            surest[key] = min(doubt(fact.basis), surest.get(key, doubt(fact.basis)))
    found: list[Fact] = []
    for fact in _settled(entries, stood_in):
        is_new = all(surest.get(key, 9) > doubt(fact.basis) for key in _keys(fact))
        if isinstance(fact, MissingGpu):
            fact = _with_alternatives(survey, fact)
            # A fix that falls back on the CPU would leave the value behind on a Mac.
            same = [
                it
                for it in kept
                if isinstance(it, MissingGpu) and it.literal.node is fact.literal.node
            ]
            if any(it.is_same_gpu and doubt(it.basis) <= doubt(fact.basis) for it in same):
                continue
            if is_new or all(doubt(it.basis) >= doubt(fact.basis) for it in same):
                kept = [it for it in kept if not any(it is other for other in same)]
                found.append(fact)
        elif is_new:
            found.append(fact)
    return kept + found


def _is_a_meeting(fact: Fact) -> bool:
    return isinstance(fact, Clash) and fact.partner.known.place == _FIRST_GPU


def _keys(fact: Fact) -> Iterator[tuple[type, ast.expr]]:
    """What it has in common with the same bug on another machine."""
    yield type(fact), fact.site.node
    if isinstance(fact, Clash):
        yield from ((Step, step.site.node) for step in history(fact)[:1])


def _settled(entries: Sequence[Entry], stood_in: set[object]) -> Iterator[Fact]:
    for entry in entries:
        for fact in filter(None, (settle() for settle in entry.pending)):
            # Code that leaves MPS unused says nothing of whether it is meant for a Mac.
            is_meant = entry.uses_mps or isinstance(fact, _OF_MPS)
            is_own_file = isinstance(fact, BareLoad) and entry.name in stood_in
            if is_meant and not is_own_file and fact.on == MAC and stands(fact.basis):
                yield fact


def _devices_on_first_gpu(site: Site) -> list[str]:
    placed = ((name, it) for name, it in site.view.scope().items() if it.place == _FIRST_GPU)
    spelt = filter(None, (device_expression(*pair) for pair in placed))
    return [text for _, text in sorted(spelt, key=lambda pair: pair[0])]


def _with_alternatives(survey: Survey, fact: MissingGpu) -> MissingGpu:
    here = _devices_on_first_gpu(fact.site)
    requests = survey.demands.requests
    sites = [requests.get(it, {}).get(fact.site.node) for it in (ONE_GPU, TWO_GPUS)]
    there = [_devices_on_first_gpu(site) for site in sites if site]
    same = [it for it in here if there and all(it in each for each in there)]
    # Where the machine with one GPU only stood in for a Mac, it shows nothing about CUDA.
    same = [] if survey.demands.takes_gpu_for_mps else same
    return replace(fact, alternatives=(*same, *here), is_same_gpu=bool(same), works_on_mps=True)
