"""Every rank of a job works on the first GPU, where NCCL needs one for each."""

from __future__ import annotations

import ast

from devfix.data.facts import SharedGpu
from devfix.data.findings import Finding, Fix, Related
from devfix.data.sites import Site
from devfix.planner.backends import is_nccl_on_gpus
from devfix.planner.own_gpu import (
    choice_of_gpu,
    only_places_values,
    option_for_the_gpu,
    without_number,
)
from devfix.planner.ranks import first_gpu_named
from devfix.planner.syntax import source_of
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import on_a_rank, stop

rule = Rule(__name__)

_NUMBER_IS_GONE = "the device then has no number, which code that reads or compares it may need"
_OVERRIDES = "a GPU that the option names is no longer used"
_ON_GLOO = "on gloo the ranks may share a GPU, and each of them would then take its own"


def _by_option(fact: SharedGpu) -> Fix | None:
    option = fact.placed and fact.start and option_for_the_gpu(fact.placed, fact.start)
    name = source_of(option, option.node) if option else None
    choice = choice_of_gpu(fact, name) if name else None
    if choice is None or fact.start is None:
        return None
    insert, rank = choice
    stops = [stop("entered", fact.start), stop("fails", fact.site)]
    proof = on_a_rank("own gpu", fact, stops, {rank: 1})
    return Fix(f"Set `{name}` to the rank's GPU", (insert,), proof, _OVERRIDES)


def _fix(fact: SharedGpu, named: Site | None) -> Fix | None:
    edits = without_number(named) if named else []
    stops = [stop("fails", named or fact.site)]
    is_text = named is not None and isinstance(named.node, ast.Constant)
    risk = (
        _NUMBER_IS_GONE if named and edits and is_text and not only_places_values(named) else None
    )
    if fact.start and not fact.meets_own_gpu and not is_nccl_on_gpus(fact.start):
        risk = risk or _ON_GLOO
    if fact.has_chosen:
        proof = on_a_rank("own gpu", fact, stops, {"torch.cuda.current_device()": 1})
        return Fix("Use the rank's current GPU", tuple(edits), proof, risk) if edits else None
    choice = choice_of_gpu(fact)
    if choice is None or fact.start is None or (fact.placed and not named):
        return None
    insert, rank = choice
    proof = on_a_rank("own gpu", fact, [stop("entered", fact.start), *stops], {rank: 1})
    return Fix("Make the rank's GPU the current one", (insert, *edits), proof, risk)


@rule.on(SharedGpu)
def _(fact: SharedGpu) -> Finding:
    placed = fact.placed or fact.site
    named = fact.placed and first_gpu_named(fact.placed)
    related = [Related(fact.site.span, "fails here")]
    related += [Related(named.span, "means GPU 0 on every rank")] if named else []
    related += [Related(fact.start.span, "starts the job")] if fact.start else []
    return rule.finding(
        fact,
        placed.span,
        "every rank puts this on GPU 0, and NCCL needs a GPU for each",
        "GPU 0 on every rank",
        related,
        _fix(fact, named) or _by_option(fact),
        "call `torch.cuda.set_device(local_rank)` first, and name no other GPU",
    )
