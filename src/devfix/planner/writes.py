"""Writes that would go into a copy, or miss it, if one were made in the operation itself."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from devfix.analysis.index.file import File, index_of
from devfix.analysis.index.memory import bindings, holders, surely_written
from devfix.analysis.index.syntax import callee_name, keyword, last_name, parameters
from devfix.data.facts import Clash, history
from devfix.data.findings import NoWriter, Proviso
from devfix.data.known import UNKNOWN
from devfix.data.sites import Site
from devfix.libraries import sharing
from devfix.planner.binding import is_rebound_before, stored_in
from devfix.planner.escapes import may_keep_arguments
from devfix.planner.kinds import has_several_callers, is_given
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


def _sure_writes_after(site: Site, names: set[str]) -> Iterator[ast.expr]:
    return (it for it in sure_writes_to(site, names) if site.code.span(it).end >= site.span.end)


def _is_read_after(site: Site, names: set[str], write: ast.expr) -> bool:
    """Further down, or in the next turn of a loop that does not assign the variable anew."""
    span = site.code.span(write)
    start = span.end
    loops = [it for it in site.code.enclosing(span) if isinstance(it, (ast.For, ast.While))]
    if loops and names.isdisjoint(stored_in(loops[-1])):
        start = site.code.span(loops[-1]).start
    return any(site.code.span(it).start >= start for it in reads_of(site, _with_owners(names)))


def _is_seen_after(site: Site, tensors: set[str], write: ast.expr) -> bool:
    """Whether any code may read these tensors after the write, a caller's included."""
    if _is_read_after(site, tensors, write):
        return True
    if site.function is None:
        return False
    own = {name for name in stored_in(site.function) if name.isidentifier()}
    given = {it.arg for it, _ in parameters(site.function)}
    if tensors - own - given:
        return True  # an attribute or a global outlives the call
    if all(is_rebound_before(site, name) for name in tensors & given):
        return False
    caller = site.caller
    if caller is None or has_several_callers(site):
        return True
    passed = {name for it in arguments_of(caller.node) for name in holders(it)}
    return bool(passed) and _is_seen_after(caller, aliases(caller, passed), caller.node)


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
    targets = (target for target, value in bindings(site.statement) if holders(value) & sources)
    arrays = {name for target in targets for name in holders(target)}
    tensors = aliases(site, sources, apart=arrays)
    calls = _calls_given(site, aliases(site, arrays, apart=sources))
    seen = (
        it for it in calls if may_keep_arguments(site, it) and _is_seen_after(site, tensors, it)
    )
    names = {index_of(site.code).original_name(it.func) for it in seen}
    return tuple(NoWriter(site.code.path, name) for name in sorted(names) if name)


def _calls_given(site: Site, arrays: set[str]) -> Iterator[ast.Call]:
    """The calls that get the array made at the site, at once or through these variables."""
    for call in index_of(site.code).contents(site.function or site.code.tree).calls:
        if any(it is site.node or holders(it) & arrays for it in arguments_of(call)):
            yield call


def _may_write_into_arguments(site: Site, call: ast.Call) -> bool:
    """Of the calls that `NoWriter` cannot judge: a library's, and the constructor of a class."""
    file, name = index_of(site.code), callee_name(call)
    dotted = file.qualified(call.func)
    if name in sharing.WRITING or getattr(keyword(call, "copy"), "value", None) is False:
        return True
    if dotted.startswith("numpy."):
        # Nothing else is worth a call whose result is thrown away.
        return call in file.whole.discarded and not dotted.startswith(sharing.ARRAY_OUTPUT)
    is_own = site.view.values().get(call.func, UNKNOWN).kind == "function" and name[:1].isupper()
    return is_own or any(cls.name == name for cls, _ in file.classes)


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
    if not arrays.isdisjoint(sources):
        return False
    tensors = aliases(site, sources, apart=arrays)
    arrays = aliases(site, arrays, apart=tensors)
    # An attribute is there for every method.
    outlives = site.function is not None and any("." in name for name in tensors)
    if outlives and any("." in name for name in arrays) and is_written_later(site, tensors):
        return True
    calls = (it for it in _calls_given(site, arrays) if _may_write_into_arguments(site, it))
    if any(_is_seen_after(site, tensors, it) for it in (*_sure_writes_after(site, arrays), *calls)):
        return True
    return any(_is_read_after(site, arrays, it) for it in _sure_writes_after(site, tensors))
