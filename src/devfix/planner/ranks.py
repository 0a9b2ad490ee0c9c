"""How a rank names its GPU, and the edits that give each rank its own."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from devfix.analysis import guesses
from devfix.analysis.index.contents import words_of
from devfix.analysis.index.syntax import blocks, callee_name, keyword, last_name
from devfix.edits import Edit, Insert, Replace, ReplaceMethod
from devfix.facts import SharedGpu, Site
from devfix.libraries import distributed
from devfix.planner.binding import is_always_bound
from devfix.planner.sources import sources_of
from devfix.planner.syntax import library_name, method_name, statements_around

_TAKING_A_DEVICE_FIRST = ("to", "cuda", "device", "set_device", "set_default_device", "int", "str")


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
    for source in sources_of(site):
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


def local_rank_at(site: Site, names: frozenset[str]) -> str | None:
    """One of the variables that hold the local rank."""
    scope = site.view.scope()
    named = (it for it in sorted(names) if it in scope)
    return next((it for it in named if is_always_bound(site, it)), None)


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


def choice_of_gpu(fact: SharedGpu) -> tuple[Insert, str] | None:
    """A `set_device` call just after the group is started, and the rank that it goes by."""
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
    code = f"{cuda}.set_device({rank} % {cuda}.device_count())"
    backend = keyword(start.node, "backend") or next(iter(getattr(start.node, "args", ())), None)
    if getattr(backend, "value", None) != "nccl":
        code = f"if {cuda}.is_available():\n    {code}"
    return Insert(start.code.span(anchor), code, after=True), rank
