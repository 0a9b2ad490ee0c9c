"""How a rank names its GPU, and the edits that give each rank its own."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from devfix.analysis import guesses
from devfix.analysis.index.contents import words_of
from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import blocks, callee_name, keyword, last_name, passed
from devfix.data.edits import Edit, Insert, Replace, ReplaceMethod
from devfix.data.facts import SharedGpu
from devfix.data.sites import Site
from devfix.libraries import distributed
from devfix.planner.binding import is_always_bound
from devfix.planner.sources import setting_of, sources_of, written_as
from devfix.planner.syntax import assigned_target, library_name, method_name, statements_around

_TAKING_A_DEVICE_FIRST = ("to", "cuda", "device", "set_device", "set_default_device", "int", "str")
_RANK_VARIABLES = distributed.LOCAL_RANK_VARIABLES | distributed.GLOBAL_RANK_VARIABLES
_EXITS = (ast.Return, ast.Continue, ast.Break)


def _parts_that_name_a_gpu(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.Call(args=args):
            named = keyword(node, "device") or keyword(node, "map_location")
            given = args[-1:] if callee_name(node) == "device" else args[:1]
            listed = getattr(keyword(node, "device_ids"), "elts", [])
            return (
                [named] if named else given * (callee_name(node) in _TAKING_A_DEVICE_FIRST) + listed
            )
        case ast.JoinedStr(values):
            return [it.value for it in values if isinstance(it, ast.FormattedValue)]
        case ast.IfExp(_, body, orelse):
            return [body, orelse]
        case ast.BinOp(ast.Constant(str()), ast.Add() | ast.Mod(), number):
            return [number]
    return []


def namings(site: Site, depth: int = 0) -> Iterator[Site]:
    """A move or a factory, and then the expressions from which it has its GPU, nearest first."""
    sources = [*sources_of(site)]
    for source in (*sources, *filter(None, [setting_of(sources[-1])])):
        yield source
        parts = _parts_that_name_a_gpu(source.node)
        if method_name(source.node) == "format":
            parts = getattr(source.node, "args", [])[:1]
        for part in parts if depth < 4 else ():
            yield from namings(replace(source, node=part), depth + 1)


def _is_a_rank(node: ast.expr) -> bool:
    if isinstance(node, (ast.Name, ast.Attribute)):
        return guesses.RANK.is_in(last_name(node))
    is_read = isinstance(node, (ast.Subscript, ast.Call)) and last_name(node) != "int"
    variable = getattr(node, "slice", None) or next(iter(getattr(node, "args", ())), None)
    is_variable = getattr(variable, "value", None) in distributed.GLOBAL_RANK_VARIABLES
    return callee_name(node) == "get_rank" or (is_read and is_variable)


def rank_in(site: Site) -> Site | None:
    """The rank that a move or a factory takes for the number of a GPU."""
    found = next((it for it in namings(site) if _is_a_rank(it.node)), None)
    if found is None or isinstance(found.node, (ast.Name, ast.Attribute)):
        return found
    holder = found.code.enclosing(found.span)[-2]
    is_converted = isinstance(holder, ast.Call) and callee_name(holder) == "int"
    return replace(found, node=holder) if is_converted else found  # type: ignore[arg-type]


def _reads_behind(rank: Site) -> Iterator[tuple[ast.expr, bool]]:
    """The reads of the environment that may have given a rank, and whether `int` takes each."""
    *_, source = sources_of(rank)
    is_traced = not isinstance(source.node, (ast.Name, ast.Attribute))
    nodes = [*ast.walk(source.node if is_traced else source.code.tree)]
    converted = [
        it.args[0]
        for it in nodes
        if isinstance(it, ast.Call) and callee_name(it) == "int" and it.args
    ]
    for node in nodes:
        match node:
            case ast.Subscript(_, ast.Constant(name), ast.Load()) | ast.Call(
                _, [ast.Constant(name), *_]
            ) if name in _RANK_VARIABLES:
                yield node, node in converted


def may_be_text(rank: Site) -> bool:
    return not all(is_converted for _, is_converted in _reads_behind(rank))


def local_rank_at(site: Site, names: frozenset[str]) -> str | None:
    """One of the variables that hold the local rank, as a number and under any launcher."""
    scope = site.view.scope()
    for name in sorted(it for it in names if it in scope and is_always_bound(site, it)):
        # With a default, a launcher that sets no such variable gives every rank the same number.
        reads = _reads_behind(site.at(ast.copy_location(ast.Name(name), site.node)))
        if all(is_converted and isinstance(read, ast.Subscript) for read, is_converted in reads):
            return name
    return None


def _backend(start: Site) -> ast.expr | None:
    return passed(start.node, 0, "backend")


def is_always_nccl(start: Site | None) -> bool:
    """Whether no option and no machine gives the job a backend that takes CPU tensors."""
    given = _backend(start) if start else None
    if start is None or given is None or index_of(start.code).mentions("gloo", "GLOO"):
        return False
    return getattr(written_as(start.at(given)), "value", None) == "nccl"


def is_nccl_on_gpus(start: Site) -> bool:
    given = _backend(start)
    match given and written_as(start.at(given)):
        case ast.IfExp(test, ast.Constant("nccl")):
            return callee_name(test) == "is_available"
    return (given is None and not keyword(start.node, None)) or is_always_nccl(start)


def always_leads_to(first: Site, second: Site) -> bool:
    """Whether a call that reaches one of its statements also reaches the other, a later one."""
    ours, theirs = statements_around(first), statements_around(second)
    if first.activation != second.activation or first.code is not second.code:
        return False
    tests = (it for it in theirs[:-1] if it not in ours and not isinstance(it, ast.With))
    lines = range(first.statement.lineno, second.statement.lineno)
    exits = (it for it in ast.walk(first.function or first.code.tree) if isinstance(it, _EXITS))
    return not any(tests) and not any(it.lineno in lines for it in exits)


def first_gpu_named(placed: Site) -> Site | None:
    """The `.cuda()`, `"cuda"` or `"cuda:0"` by which a value came to the first GPU."""
    for site in namings(placed):
        match site.node:
            case ast.Call(ast.Attribute(attr="cuda"), [] | [ast.Constant(0)], keywords):
                if not any(it.arg in ("device", None) for it in keywords):
                    return site
            case ast.Constant("cuda" | "cuda:0") if _stands_alone(site):
                return site
    return None


def _stands_alone(text: Site) -> bool:
    holder = text.code.enclosing(text.span)[-2]
    return callee_name(holder) != "device" or len(getattr(holder, "args", ())) == 1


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


def _is_earlier(first: Site, second: Site) -> bool:
    for ours, theirs in zip([*first.stack()][::-1], [*second.stack()][::-1], strict=False):
        if ours.node is not theirs.node:
            return ours.code is theirs.code and ours.statement.lineno < theirs.statement.lineno
    return False


def reads_local_rank(statement: ast.stmt) -> str | None:
    match statement:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Name("int"), [ast.Subscript() as read])):
            return None if distributed.LOCAL_RANK_VARIABLES.isdisjoint(words_of(read)) else name
    return None


def option_for_the_gpu(placed: Site, start: Site) -> Site | None:
    """An option such as `args.gpu` that numbers the GPU of a move, and that `start` can reach."""
    for site in namings(placed):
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
    if start is None or cuda is None or not _is_earlier(start, use):
        return None
    anchor, rank = start.statement, local_rank_at(start, fact.local_names)
    around = statements_around(start)
    holder = around[-2] if len(around) > 1 else start.function or start.code.tree
    bodies = [getattr(holder, "body", []), *(blocks(holder) if holder in around else ())]
    block = next((it for it in bodies if anchor in it), [anchor])
    for later in block[block.index(anchor) + 1 :][:4] if rank is None else ():
        if (name := reads_local_rank(later)) and _is_earlier(replace(start, statement=later), use):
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
    if getattr(_backend(start), "value", None) != "nccl":
        code = "\n    ".join([f"if {cuda}.is_available():", *lines])
    return Insert(start.code.span(anchor), code, after=True), rank
