"""Comparing the runs on different machines: which of them is the program meant for?"""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from devfix import pytorch
from devfix.facts import BareLoad, Clash, Fact, MissingGpu, Site
from devfix.flow.classes import decorators
from devfix.flow.devices import last_name
from devfix.flow.entries import is_exported
from devfix.flow.run import Intent, Survey
from devfix.known import CPU, UNKNOWN, device_expression


@dataclass
class Observed:
    """The facts of one entry on one machine, each still to be settled."""

    entry: ast.FunctionDef | ast.AsyncFunctionDef | None
    intent: Intent
    pending: list[Callable[[], Fact | None]]


def settle_machines(survey: Survey, observed: list[Observed]) -> list[Fact]:
    chooses = _chooses_device(survey)
    needs_gpu = survey.insists_on_gpu or (not chooses and any(survey.requests.get(0, {}).values()))
    settled = [(seen, fact) for seen in observed for settle in seen.pending if (fact := settle())]
    always = {f.literal.node for _, f in settled if isinstance(f, MissingGpu) and not f.machine}
    facts: list[Fact | None] = []
    for seen, fact in settled:
        if isinstance(fact, MissingGpu) and not fact.machine:
            facts.append(_without_gpu(survey, seen, fact, chooses))
        elif isinstance(fact, MissingGpu):
            facts.append(fact if chooses and _may_have_one_gpu(survey, fact, always) else None)
        elif isinstance(fact, BareLoad):
            is_xla = "torch_xla" in survey.source.code.text  # which saves from the CPU
            facts.append(None if is_xla or (needs_gpu and not fact.machine) else fact)
        elif not _is_about_gpu_only_code(fact, survey) and not _has_own_callers(fact, seen, survey):
            facts.append(fact)
    return [fact for fact in facts if fact is not None]


def _chooses_device(survey: Survey) -> bool:
    """Whether something goes to the GPU only where there is one."""
    if survey.insists_on_gpu:
        return False
    with_gpu, without = survey.requests.get(1, {}), survey.requests.get(0, {})
    sites = [site for node, site in with_gpu.items() if site and not isinstance(node, ast.List)]
    if any(site.node in without and without[site.node] is None for site in sites):
        return True
    # An option that says where some tensors are kept is no choice if the model has none.
    guarded = [site for site in sites if site.node not in without]
    fixed = [site for site in sites if site.node in without]
    asks = "is_available" in survey.source.code.text or not any(map(_moves_module, fixed))
    return any(map(_moves_module, guarded)) or (bool(guarded) and asks)


def _moves_module(site: Site) -> bool:
    receiver = getattr(getattr(site.node, "func", None), "value", None)
    is_named = pytorch.MODULE_NAME.fullmatch(last_name(receiver)) is not None
    return is_named or site.view.values().get(site.node, UNKNOWN).kind == "module"


def _is_about_gpu_only_code(fact: Fact, survey: Survey) -> bool:
    """A literal GPU beside the caller's, in code that never claimed to follow the caller."""
    if not isinstance(fact, Clash) or fact.stray.trail is None:
        return False
    places = (fact.stray.known.place, fact.partner.known.place)
    if [place and place.kind for place in places] != ["gpu", "caller"]:
        return False
    cause = fact.stray.trail.history()[0].site.node
    return (survey.requests.get(0) or {}).get(cause) is not None


def _has_own_callers(fact: Fact, seen: Observed, survey: Survey) -> bool:
    """A helper that is private, or has no sign of devices, is judged by the calls in its file."""
    entry = seen.entry
    if entry is None or seen.intent >= Intent.FORWARD or not isinstance(fact, Clash):
        return False
    if seen.intent is not Intent.IMPLIED and not re.match(r"_[^_]", entry.name):
        return False
    partner = fact.partner.known.place
    if partner is None or partner.kind != "caller" or is_exported(survey.source, entry):
        return False
    return any(frame.caller is not None for frame in survey.calls.get(entry, ()))


def _without_gpu(survey: Survey, seen: Observed, fact: MissingGpu, chooses: bool) -> Fact | None:
    """The fact, if the code that asks for a GPU is meant to run without one."""
    with_gpu = survey.requests.get(1, {}).get(fact.site.node)
    chosen = _following(fact.site, with_gpu, "cpu", "gpu")
    entry = seen.entry
    if survey.insists_on_gpu or "Tensor.cuda =" in survey.source.code.text:
        return None
    if entry is not None:
        called = any(frame.caller is not None for frame in survey.calls.get(entry, ()))
        if called and (entry not in survey.reached or entry.name.startswith("_")):
            return None  # its callers are in sight, with whatever guards they have
        names = [os.path.basename(survey.source.code.path), entry.name, *decorators(entry)]
        if any(pytorch.GPU_ONLY_NAME.search(name) for name in names):
            return None
    has_device = any(fact.site.view.scope().get(text, UNKNOWN).kind == "device" for text in chosen)
    if has_device or (chooses and (entry is None or chosen)):
        # A default value is a hazard only for the callers that leave it out.
        is_default = isinstance(fact.literal.statement, ast.FunctionDef)
        return replace(fact, alternatives=chosen, certain=entry is None or not is_default)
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
