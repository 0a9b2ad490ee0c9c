"""A rank's number in the whole job is taken for that of a GPU, which holds on one machine only."""

from __future__ import annotations

import ast

from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import callee_name
from devfix.data.edits import Edit, Replace, Wrap
from devfix.data.facts import GlobalRank
from devfix.data.findings import Finding, Fix, Related
from devfix.data.sites import Site
from devfix.planner.ranks import local_rank_at, may_be_text, rank_in
from devfix.planner.syntax import library_name, quoted, source_of
from devfix.rules.support.rule import Rule
from devfix.rules.support.witness import on_a_rank, stop

rule = Rule(__name__)

_OTHER_READERS = "a job with no GPU may read the same number as its rank"


def _is_part_of_a_device(rank: Site) -> bool:
    holders = rank.code.enclosing(rank.span)
    return any(isinstance(it, ast.JoinedStr) or callee_name(it) == "device" for it in holders)


def _fix(fact: GlobalRank, rank: Site) -> Fix | None:
    numbers = {source_of(rank, rank.node): 3}
    is_seen = any(it.function is rank.function for it in fact.site.stack())
    allows_cpu = index_of(rank.code).mentions("gloo", "is_available")
    # A job with no GPU may pass the statement that has the rank, and not the one that fails.
    runs_on_cpu = allows_cpu and rank.statement is not fact.site.statement
    edit: Edit
    if is_seen and not may_be_text(rank) and (local := local_rank_at(rank, fact.local_names)):
        title, edit, numbers[local] = f"Use `{local}`", Replace(rank.span, local), 1
    elif count := library_name(rank, "torch.cuda.device_count"):
        number = "int(__it__)" if may_be_text(rank) else "__it__"
        gpus = f"max({count}(), 1)" if runs_on_cpu else f"{count}()"
        title, edit = "Count within this machine", Wrap(rank.span, f"{number} % {gpus}")
    else:
        return None
    risk = _OTHER_READERS if runs_on_cpu and not _is_part_of_a_device(rank) else None
    return Fix(title, (edit,), on_a_rank("gpu number", fact, [stop("fails", rank)], numbers), risk)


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
