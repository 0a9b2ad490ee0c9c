"""`torch.load` puts each tensor back on the GPU that it was saved from, which may not be there."""

from __future__ import annotations

from devfix.analysis import guesses
from devfix.analysis.devices.signs import handles_devices
from devfix.analysis.index.file import index_of
from devfix.edits import SetKeyword
from devfix.facts import BareLoad
from devfix.findings import Finding, Fix, Related
from devfix.known import CPU, Known
from devfix.rules.support.rule import Rule
from devfix.rules.support.syntax import library_name
from devfix.rules.witness import stop, witness

rule = Rule(__name__)


def _holds_cpu_tensor(known: Known) -> bool:
    is_one = known.kind == "tensor" and known.place == CPU
    return is_one or any(map(_holds_cpu_tensor, known.items.values()))


def _holds_module(known: Known) -> bool:
    return known.kind == "module" or any(map(_holds_module, known.items.values()))


def _is_all_used_on_cpu(fact: BareLoad) -> bool:
    """A script that never mentions a GPU, and hands what it loads to no other file."""
    site, saved = fact.site, fact.saved
    is_private = site.function is None and not handles_devices(index_of(site.code).whole)
    return is_private and saved is not None and not _holds_module(saved.contents)


def _location(fact: BareLoad) -> str | None:
    site = fact.site
    if not fact.direct or _is_all_used_on_cpu(fact):
        return '"cpu"'
    # A GPU target would drag along what has to stay on the CPU, such as a generator's state.
    if fact.saved and not _holds_cpu_tensor(fact.saved.contents):
        for name, known in site.view.scope().items():
            if known.kind == "device" and guesses.DEVICE_NAME.fullmatch(name.rpartition(".")[2]):
                return name
    available = library_name(site, "torch.cuda.is_available")
    return f'None if {available}() else "cpu"' if available and not fact.machine else None


@rule.on(BareLoad)
def _(fact: BareLoad) -> Finding:
    site, saved, location = fact.site, fact.saved, _location(fact)
    fix = None
    if location is not None and len(getattr(site.node, "args", ())) < 2:
        contents = saved.contents if saved else None
        proof = witness("checkpoint", fact, [stop("loaded", site)], saved=contents)
        edit = SetKeyword(site.span, "map_location", location)
        fix = Fix(f"Pass `map_location={location}`", "safe", (edit,), proof)
    subject = "this checkpoint is saved from a GPU, and" if saved else "a checkpoint from a GPU"
    return rule.finding(
        fact,
        site.span,
        f"{subject} cannot be loaded where that GPU is missing",
        "no `map_location`",
        [Related(saved.span, "saves GPU tensors")] if saved else [],
        fix,
        "pass `map_location`",
    )
