"""Every rank of a job works on the first GPU, where NCCL needs one for each."""

from __future__ import annotations

from devfix.facts import SharedGpu, Site
from devfix.findings import Finding, Fix, Related
from devfix.planner.ranks import choice_of_gpu, first_gpu_named, without_number
from devfix.rules.support.rule import Rule
from devfix.rules.witness import on_a_rank, stop

rule = Rule(__name__)


def _fix(fact: SharedGpu, named: Site | None) -> Fix | None:
    edits = without_number(named) if named else []
    stops = [stop("fails", named or fact.site)]
    if fact.has_chosen:
        proof = on_a_rank("own gpu", fact, stops, {"torch.cuda.current_device()": 1})
        return Fix("Use the rank's current GPU", tuple(edits), proof) if edits else None
    choice = choice_of_gpu(fact)
    if choice is None or fact.start is None or (fact.placed and not named):
        return None
    insert, rank = choice
    proof = on_a_rank("own gpu", fact, [stop("entered", fact.start), *stops], {rank: 1})
    return Fix("Make the rank's GPU the current one", (insert, *edits), proof)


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
        _fix(fact, named),
        "call `torch.cuda.set_device(local_rank)` first, and name no other GPU",
    )
