"""A rank's number in the whole job is taken for that of a GPU, which holds on one machine only."""

from __future__ import annotations

from devfix.edits import Edit, Replace, Wrap
from devfix.facts import GlobalRank, Site
from devfix.findings import Finding, Fix, Related
from devfix.planner.ranks import local_rank_at, rank_in
from devfix.planner.syntax import library_name, quoted, source_of
from devfix.rules.support.rule import Rule
from devfix.rules.witness import on_a_rank, stop

rule = Rule(__name__)


def _fix(fact: GlobalRank, rank: Site) -> Fix | None:
    numbers = {source_of(rank, rank.node): 3}
    is_seen = any(it.function is rank.function for it in fact.site.stack())
    edit: Edit
    if is_seen and (local := local_rank_at(rank, fact.local_names)):
        title, edit, numbers[local] = f"Use `{local}`", Replace(rank.span, local), 1
    elif count := library_name(rank, "torch.cuda.device_count"):
        title, edit = "Count within this machine", Wrap(rank.span, f"__it__ % {count}()")
    else:
        return None
    return Fix(title, (edit,), on_a_rank("gpu number", fact, [stop("fails", rank)], numbers))


@rule.on(GlobalRank)
def _(fact: GlobalRank) -> Finding | None:
    rank = rank_in(fact.site)
    if rank is None:
        return None
    name = quoted(rank.code, rank.node, "this")
    return rule.finding(
        fact,
        rank.span,
        f"{name} is a rank in the whole job, and on a second machine no GPU has that number",
        "no such GPU",
        [Related(fact.site.span, "fails here")],
        _fix(fact, rank),
        "number the GPU by the local rank",
    )
