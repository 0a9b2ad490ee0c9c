"""Writes that a copy made in the operation itself would take for its own."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.file import File, index_of
from devfix.analysis.index.memory import bindings, holders, surely_written
from devfix.analysis.index.syntax import callee_name, keyword, last_name
from devfix.data.facts import Clash, history
from devfix.data.findings import NoWriter, Proviso
from devfix.data.known import UNKNOWN
from devfix.data.sites import Site
from devfix.libraries import sharing
from devfix.planner.escapes import escaping_calls, may_keep_arguments
from devfix.planner.kinds import is_given
from devfix.planner.sharing import aliases, escapes, is_written_later, reads_of, sure_writes_to
from devfix.planner.syntax import arguments_of

COPIED = "the module would hold a copy of its tensor, which later writes do not reach"


def copies_what_it_was_given(clash: Clash) -> bool:
    """Whether the stray is a module that is built around a tensor which may change afterwards."""
    steps = history(clash)
    site = steps[0].site
    if steps[0].event != "built" or not isinstance(site.node, ast.Call):
        return False
    values = site.view.values()
    given = (it for it in arguments_of(site.node) if values.get(it, UNKNOWN).kind == "tensor")
    names = {name for it in given for name in holders(it)}
    return is_written_later(site, names) or escapes(site, aliases(site, names), steps, clash.site)


def is_stored_into(site: Site, operand: ast.expr) -> bool:
    """Whether the statement writes into the operand, or into an item of it."""
    for target in (it for node in ast.walk(site.statement) for it in surely_written(node)):
        while isinstance(target, ast.Subscript) and target is not operand:
            target = target.value
        if target is operand:
            return True
    return False


def _works_in_place(layer: ast.expr | None) -> bool:
    if not isinstance(layer, ast.Call):
        return False
    if callee_name(layer) in sharing.MODULE_CHAIN:
        return _works_in_place(getattr(layer.func, "value", None))
    if callee_name(layer) == "Sequential":
        return _works_in_place(next(iter(layer.args), None))
    flags = [keyword(layer, "inplace"), *layer.args[:1]]
    return any(getattr(flag, "value", None) is True for flag in flags)


def overwrites_its_input(site: Site) -> bool:
    """Whether the site calls a module whose first layer has `inplace=True`."""
    return callee_name(site.node) in index_of(site.code).once(_in_place_layers)


def _in_place_layers(file: File, _: None) -> set[str]:
    bound = (pair for assignment in file.whole.assignments for pair in bindings(assignment))
    return {last_name(target) for target, value in bound if _works_in_place(value)}


def _writes_after(site: Site, names: set[str]) -> Iterator[ast.expr]:
    return (it for it in sure_writes_to(site, names) if site.code.span(it).end >= site.span.end)


def _is_read_after(site: Site, names: set[str], write: ast.expr) -> bool:
    end = site.code.span(write).end
    return any(site.code.span(it).start >= end for it in reads_of(site, _with_owners(names)))


def _with_owners(names: set[str]) -> set[str]:
    """A call of `net` reads `net.weight`."""
    paths = [name.split(".") for name in names]
    owners = {".".join(path[:end]) for path in paths for end in range(1, len(path))}
    return names | (owners - {"self"})


def unless_written_by_a_helper(site: Site, tensor: ast.expr) -> tuple[Proviso, ...]:
    """What a copy takes for granted of the functions that get the array which is made here."""
    sources = holders(tensor)
    if callee_name(site.node) not in sharing.VIEWS or not sources:
        return ()
    statement = site.statement
    targets = (target for target, value in bindings(statement) if holders(value) & sources)
    arrays = {name for target in targets for name in holders(target)}
    calls = [*escaping_calls(site, aliases(site, arrays, apart=sources))]
    calls += [
        it
        for it in ast.walk(statement)
        if isinstance(it, ast.Call)
        and site.node in arguments_of(it)
        and may_keep_arguments(site, it)
    ]
    tensors = aliases(site, sources, apart=arrays)
    outlives = site.function is not None and any("." in name for name in tensors)
    file = index_of(site.code)
    seen = (it for it in calls if outlives or _is_read_after(site, tensors, it))
    names = {file.original_name(it.func) for it in seen}
    return tuple(NoWriter(site.code.path, name) for name in sorted(names) if name)


def relies_on_sharing(site: Site, tensor: ast.expr) -> bool:
    """Whether, of a tensor and the array made of it here, one is written and the other read."""
    return callee_name(site.node) in sharing.VIEWS and _is_shared(site, holders(tensor), False)


def _is_shared(site: Site, sources: set[str], is_returned: bool) -> bool:
    if not sources:
        return False
    if is_stored_into(site, site.node):
        return True

    def gives_array(value: ast.expr | None) -> bool:
        return value is site.node if is_returned else bool(holders(value) & sources)

    statement, caller = site.statement, site.caller
    if isinstance(statement, ast.Return) and caller is not None and gives_array(statement.value):
        given = {name for it in getattr(caller.node, "args", ()) for name in holders(it)}
        is_argument = any(is_given(site, ast.Name(name)) for name in sources)
        return is_argument and _is_shared(caller, given, True)
    targets = (target for target, value in bindings(statement) if gives_array(value))
    arrays = {name for target in targets for name in holders(target)}
    if not arrays or not arrays.isdisjoint(sources):
        return False
    tensors = aliases(site, sources, apart=arrays)
    arrays = aliases(site, arrays, apart=tensors)
    # An attribute is there for every method.
    outlives = site.function is not None and any("." in name for name in tensors)
    if outlives and any("." in name for name in arrays) and is_written_later(site, tensors):
        return True
    return any(
        outlives or _is_read_after(site, tensors, it) for it in _writes_after(site, arrays)
    ) or any(_is_read_after(site, arrays, it) for it in _writes_after(site, tensors))
