"""A random draw and its generator are on different kinds of device."""

from __future__ import annotations

from devfix.analysis.index.syntax import keyword
from devfix.data.edits import AppendCall, Edit, SetKeyword
from devfix.data.facts import GeneratorClash
from devfix.data.findings import Finding, Fix, Related
from devfix.data.known import CPU, UNKNOWN
from devfix.libraries import pytorch
from devfix.planner.devices import device_at
from devfix.planner.syntax import (
    assigned_target,
    is_pure,
    library_name,
    loads_of,
    receivers_of,
    source_of,
)
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import failure, stop

rule = Rule(__name__)

_OTHER_NUMBERS = "a generator on another device gives other numbers for the same seed"


def _shuffle_on_default_device(fact: GeneratorClash) -> Fix | None:
    site = fact.site
    maker = library_name(site, "torch.Generator")
    default = library_name(site, "torch.get_default_device")
    if maker is None or default is None:
        return None
    edit = SetKeyword(site.span, "generator", f"{maker}(device={default}())")
    return Fix("Shuffle on the default device", (edit,), failure(fact), _OTHER_NUMBERS)


def _move_generator(fact: GeneratorClash) -> Fix | None:
    """The generator goes where the draw is, which changes what any other use of it draws."""
    trail = fact.generator.trail
    if trail is None or getattr(trail.site.node, "args", None):
        return None
    device = '"cpu"' if fact.target == CPU else device_at(trail.site, fact.target)
    if device is None:
        return None
    edit = SetKeyword(trail.site.span, "device", device)
    proof = failure(fact, stop("made", trail.site))
    return Fix(f"Make the generator with `device={device}`", (edit,), proof, _OTHER_NUMBERS)


def _is_moved_next(fact: GeneratorClash) -> bool:
    """Whether the draw, or the variable that takes it, is only ever the receiver of a move."""
    site = fact.site
    body, name = site.function or site.code.tree, getattr(assigned_target(site), "id", None)
    return receivers_of(body, "to").issuperset(loads_of(body, name) or [site.node])


def _fix(fact: GeneratorClash) -> Fix | None:
    site, generator = fact.site, fact.generator.node
    if fact.function.endswith("DataLoader") and generator is None:
        return _shuffle_on_default_device(fact)
    if fact.function not in pytorch.RANDOM_FACTORIES or generator is None or not is_pure(generator):
        return _move_generator(fact)
    if keyword(site.node, "requires_grad") or keyword(site.node, None):
        return None
    # Drawing where the generator is keeps the numbers that its seed gives.
    name, device = source_of(site, generator), keyword(site.node, "device")
    where, held = f"{name}.device", site.view.scope().get(name, UNKNOWN)
    if held.kind != "generator" or held.others:
        where += f" if {name} is not None else {source_of(site, device) if device else None}"
    edits: list[Edit] = [SetKeyword(site.span, "device", where)]
    if device is not None:
        edits.append(AppendCall(site.span, "to", source_of(site, device)))
    elif fact.target != CPU:
        return None
    elif (fact.result is None or fact.result.pinned) and not _is_moved_next(fact):
        edits.append(AppendCall(site.span, "cpu"))
    return Fix("Draw on the generator's device", tuple(edits), failure(fact))


@rule.on(GeneratorClash)
def _(fact: GeneratorClash) -> Finding:
    on_cpu = fact.target == CPU
    here, there = ("CPU", "GPU") if on_cpu else ("GPU", "CPU")
    trail = fact.generator.trail
    return rule.finding(
        fact,
        fact.site.span,
        f"numbers are drawn on the {here} from a generator on the {there}",
        "drawn here",
        [Related(trail.site.span, "makes the generator")] if trail else [],
        _fix(fact),
        "draw on the generator's device, then move the result",
    )
