"""A literal names one GPU where the machine, or the other operand, has another."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.syntax import method_name
from devfix.data.edits import Replace
from devfix.data.facts import Clash, MissingGpu, history
from devfix.data.findings import Finding, Fix, Related
from devfix.planner.devices import device_at
from devfix.planner.gpus import retarget
from devfix.planner.operands import at_use
from devfix.planner.plans import Candidate
from devfix.planner.tensors import along_trail
from devfix.rules.support.placing import planned
from devfix.rules.support.rule import Rule
from devfix.rules.support.strays import Stray
from devfix.rules.support.witness import failure, stop

rule = Rule(__name__)


def _plan(clash: Clash) -> Iterator[Candidate]:
    site = history(clash)[0].site
    together = site.activation == clash.site.activation
    place = clash.partner.known.place
    device = device_at(site, place, clash.partner.node if together else None)
    edit = retarget(site, device or "") if device or method_name(site.node) == "type" else None
    # A numbered GPU may split a model on purpose; then only the operand should cross.
    if edit is not None and not (clash.stray.known.place and clash.stray.known.place.index):
        yield Candidate("Follow the other tensor's device", edit)
    if history(clash)[0].event == "returned":
        yield from along_trail(clash)
    yield from at_use(clash)


@rule.on_stray(order=20)
def _(stray: Stray) -> Finding | None:
    place = stray.first.stray.known.place
    if place is None or place.kind != "gpu" or stray.origin is None:
        return None
    partner = stray.partner.replace("may be on a GPU", "may be on another")
    return rule.stray_finding(
        stray,
        f"a value that is put on GPU {place.index or 0} meets {partner}",
        f"GPU {place.index or 0}",
        planned(stray, _plan),
        "put it on the device of the tensor that it meets",
    )


def _use_default(fact: MissingGpu) -> Fix | None:
    literal, node = fact.literal, fact.literal.node
    if isinstance(node, ast.Call):
        return None
    quote = literal.code.segment(node)[-1]
    text = (
        "None" if isinstance(node, ast.List) else f"{quote}cuda{quote}" if quote in "'\"" else "0"
    )
    proof = failure(fact, stop("made", literal))
    risk = "where that GPU exists, the program then runs on another"
    return Fix("Use the default GPU", (Replace(literal.span, text),), proof, risk)


@rule.on(MissingGpu)
def _(fact: MissingGpu) -> Finding | None:
    if not fact.on.cuda_gpus:
        return None
    return rule.finding(
        fact,
        fact.literal.span,
        f"GPU {fact.index} is used, but the program makes sure of only one GPU",
        "may not exist",
        [Related(fact.site.span, "fails here")],
        _use_default(fact),
        "use the default GPU, or test `torch.cuda.device_count()`",
    )
