"""Comparing the runs on different machines: which of them is the program meant for?"""

from __future__ import annotations

import ast
import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from devfix import pytorch
from devfix.facts import BareLoad, Clash, Fact, MissingGpu, Site
from devfix.flow.classes import decorators
from devfix.flow.run import Intent, Survey
from devfix.known import CPU, UNKNOWN, device_expression


@dataclass
class Observed:
    """The facts of one entry on one machine, each still to be settled."""

    entry: ast.FunctionDef | ast.AsyncFunctionDef | None
    intent: Intent
    pending: list[Callable[[], Fact | None]]


def settle_machines(survey: Survey, observed: list[Observed]) -> list[Fact]:
    with_gpu, without = survey.requests.get(1, {}), survey.requests.get(0)
    # The program chooses its device if something goes to the GPU only where there is one.
    chooses = without is not None and any(
        site is not None and without.get(node) is None and not isinstance(node, ast.List)
        for node, site in with_gpu.items()
    )
    needs_gpu = not chooses and any((without or {}).values())
    settled = [(seen, fact) for seen in observed for settle in seen.pending if (fact := settle())]
    always = {f.literal.node for _, f in settled if isinstance(f, MissingGpu) and not f.machine}
    facts: list[Fact | None] = []
    for seen, fact in settled:
        if isinstance(fact, MissingGpu) and not fact.machine:
            facts.append(_without_gpu(survey, seen, fact, chooses))
        elif isinstance(fact, MissingGpu):
            facts.append(fact if chooses and _may_have_one_gpu(survey, fact, always) else None)
        elif isinstance(fact, BareLoad):
            facts.append(None if needs_gpu and not fact.machine else fact)
        elif not _is_about_gpu_only_code(fact, survey):
            facts.append(fact)
    return [fact for fact in facts if fact is not None]


def _is_about_gpu_only_code(fact: Fact, survey: Survey) -> bool:
    """A literal GPU beside the caller's, in code that never claimed to follow the caller."""
    if not isinstance(fact, Clash) or fact.stray.trail is None:
        return False
    places = (fact.stray.known.place, fact.partner.known.place)
    if [place and place.kind for place in places] != ["gpu", "caller"]:
        return False
    cause = fact.stray.trail.history()[0].site.node
    return (survey.requests.get(0) or {}).get(cause) is not None


def _without_gpu(survey: Survey, seen: Observed, fact: MissingGpu, chooses: bool) -> Fact | None:
    """The fact, if the code that asks for a GPU is meant to run without one."""
    with_gpu = survey.requests.get(1, {}).get(fact.site.node)
    chosen = _following(fact.site, with_gpu, "cpu", "gpu")
    entry = seen.entry
    if "Tensor.cuda =" in survey.source.code.text:
        return None
    if entry is not None:
        called = any(frame.caller is not None for frame in survey.calls.get(entry, ()))
        if called and (entry not in survey.reached or entry.name.startswith("_")):
            return None  # its callers are in sight, with whatever guards they have
        names = [os.path.basename(survey.source.code.path), entry.name, *decorators(entry)]
        if any(pytorch.GPU_ONLY_NAME.search(name) for name in names):
            return None
    follows_machine = any(not text.startswith('"') for text in chosen)
    if follows_machine or (chooses and (entry is None or chosen)):
        return replace(fact, alternatives=chosen)
    given = _following(fact.site, with_gpu, "caller", "caller")
    stated = seen.intent is Intent.STATED or (chooses and seen.intent >= Intent.FORWARD)
    if given and (stated or survey.source.minds_devices) and not _moves_callers_value(fact.site):
        return replace(fact, alternatives=given, certain=False)
    return None


def _following(here: Site, with_gpu: Site | None, now: str, then: str) -> tuple[str, ...]:
    """Device expressions whose place is of kind `now` without a GPU and `then` with one."""
    there = with_gpu.view.scope() if with_gpu else {}
    found: list[tuple[int, str]] = []
    for name, known in here.view.scope().items():
        other = there.get(name, UNKNOWN)
        if known.place and other.place and (known.place.kind, other.place.kind) == (now, then):
            if expression := device_expression(name, known):
                found.append(expression)
        elif now == "cpu" and known.value is False and other.value is True:
            found.append((9, f'"cuda" if {name} else "cpu"'))
    return tuple(text for _, text in sorted(found, key=lambda pair: pair[0]))


def _moves_callers_value(site: Site) -> bool:
    """Sending an argument to the GPU says that the function is for GPUs; a new tensor does not."""
    node = site.node
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return False
    receiver = site.view.values().get(node.func.value)
    return node.func.attr in pytorch.MOVE_METHODS and (receiver is None or receiver.place != CPU)


def _may_have_one_gpu(survey: Survey, fact: MissingGpu, always: set[ast.expr]) -> bool:
    """A program that uses one GPU, whichever it names, and does not pick GPUs by other means."""
    text = survey.source.code.text
    if fact.literal.node in always or "CUDA_VISIBLE_DEVICES" in text:
        return False
    sites = [site for site in survey.requests.get(2, {}).values() if site is not None]
    places = [site.view.values().get(site.node, UNKNOWN).place for site in sites]
    indices = {place.index for place in places if place is not None and place.kind == "gpu"}
    is_list = isinstance(fact.literal.node, ast.List)
    return is_list or (len(indices) <= 1 and "DataParallel" not in text)
