"""How the code of a job names a GPU and a rank."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis import guesses
from devfix.analysis.index.contents import words_of
from devfix.analysis.index.syntax import callee_name, keyword, last_name, method_name
from devfix.data.sites import Site
from devfix.libraries import distributed, sharing
from devfix.planner.binding import is_always_bound
from devfix.planner.sources import setting_of, sources_of

_DEEPEST = 4
_RANK_VARIABLES = distributed.LOCAL_RANK_VARIABLES | distributed.GLOBAL_RANK_VARIABLES


def _parts_that_name_a_gpu(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.Call(args=args):
            named = keyword(node, "device") or keyword(node, "map_location")
            given = args[-1:] if callee_name(node) == "device" else args[:1]
            listed = getattr(keyword(node, "device_ids"), "elts", [])
            takes_one = callee_name(node) in sharing.TAKING_A_DEVICE_FIRST | {"int", "str"}
            return [named] if named else (given if takes_one else []) + listed
        case ast.JoinedStr(values):
            return [it.value for it in values if isinstance(it, ast.FormattedValue)]
        case ast.IfExp(_, body, orelse):
            return [body, orelse]
        case ast.BinOp(ast.Constant(str()), ast.Add() | ast.Mod(), number):
            return [number]
    return []


def gpu_expressions(site: Site, depth: int = 0) -> Iterator[Site]:
    """A move or a factory, and then the expressions from which it has its GPU, nearest first."""
    sources = [*sources_of(site)]
    for source in (*sources, *filter(None, [setting_of(sources[-1])])):
        yield source
        parts = _parts_that_name_a_gpu(source.node)
        if method_name(source.node) == "format":
            parts = getattr(source.node, "args", [])[:1]
        for part in parts if depth < _DEEPEST else ():
            yield from gpu_expressions(source.at(part), depth + 1)


def _is_a_rank(node: ast.expr) -> bool:
    if isinstance(node, (ast.Name, ast.Attribute)):
        return guesses.RANK.is_in(last_name(node))
    is_read = isinstance(node, (ast.Subscript, ast.Call)) and last_name(node) != "int"
    variable = getattr(node, "slice", None) or next(iter(getattr(node, "args", ())), None)
    is_variable = getattr(variable, "value", None) in distributed.GLOBAL_RANK_VARIABLES
    return callee_name(node) == "get_rank" or (is_read and is_variable)


def rank_in(site: Site) -> Site | None:
    """The rank that a move or a factory takes for the number of a GPU."""
    found = next((it for it in gpu_expressions(site) if _is_a_rank(it.node)), None)
    if found is None or isinstance(found.node, (ast.Name, ast.Attribute)):
        return found
    holder = found.code.enclosing(found.span)[-2]
    if isinstance(holder, ast.Call) and callee_name(holder) == "int":
        return found.at(holder)
    return found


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


def first_gpu_named(placed: Site) -> Site | None:
    """The `.cuda()`, `"cuda"` or `"cuda:0"` by which a value came to the first GPU."""
    for site in gpu_expressions(placed):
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


def reads_local_rank(statement: ast.stmt) -> str | None:
    match statement:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Name("int"), [ast.Subscript() as read])):
            return None if distributed.LOCAL_RANK_VARIABLES.isdisjoint(words_of(read)) else name
    return None
