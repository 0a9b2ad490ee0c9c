"""Comparing the runs on different machines: which of them is the program meant for?"""

from __future__ import annotations

import ast
import os
from dataclasses import replace

from devfix import libraries
from devfix.analysis import guesses
from devfix.analysis.devices.modules import WRAPPER_NAMES
from devfix.analysis.devices.run import Entry, Intent, Observations
from devfix.analysis.devices.signs import minds_devices
from devfix.analysis.index.contents import words_of
from devfix.analysis.index.file import File
from devfix.analysis.index.syntax import Definition, decorators, last_name, receiver_name
from devfix.data.facts import BareLoad, Clash, Fact, MissingGpu
from devfix.data.grades import PROVED, stands
from devfix.data.known import CPU, FIRST_GPU, UNKNOWN, Spelling, device_expression
from devfix.data.machine import NO_GPU, ONE_GPU, TWO_GPUS
from devfix.data.sites import Site
from devfix.libraries import distributed, pytorch

# A device that is spelt out from a flag comes after every `Spelling`.
_LEAST_LIKED = max(Spelling) + 1


def settle_machines(observed: Observations, entries: list[Entry]) -> tuple[list[Fact], bool]:
    """The facts of all entries on all machines, and whether the program needs a GPU anyway."""
    demands = observed.demands
    chooses = _chooses_device(observed)
    needs_gpu = demands.insists_on_gpu or (
        not chooses and any(demands.requests.get(NO_GPU, {}).values())
    )
    settled = [(entry, fact) for entry in entries for settle in entry.pending if (fact := settle())]
    always = {f.literal.node for _, f in settled if isinstance(f, MissingGpu) and not f.machine}
    facts: list[Fact] = []
    for entry, fact in settled:
        basis = PROVED
        if isinstance(fact, MissingGpu) and not fact.machine:
            fact = _without_gpu(observed, entry, fact, chooses)
        elif isinstance(fact, MissingGpu):
            if not _may_have_one_gpu(observed, fact) or (chooses and fact.literal.node in always):
                basis = guesses.GPU_ONLY
            elif not chooses:
                basis = guesses.FEWER_GPUS
        elif isinstance(fact, BareLoad):
            names_no_gpu = observed.reading.file.imports_any(*libraries.cpu_savers())
            basis = guesses.GPU_ONLY if names_no_gpu or (needs_gpu and not fact.machine) else PROVED
            if basis and not names_no_gpu and observed.reading.file.mentions("set_device"):
                basis = guesses.FEWER_GPUS  # it may have been saved from any of them
        elif _is_about_gpu_only_code(fact, observed):
            basis = guesses.GPU_ONLY
        elif _has_own_callers(fact, entry, observed):
            basis = guesses.ANY_DEVICE
        facts.append(replace(fact, basis=fact.basis | basis))
    return [fact for fact in facts if stands(fact.basis)], needs_gpu


def _chooses_device(observed: Observations) -> bool:
    """Whether something goes to the GPU only where there is one."""
    if observed.demands.insists_on_gpu:
        return False
    file = observed.reading.file
    with_gpu, without = (
        observed.demands.requests.get(ONE_GPU, {}),
        observed.demands.requests.get(NO_GPU, {}),
    )
    sites = [site for node, site in with_gpu.items() if site and not isinstance(node, ast.List)]
    fixed = [site for site in sites if without.get(site.node) and not _is_numbered_by_option(site)]
    if own := [site for site in fixed if site.code is file.code]:
        # A fallback in an imported file does not speak for a program that names a GPU itself.
        is_plain = any(map(_moves_module, own))
        sites = [s for s in sites if s.code is file.code or (_moves_module(s) and not is_plain)]
    if any(site.node in without and without[site.node] is None for site in sites):
        return True
    # An option that says where some tensors are kept is no choice if the model has none.
    guarded = [site for site in sites if site.node not in without and not _follows_a_tensor(site)]
    asks = file.mentions("is_available") or not any(map(_moves_module, fixed))
    return any(map(_moves_module, guarded)) or (bool(guarded) and asks)


def _follows_a_tensor(site: Site) -> bool:
    """`if x.is_cuda: y = y.cuda()` chooses nothing: it goes wherever the program has gone."""
    tests = (
        it.test for it in site.code.enclosing(site.span) if isinstance(it, (ast.If, ast.IfExp))
    )
    return any(
        isinstance(node, ast.Attribute)
        and node.attr == "is_cuda"
        and not guesses.SETTINGS_NAME.fullmatch(last_name(node.value))
        for test in tests
        for node in ast.walk(test)
    )


def _is_numbered_by_option(site: Site) -> bool:
    """`f"cuda:{args.gpu}"`, where the option may be meant to say "none" too."""
    texts = [each for each in getattr(site.node, "args", ()) if isinstance(each, ast.JoinedStr)]
    return any(
        guesses.GPU_OPTION.fullmatch(word) for text in texts for word in words_of(text) - {"cuda:"}
    )


def _moves_module(site: Site) -> bool:
    is_named = guesses.MODULE_NAME.fullmatch(receiver_name(site.node)) is not None
    return is_named or site.view.values().get(site.node, UNKNOWN).kind == "module"


def _is_about_gpu_only_code(fact: Fact, observed: Observations) -> bool:
    """A literal GPU beside the caller's, in code that never claimed to follow the caller."""
    if not isinstance(fact, Clash) or fact.stray.trail is None:
        return False
    places = (fact.stray.known.place, fact.partner.known.place)
    if [place and place.kind for place in places] != ["gpu", "caller"]:
        return False
    cause = fact.stray.trail.history()[0].site.node
    return observed.demands.requests.get(NO_GPU, {}).get(cause) is not None


def _is_called(observed: Observations, node: Definition) -> bool:
    return any(frame.caller is not None for frame in observed.reading.calls.get(node, ()))


def _has_own_callers(fact: Fact, entry: Entry, observed: Observations) -> bool:
    """A helper that is private, or has no sign of devices, is judged by the calls in its file."""
    node = entry.node
    if node is None or entry.intent >= Intent.FORWARD or not isinstance(fact, Clash):
        return False
    is_private = node.name.startswith("_") and not node.name.startswith("__")
    if entry.intent is not Intent.IMPLIED and not is_private:
        return False
    partner = fact.partner.known.place
    is_callers = partner is not None and partner.kind == "caller"
    return is_callers and not entry.exported and _is_called(observed, node)


def _without_gpu(
    observed: Observations, entry: Entry, fact: MissingGpu, chooses: bool
) -> MissingGpu:
    """The fact, with the guesses by which the code that asks for a GPU is meant to run without."""
    file, node = observed.reading.file, entry.node
    gpu_only = replace(fact, basis=guesses.GPU_ONLY)
    if observed.demands.insists_on_gpu or _replaces_cuda(file):
        return gpu_only
    if node is not None:
        if _is_called(observed, node) and (
            node not in observed.demands.reached or node.name[0] == "_"
        ):
            return gpu_only  # its callers are in sight, with whatever guards they have
        names = [os.path.basename(file.code.path), node.name, *decorators(node)]
        if any(map(guesses.FOR_GPUS.is_in, names)):
            return gpu_only
    with_gpu = observed.demands.requests.get(ONE_GPU, {}).get(fact.site.node)
    chosen = _following_machine(fact.site, with_gpu, "cpu", "gpu")
    has_device = any(fact.site.view.scope().get(text, UNKNOWN).kind == "device" for text in chosen)
    if has_device or (chooses and (node is None or chosen)):
        # A default value is a hazard only for the callers that leave it out.
        is_default = isinstance(fact.literal.statement, ast.FunctionDef)
        elsewhere = _on_another_gpu(observed, fact.site.node)
        same = [it for it in chosen if it not in elsewhere]
        certain = node is None or not is_default
        return replace(fact, alternatives=(*same, *chosen), certain=certain, is_same_gpu=bool(same))
    given = _following_machine(fact.site, with_gpu, "caller", "caller")
    if not given or _moves_callers_value(fact.site):
        return gpu_only
    stated = entry.intent is Intent.STATED or (chooses and entry.intent >= Intent.FORWARD)
    has_option = node is None and fact.site.view.scope().get(given[0], UNKNOWN).kind == "device"
    is_meant = stated or has_option or minds_devices(file)
    if not is_meant and (node is None or entry.intent is Intent.NONE):
        return gpu_only
    basis = guesses.MEANT_FOR_CPU if is_meant else guesses.MAYBE_FOR_CPU
    return replace(fact, alternatives=given, certain=False, basis=fact.basis | basis)


def _on_another_gpu(observed: Observations, request: ast.expr) -> set[str]:
    """The device expressions that, with one GPU or two, are not where the request goes."""
    found = set()
    for machine in (ONE_GPU, TWO_GPUS):
        if site := observed.demands.requests.get(machine, {}).get(request):
            asked = site.view.values().get(request, UNKNOWN).place
            if asked is None or asked == CPU:  # a module is seen as it was before its move
                asked = FIRST_GPU
            for name, known in site.view.scope().items():
                # In a replica, `.cuda()` is the replica's GPU, and a plain attribute is not on it.
                stays = site.in_module and name.startswith("self.") and known.kind == "tensor"
                if (known.place != asked or stays) and (spelt := device_expression(name, known)):
                    found.add(spelt[1])
    return found


def _replaces_cuda(file: File) -> bool:
    """Whether the file gives `Tensor.cuda` a meaning that works anywhere."""
    return any(store.owner == "Tensor" for store in file.stores("cuda"))


def _following_machine(here: Site, with_gpu: Site | None, now: str, then: str) -> tuple[str, ...]:
    """Device expressions whose place is of kind `now` without a GPU and `then` with one."""
    there = with_gpu.view.scope() if with_gpu else {}
    found: list[tuple[int, str]] = []
    for name, known in here.view.scope().items():
        other = there.get(name, UNKNOWN)
        if known.place and other.place and (known.place.kind, other.place.kind) == (now, then):
            if expression := device_expression(name, known):
                found.append(expression)
        elif now == "cpu" and known.value is False and other.value is True:
            found.append((_LEAST_LIKED, f'"cuda" if {name} else "cpu"'))
    return tuple(text for _, text in sorted(found, key=lambda pair: pair[0]))


def _moves_callers_value(site: Site) -> bool:
    """Sending an argument to the GPU says that the function is for GPUs; a new tensor does not."""
    node = site.node
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return False
    receiver = site.view.values().get(node.func.value)
    return node.func.attr in pytorch.MOVE_METHODS and (receiver is None or receiver.place != CPU)


def _may_have_one_gpu(observed: Observations, fact: MissingGpu) -> bool:
    """A program that uses one GPU, whichever it names, and does not pick GPUs by other means."""
    file = observed.reading.file
    if file.mentions(distributed.VISIBLE_GPUS):
        return False
    sites = [
        site for site in observed.demands.requests.get(TWO_GPUS, {}).values() if site is not None
    ]
    places = [site.view.values().get(site.node, UNKNOWN).place for site in sites]
    indices = {place.index for place in places if place is not None and place.kind == "gpu"}
    is_list = isinstance(fact.literal.node, ast.List)
    return is_list or (len(indices) <= 1 and not file.mentions(*WRAPPER_NAMES))
