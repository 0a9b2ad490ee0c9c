"""A move makes a copy. Whether that would cut a value off from something that shares its memory.

It is read from the syntax, so that it holds for the analysis and for a traced run alike.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence

from devfix.analysis.index.file import index_of
from devfix.analysis.index.memory import Memory, bindings, holders, memory_of
from devfix.analysis.index.syntax import DEFINITIONS, flatten, parameters
from devfix.data.facts import Clash, history, moved_variable
from devfix.data.sites import Site, Step
from devfix.libraries import sharing
from devfix.planner.control_flow import can_follow
from devfix.planner.escapes import escaping_calls, is_known_by_identity
from devfix.planner.syntax import arguments_of


def _scope_of(site: Site) -> Memory:
    return memory_of(site.function or site.code.tree)


def aliases(site: Site, names: set[str], apart: Collection[str] = ()) -> set[str]:
    """The variables of the site's function that may share memory with these, not by `apart`."""
    return _scope_of(site).aliases(names, apart)


def reads_of(site: Site, names: set[str]) -> list[ast.expr]:
    return [it for name in names for it in _scope_of(site).reads.get(name, ())]


def sure_writes_to(site: Site, names: set[str]) -> list[ast.expr]:
    return [it for name in names for it in _scope_of(site).sure_writes.get(name, ())]


def is_written_later(site: Site, names: set[str], until: Site | None = None) -> bool:
    """Whether the memory of these variables may change after the site."""
    scope = _scope_of(site)
    shared = scope.aliases(names)
    if any(can_follow(site, it, until) for name in shared for it in scope.writes.get(name, ())):
        return True
    if any(can_follow(site, it, until) for it in _commands_to_owners(site, shared)):
        return True
    # An attribute is there for every method.
    everywhere = memory_of(site.code.tree).writes
    own = {it for name in shared for it in scope.writes.get(name, ())}
    outlives = until is None and site.function is not None
    return outlives and any(set(everywhere.get(name, ())) - own for name in shared if "." in name)


def _commands_to_owners(site: Site, names: set[str]) -> Iterator[ast.expr]:
    """The calls, made for their effect, on the objects whose attributes these are."""
    owners = {name.rpartition(".")[0] for name in names} - {"", "self"}
    for statement in (
        flatten(getattr(site.function or site.code.tree, "body", [])) if owners else ()
    ):
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(owner, name)) as call):
                is_command = name not in sharing.READING | sharing.MODULE_CHAIN
                yield from [call] * (is_command and ast.unparse(owner) in owners)


def is_written_by_a_caller(site: Site, names: set[str], use: Site | None = None) -> bool:
    """Whether these variables hold an argument's memory, which may change after the call."""
    caller = site.caller
    if site.function is None or caller is None or not isinstance(caller.node, ast.Call):
        return False
    if aliases(site, names).isdisjoint(it.arg for it, _ in parameters(site.function)):
        return False
    given = {name for it in arguments_of(caller.node) for name in holders(it)}
    calls = use.stack() if use else ()
    until = next((it for it in calls if it.activation == caller.activation), None)
    if is_written_later(caller, given, until):
        return True
    return until is None and is_written_by_a_caller(caller, given, use)


def _is_source_written(site: Site, use: Site) -> bool:
    """Whether a function's result has the memory of something that changes after it returns."""
    if any(call.activation == site.activation for call in use.stack()):
        return False
    names = holders(site.node)
    return is_written_later(site, names) or is_written_by_a_caller(site, names, use)


def _taken_by(step: Step, later: Sequence[Site]) -> Iterator[tuple[Site, set[str]]]:
    """The variables that take the value at this step, each with a site in its function."""
    site = step.site
    if step.event == "passed":
        inner = next((it for it in later if it.caller and _holds(it.caller, site)), None)
        if inner is not None and inner.function is not None:
            yield inner, {parameter.arg for parameter, _ in parameters(inner.function)} - {"self"}
    for target, value in bindings(site.statement):
        if value is not None and site.code.span(value).contains(site.span):
            yield site, holders(target)


def _holds(call: Site, argument: Site) -> bool:
    return call.activation == argument.activation and call.span.contains(argument.span)


def calls_on(steps: Sequence[Step], use: Site) -> list[Site]:
    return [frame for site in (*(step.site for step in steps), use) for frame in site.stack()]


def variables_along(steps: Sequence[Step], use: Site) -> Iterator[tuple[Step, Site, set[str]]]:
    """The variables that the value goes through on its way to the use."""
    later = calls_on(steps, use)
    return ((step, *taken) for step in steps for taken in _taken_by(step, later))


def escapes(site: Site, names: set[str], steps: Sequence[Step], use: Site) -> bool:
    """Whether these variables go to other code than that which takes the value to its use."""
    followed = {call.node for call in calls_on(steps, use)}
    return any(call not in followed for call in escaping_calls(site, names))


def _is_copy_written(steps: Sequence[Step], use: Site) -> bool:
    """Whether the value may be changed in place through any variable that holds it from here on."""
    for step, site, names in variables_along(steps, use):
        scope = _scope_of(site)
        copies = scope.aliases(names) - (holders(site.node) if site is step.site else set())
        written = (it for name in copies for it in scope.writes.get(name, ()))
        is_call = site is not step.site
        if any(is_call or _is_after_use(site, it, use) for it in written):
            return True
        if escapes(site, copies, steps, use):
            return True
    return False


def _is_after_use(site: Site, written: ast.expr, use: Site) -> bool:
    span = site.code.span(written)
    is_the_use = any(call.span.contains(span) for call in use.stack())
    return span.start >= site.span.end and not is_the_use


def _has_other_holder(step: Step) -> bool:
    """Whether an attribute, a container or a caller has the value's memory after this step."""
    if step.event in ("stored", "passed"):
        return True
    site = step.site
    if step.event != "made" or not isinstance(site.function, DEFINITIONS):
        return False
    return not aliases(site, holders(site.node)) <= index_of(site.code).assigned_in(site.function)


def _is_used_at_once(site: Site, use: Site) -> bool:
    return any(call.statement is site.statement for call in use.stack())


def breaks_sharing(step: Step, clash: Clash, moved: ast.expr) -> bool:
    """Whether moving the expression at this step would part it from others that hold it."""
    site, steps = step.site, history(clash)
    onwards = steps[steps.index(step) :]
    names = holders(moved_variable(moved) if step.event == "dropped" else moved)
    earlier = steps[: steps.index(step) + 1]
    results = [it.site.node for it in earlier if it.event == "returned"]
    if results and (site.node in results or not names) and any(map(_has_other_holder, earlier)):
        is_rewritten = any(_is_source_written(it.site, clash.site) for it in earlier)
        return is_rewritten or _is_copy_written(onwards, clash.site)
    if not names:
        return False
    held = [(site, names), *(taken[1:] for taken in variables_along(onwards, clash.site))]
    if any(is_known_by_identity(*it) for it in held):
        return True
    shared = aliases(site, names)
    if step.event == "dropped":
        if any(call.lineno < site.node.lineno for call in escaping_calls(site, shared)):
            return True  # later calls get the copy, but this one has the original
        scope = _scope_of(site)
        is_batch = steps[0].event == "batch" and steps[0].site.function is site.function
        is_shared = shared != names or not names.isdisjoint(scope.borrowing)
        is_written = is_written_later(site, names) or _is_copy_written(onwards[1:], clash.site)
        is_written = is_written or escapes(site, shared, steps, clash.site)
        return is_shared and not is_batch and is_written
    if not _is_used_at_once(site, clash.site) and escapes(site, shared, steps, clash.site):
        return True
    until = next((call for call in clash.site.stack() if call.activation == site.activation), None)
    if until is None and is_written_by_a_caller(site, names, clash.site):
        return True
    return is_written_later(site, names, until) or _is_copy_written(onwards, clash.site)
