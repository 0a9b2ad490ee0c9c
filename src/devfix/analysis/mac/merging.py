"""Whether a file is read on a Mac, and what that adds to the facts of the other machines."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace

from devfix.analysis.devices.run import Entry, Observations
from devfix.analysis.devices.signs import picks_mps
from devfix.analysis.python.interpreter import Reading
from devfix.data.facts import (
    BareLoad,
    Clash,
    Fact,
    MissingGpu,
    MissingOperator,
    TooWide,
    TypeString,
    history,
)
from devfix.data.grades import doubt, stands
from devfix.data.known import FIRST_GPU, device_expression
from devfix.data.machine import MAC, ONE_GPU, TWO_GPUS
from devfix.data.sites import Site, Step

_OF_MPS = (TooWide, MissingOperator, TypeString)

Key = tuple[type, ast.expr]


def _on_mps(entries: Sequence[Entry]) -> set[object]:
    """The names of the entries that put something on MPS."""
    return {entry.name for entry in entries if entry.uses_mps}


def is_meant_for_mac(reading: Reading, entries: Sequence[Entry], needs_gpu: bool) -> bool:
    """A choice in an imported file does not speak for a program that needs CUDA anyway."""
    if picks_mps(reading.file):
        return True
    if needs_gpu and not _on_mps(entries):
        return False
    return any(map(picks_mps, filter(None, map(reading.project.file, reading.imports))))


def with_mac(
    observed: Observations, facts: Sequence[Fact], others: Sequence[Entry], entries: Sequence[Entry]
) -> list[Fact]:
    """`facts` and `others` are of the other machines, and `entries` were read on the Mac."""
    stood_in = _on_mps(others)
    # Where a CUDA machine only stood in for a Mac, the Mac knows better what meets what.
    replaced = stood_in & _on_mps(entries)
    kept = [it for it in facts if not (it.entry in replaced and _is_a_meeting(it))]
    surest: dict[Key, int] = {}
    for fact in sorted(kept, key=lambda it: -doubt(it.basis)):
        surest.update(dict.fromkeys(_keys(fact), doubt(fact.basis)))
    found: list[Fact] = []
    for fact in _settled(entries, stood_in):
        if isinstance(fact, MissingGpu):
            rivals = [it for it in kept if _asks_alike(it, fact)]
            if all(_yields_to(it, fact) for it in rivals):
                kept = [it for it in kept if not _asks_alike(it, fact)]
                found.append(_with_alternatives(observed, fact))
        elif all(key not in surest or surest[key] > doubt(fact.basis) for key in _keys(fact)):
            found.append(fact)
    return kept + found


def _asks_alike(other: Fact, fact: MissingGpu) -> bool:
    return isinstance(other, MissingGpu) and other.literal.node is fact.literal.node


def _yields_to(other: Fact, fact: MissingGpu) -> bool:
    """Of two as sure, the Mac's is better: a fix that falls back on the CPU would not cure it."""
    follows_program = isinstance(other, MissingGpu) and other.is_same_gpu
    return doubt(other.basis) >= doubt(fact.basis) + follows_program


def _is_a_meeting(fact: Fact) -> bool:
    return isinstance(fact, Clash) and fact.partner.known.place == FIRST_GPU


def _keys(fact: Fact) -> Iterator[Key]:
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
    placed = ((name, it) for name, it in site.view.scope().items() if it.place == FIRST_GPU)
    spelt = filter(None, (device_expression(*pair) for pair in placed))
    return [text for _, text in sorted(spelt, key=lambda pair: pair[0])]


def _with_alternatives(observed: Observations, fact: MissingGpu) -> MissingGpu:
    here = _devices_on_first_gpu(fact.site)
    requests = observed.demands.requests
    sites = [requests.get(it, {}).get(fact.site.node) for it in (ONE_GPU, TWO_GPUS)]
    there = [_devices_on_first_gpu(site) for site in sites if site]
    same = [it for it in here if there and all(it in each for each in there)]
    # Where the machine with one GPU only stood in for a Mac, it shows nothing about CUDA.
    same = [] if observed.demands.takes_gpu_for_mps else same
    return replace(fact, alternatives=(*same, *here), is_same_gpu=bool(same), works_on_mps=True)
