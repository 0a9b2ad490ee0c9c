"""A module that is left on the CPU is moved whole and once, as early as it can be."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.file import index_of
from devfix.data.edits import Insert
from devfix.data.facts import Clash, history
from devfix.data.known import CPU, UNKNOWN
from devfix.data.sites import Site, Step
from devfix.libraries import pytorch
from devfix.planner.devices import device_at, name_in_scope
from devfix.planner.operands import at_use
from devfix.planner.plans import Candidate
from devfix.planner.syntax import (
    SIMPLE_STATEMENTS,
    is_pure,
    library_name,
    source_of,
    statements_around,
)
from devfix.planner.tensors import along_trail, like_the_partner
from devfix.planner.writes import COPIED, copies_what_it_was_given


def module_moves(clash: Clash) -> Iterator[Candidate]:
    origin = history(clash)[0]
    if origin.event == "moved" and clash.meeting == "layer":
        # If it is a loop's next turn that fails, where the model should go back is the user's call.
        moved, used = (list(site.stack())[-1].span for site in (origin.site, clash.site))
        if moved.path == used.path and moved.start < used.start:
            yield from _before_its_use(clash, origin)
    elif origin.pinned:
        # It has already run on the CPU, maybe by design: move only its output.
        yield from at_use(clash)
    else:
        yield from along_trail(clash)
        yield from like_the_partner(clash)
        yield from _before_its_use(clash, origin)
        yield from at_use(clash)


def inner_module(site: Site, wrapper: ast.expr) -> str:
    """An expression for the module itself, whether or not it is wrapped."""
    text = source_of(site, wrapper)
    known = site.view.values().get(wrapper, UNKNOWN)
    is_distributed = known.name == pytorch.DISTRIBUTED
    cls = library_name(site, pytorch.DISTRIBUTED if is_distributed else pytorch.DATA_PARALLEL)
    if cls and any(store.owner == "self" for store in index_of(site.code).stores("module")):
        return f"{text}.module if isinstance({text}, {cls}) else {text}"  # it may have such a part
    return f'getattr({text}, "module", {text})'


def _before_its_use(clash: Clash, origin: Step) -> Iterator[Candidate]:
    """A statement of its own, outside as many calls and loops as there can be."""
    for site in reversed(list(clash.site.stack())):
        name = _name_of_module(site, origin)
        if name is None or not isinstance(site.statement, SIMPLE_STATEMENTS):
            continue
        for anchor in (*_loops_without(site, name, origin), site.statement):
            stale = anchor if anchor is not site.statement else None
            if device := device_at(site, clash.partner.known.place, site.node, False, stale):
                code = f"{name}.to({device})"
                risk = COPIED if copies_what_it_was_given(clash) else None
                yield Candidate(f"Add `{code}`", Insert(site.code.span(anchor), code), risk)
                return


def _name_of_module(site: Site, origin: Step) -> str | None:
    """The outermost module that is wholly on the CPU here, of those that the clash is inside."""
    whole = origin.site.view.values().get(origin.site.node, UNKNOWN)
    callee = getattr(site.node, "func", None)
    called = [it for it in (getattr(callee, "value", None), callee) if it and is_pure(it)]
    for name in (name_in_scope(site, whole), *map(ast.unparse, called)):
        known = site.view.scope().get(name or "", UNKNOWN)
        if known.kind == "module" and known.place == CPU and not known.others:
            return name
    return None


def _loops_without(site: Site, name: str, origin: Step) -> list[ast.stmt]:
    """The loops around a site, outermost first, in which the module stays what and where it is."""
    loops: list[ast.stmt] = []
    for holder in reversed(statements_around(site)[:-1]):
        stored = (n for n in ast.walk(holder) if isinstance(getattr(n, "ctx", None), ast.Store))
        span = site.code.span(holder)
        if any(span.contains(call.span) for call in origin.site.stack()) or any(
            f"{name}.".startswith(f"{ast.unparse(node)}.") for node in stored
        ):
            break
        if isinstance(holder, ast.If) and name in ast.unparse(holder.test):
            break  # the test may be whether there is one
        if isinstance(holder, (ast.For, ast.While)):
            loops.insert(0, holder)
    return loops
