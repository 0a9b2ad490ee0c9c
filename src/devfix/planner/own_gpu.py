"""The edits that give each rank of a job a GPU of its own."""

from __future__ import annotations

import ast
from dataclasses import replace
from itertools import pairwise

from devfix.analysis import guesses
from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import blocks, last_name
from devfix.data.edits import Edit, Insert, Replace, ReplaceMethod
from devfix.data.facts import SharedGpu
from devfix.data.sites import Site
from devfix.libraries import distributed
from devfix.planner.backends import backend_of
from devfix.planner.binding import is_always_bound
from devfix.planner.control_flow import is_earlier
from devfix.planner.ranks import gpu_expressions, local_rank_at, reads_local_rank
from devfix.planner.syntax import assigned_target, library_name, statements_around


def without_number(named: Site) -> list[Edit]:
    match named.node:
        case ast.Call(args=[_]):
            return [ReplaceMethod(named.span, "cuda")]
        case ast.Constant("cuda:0"):
            return [Replace(named.span, named.code.segment(named.node).replace(":0", ""))]
    return []


def only_places_values(named: Site) -> bool:
    """Whether nothing can miss the number of `"cuda:0"`, as `set_device` and `.index` would."""
    code, holders = named.code, named.code.enclosing(named.span)
    if any(_is_placing(holder, part) for holder, part in pairwise(holders)):
        return True
    variable = last_name(assigned_target(named.at(getattr(named.statement, "value", named.node))))
    callees = {it.func for it in ast.walk(code.tree) if isinstance(it, ast.Call)}
    reads = [
        (holder, part)
        for holder in ast.walk(code.tree)
        for part in ast.iter_child_nodes(holder)
        if isinstance(part, (ast.Name, ast.Attribute)) and isinstance(part.ctx, ast.Load)
        if last_name(part) == variable and part not in callees
    ]
    return bool(reads) and all(_is_placing(*it) for it in reads)


def _is_placing(holder: ast.AST, part: ast.AST) -> bool:
    match holder:
        case ast.keyword("device" | "map_location") | ast.Attribute(attr="type"):
            return not isinstance(part, ast.Dict)
        case ast.Call(ast.Attribute(attr="to" | "cuda"), [first, *_]):
            return part is first
    return False


def option_for_the_gpu(placed: Site, start: Site) -> Site | None:
    """An option such as `args.gpu` that numbers the GPU of a move, and that `start` can reach."""
    for site in gpu_expressions(placed):
        match site.node:
            case ast.Attribute(ast.Name(owner), name) if guesses.GPU_OPTION.fullmatch(name):
                is_fixed = not index_of(site.code).stores(name)
                if (
                    is_fixed
                    and site.activation == start.activation
                    and is_always_bound(start, owner)
                ):
                    return site if owner in start.view.scope() else None
    return None


def choice_of_gpu(fact: SharedGpu, option: str | None = None) -> tuple[Insert, str] | None:
    """A `set_device` call just after the group is started, and the rank that it goes by.

    The `option` is given the GPU's number too.
    """
    start, use = fact.start, fact.placed or fact.site
    cuda = start and library_name(start, "torch.cuda")
    if start is None or cuda is None or not is_earlier(start, use):
        return None
    anchor, rank = start.statement, local_rank_at(start, fact.local_names)
    around = statements_around(start)
    holder = around[-2] if len(around) > 1 else start.function or start.code.tree
    bodies = [getattr(holder, "body", []), *(blocks(holder) if holder in around else ())]
    block = next((it for it in bodies if anchor in it), [anchor])
    for later in block[block.index(anchor) + 1 :][:4] if rank is None else ():
        if (name := reads_local_rank(later)) and is_earlier(replace(start, statement=later), use):
            anchor, rank = later, name
            break
    if rank is None and (get_rank := library_name(start, distributed.GET_RANK)):
        rank = f"{get_rank}()"
    if rank is None:
        return None
    # A scheduler may show each rank only its own GPU, and such a job works today.
    number = f"{rank} % {cuda}.device_count()"
    lines = [f"{option} = {number}"] * bool(option) + [f"{cuda}.set_device({option or number})"]
    code = "\n".join(lines)
    if getattr(backend_of(start), "value", None) != "nccl":
        code = "\n    ".join([f"if {cuda}.is_available():", *lines])
    return Insert(start.code.span(anchor), code, after=True), rank
