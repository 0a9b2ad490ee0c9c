"""Each device has its own generator, so an early move can change what a seed gives."""

from __future__ import annotations

import ast

from devfix.analysis.index.file import index_of
from devfix.analysis.index.memory import bindings, holders
from devfix.analysis.index.syntax import callee_name
from devfix.data.facts import Clash, Fact, history, moved_variable
from devfix.data.sites import Site, Step
from devfix.libraries import sharing
from devfix.planner.control_flow import can_follow, is_avoidable
from devfix.planner.escapes import escaping_calls, imports_other_code
from devfix.planner.sharing import aliases, calls_on, reads_of, variables_along

OTHER_NUMBERS = "a run that never comes to the failing line would draw other random numbers"


def changes_draws(step: Step, failure: Fact) -> bool:
    """Whether a run that never comes to the failure may draw beside the moved tensor."""
    site = step.site
    if not is_avoidable(step, failure):
        return False
    names = {name for target, _ in bindings(site.statement) for name in holders(target)}
    moved = moved_variable(site.node) if step.event == "dropped" else site.node
    if _may_draw_with(site, names | holders(moved), failure, site):
        return True
    steps = history(failure) if isinstance(failure, Clash) else []
    onwards = steps[steps.index(step) :] if step in steps else []
    return any(
        _may_draw_with(scope, taken, failure, scope if scope is at.site else None)
        for at, scope, taken in variables_along(onwards, failure.site)
    )


def _may_draw_with(site: Site, names: set[str], failure: Fact, after: Site | None) -> bool:
    file = index_of(site.code)
    if not (file.mentions(*sharing.DRAWING, *sharing.DRAWING_LAYERS) or imports_other_code(file)):
        return False
    failing = [call.span for call in failure.site.stack()]
    return any(
        (after is None or can_follow(after, read, None))
        and not any(call.contains(site.code.span(read)) for call in failing)
        for read in reads_of(site, aliases(site, names))
    )


def is_initialised_elsewhere(step: Step, clash: Clash) -> bool:
    """Whether a module, or a part of it, goes to another file's code, which may draw weights."""
    steps = history(clash)
    on_the_way = {call.node for call in calls_on(steps, clash.site)}
    for _, site, names in variables_along(steps[steps.index(step) :], clash.site):
        file = index_of(site.code)
        if imports_other_code(file):
            parts = {
                ast.unparse(it)
                for it in file.contents(site.function or site.code.tree).attribute_nodes
                if any(ast.unparse(it).startswith((f"{name}.", f"{name}[")) for name in names)
            }
            if not on_the_way.issuperset(escaping_calls(site, aliases(site, names) | parts)):
                return True
    return False


def is_initialised_after(site: Site) -> bool:
    """Whether weights may be drawn after this site. A class draws its own as it is built."""
    body = site.function or site.code.tree
    for call in index_of(site.code).whole.calls:
        if callee_name(call) in sharing.INITIALISING:
            around = site.code.enclosing(site.code.span(call))
            scopes = [it for it in around if isinstance(it, (ast.FunctionDef, ast.ClassDef))]
            if (scopes[-1] if scopes else site.code.tree) is body:
                if can_follow(site, call, None):
                    return True
            elif not any(isinstance(it, ast.ClassDef) for it in scopes):
                return True
    return False
