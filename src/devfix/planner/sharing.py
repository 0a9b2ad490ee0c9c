"""A move makes a copy. Whether that would cut a value off from something that shares its memory.

It is read from the syntax alone, so that it holds for the analysis and for a traced run alike.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from devfix.analysis.index.syntax import callee_name, parameters
from devfix.facts import Clash, Site, Step, history, moved_variable
from devfix.libraries import sharing
from devfix.planner.syntax import keyword, receiver

_LOOPS = (ast.For, ast.AsyncFor, ast.While)


class _Scope(NamedTuple):
    # For each variable, those that it is given the memory of, and the reverse.
    links: dict[str, set[str]]
    # The variables that take memory from another, or from a caller.
    borrowing: set[str]
    # For each variable, the expressions that write to it or may.
    writes: dict[str, list[ast.expr]]
    sure_writes: dict[str, list[ast.expr]]
    reads: dict[str, list[ast.expr]]

    def aliases(self, names: set[str], apart: Collection[str] = ()) -> set[str]:
        found, pending = set(names), list(names)
        while pending:
            new = self.links.get(pending.pop(), set()).difference(found, apart)
            found |= new
            pending += new
        return found


def holders(node: ast.expr | None) -> set[str]:
    """The variables whose memory an expression may give; none for a new value."""
    match node:
        case ast.Name(name):
            return {name}
        case ast.Attribute(owner, name):
            is_view = name in sharing.VIEWS and getattr(owner, "id", "") != "self"
            return holders(owner) if is_view else {ast.unparse(node)}
        case ast.Subscript(owner) | ast.Starred(owner) | ast.NamedExpr(value=owner):
            return holders(owner)
        case ast.Tuple(parts) | ast.List(parts) | ast.BoolOp(values=parts) | ast.Dict(values=parts):
            return {name for part in parts for name in holders(part)}
        case ast.IfExp(_, one, other):
            return holders(one) | holders(other)
        case ast.Call() if callee_name(node) in sharing.VIEWS or _writes_in_place(node):
            return {name for operand in _subjects(node) for name in holders(operand)}
    return set()


def _subjects(call: ast.Call) -> Sequence[ast.expr]:
    """What a call works on: a method's receiver, or the arguments of a library's function."""
    owner = root = receiver(call)
    while isinstance(root, ast.Attribute):
        root = root.value
    if owner is None:
        return call.args
    return call.args[:1] if getattr(root, "id", "") in sharing.LIBRARY_NAMES else [owner]


def _writes_in_place(call: ast.Call) -> bool:
    name = callee_name(call)
    is_marked = name.endswith("_") and not name.endswith("__") and name not in sharing.NOT_WRITING
    return is_marked or name in sharing.WRITING or keyword(call, "inplace") is not None


def bindings(node: ast.AST) -> Iterator[tuple[ast.expr, ast.expr | None]]:
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            yield from zip(targets, values, strict=True)
        case ast.Assign(targets, value):
            yield from ((target, value) for target in targets)
        case ast.AnnAssign(target, value=given) | ast.NamedExpr(target, given):
            yield target, given
        case ast.For(target, items) | ast.comprehension(target, items):
            yield target, items
        case ast.Call(ast.Attribute(owner, name), arguments) if name in sharing.KEEPING:
            yield from ((owner, argument) for argument in arguments)


def surely_written(node: ast.AST) -> Sequence[ast.expr | None]:
    match node:
        case ast.Subscript(owner, ctx=ast.Store()) | ast.AugAssign(owner):
            return [owner]
        case ast.Attribute(owner, "data", ast.Store()):
            return [owner]
        case ast.Call(args=arguments) if callee_name(node) in sharing.KEEPING_STATISTICS:
            return [*arguments[1:3], *(keyword(node, name) for name in sharing.STATISTICS)]
        case ast.Call():
            return [*(_subjects(node)[:1] if _writes_in_place(node) else ()), keyword(node, "out")]
    return ()


def _written(node: ast.AST) -> Sequence[ast.expr | None]:
    match node:
        case ast.Expr(ast.Call(args=arguments) as call) if callee_name(call) not in sharing.READING:
            return arguments  # a call that is made for its effect may fill what it is given
    return surely_written(node)


@lru_cache(maxsize=16)
def _scope(body: ast.AST) -> _Scope:
    scope = _Scope({}, set(), {}, {}, {})
    for node in ast.walk(body):
        for target, value in bindings(node):
            for name in holders(target):
                for other in holders(value) - {name}:
                    scope.borrowing.add(name)
                    scope.links.setdefault(name, set()).add(other)
                    scope.links.setdefault(other, set()).add(name)
        for written in filter(None, _written(node)):
            for name in holders(written):
                scope.writes.setdefault(name, []).append(written)
        for written in filter(None, surely_written(node)):
            for name in holders(written):
                scope.sure_writes.setdefault(name, []).append(written)
        if isinstance(node, (ast.Name, ast.Attribute)) and isinstance(node.ctx, ast.Load):
            scope.reads.setdefault(getattr(node, "id", "") or ast.unparse(node), []).append(node)
    if isinstance(body, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
        scope.borrowing.update(parameter.arg for parameter, _ in parameters(body))
    return scope


def _scope_of(site: Site) -> _Scope:
    return _scope(site.function or site.code.tree)


def aliases(site: Site, names: set[str], apart: Collection[str] = ()) -> set[str]:
    """The variables of the site's function that may share memory with these, not by `apart`."""
    return _scope_of(site).aliases(names, apart)


def reads_of(site: Site, names: set[str]) -> list[ast.expr]:
    return [it for name in names for it in _scope_of(site).reads.get(name, ())]


def sure_writes_to(site: Site, names: set[str]) -> list[ast.expr]:
    return [it for name in names for it in _scope_of(site).sure_writes.get(name, ())]


def can_follow(site: Site, other: ast.expr, until: Site | None) -> bool:
    """Whether `other` can run after the site, and before `until` has run for the last time."""
    here, there = site.span, site.code.span(other)
    if there.start < here.end:
        # A function of a script may be called at any time.
        around = site.code.enclosing(there)
        return site.function is None and any(isinstance(n, ast.FunctionDef) for n in around)
    if until is None or there.start < until.span.start:
        return True
    loops = (n for n in site.code.enclosing(until.span) if isinstance(n, _LOOPS))
    spans = (site.code.span(loop) for loop in loops)
    return any(span.contains(there) and not span.contains(here) for span in spans)


def is_written_later(site: Site, names: set[str], until: Site | None = None) -> bool:
    """Whether the memory of these variables may change after the site."""
    scope = _scope_of(site)
    shared = scope.aliases(names)
    if any(can_follow(site, it, until) for name in shared for it in scope.writes.get(name, ())):
        return True
    # An attribute is there for every method.
    everywhere = _scope(site.code.tree).writes
    own = {it for name in shared for it in scope.writes.get(name, ())}
    outlives = until is None and site.function is not None
    return outlives and any(set(everywhere.get(name, ())) - own for name in shared if "." in name)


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


def _is_copy_written(steps: Sequence[Step], use: Site) -> bool:
    """Whether the value is changed in place in any hand that it goes through from here on."""
    later = [frame for site in (*(step.site for step in steps), use) for frame in site.stack()]
    for step in steps:
        for site, names in _taken_by(step, later):
            scope = _scope_of(site)
            sources = holders(site.node) if site is step.site else set()
            written = (it for n in scope.aliases(names) - sources for it in scope.writes.get(n, ()))
            is_call = site is not step.site
            if any(is_call or _is_after_use(site, it, use) for it in written):
                return True
    return False


def _is_after_use(site: Site, written: ast.expr, use: Site) -> bool:
    span = site.code.span(written)
    is_the_use = any(call.span.contains(span) for call in use.stack())
    return span.start >= site.span.end and not is_the_use


def cuts_off(step: Step, clash: Clash, moved: ast.expr) -> bool:
    """Whether moving the expression at this step would lose a write to the memory behind it."""
    site, steps = step.site, history(clash)
    onwards = steps[steps.index(step) :]
    names = holders(moved_variable(moved) if step.event == "dropped" else moved)
    if step.event == "returned" and any(it.event in ("stored", "passed") for it in steps):
        return _is_copy_written(onwards, clash.site)  # it may be an attribute, or an argument
    if not names:
        return False
    if step.event == "dropped":
        scope = _scope_of(site)
        is_batch = steps[0].event == "batch" and steps[0].site.function is site.function
        is_shared = scope.aliases(names) != names or not names.isdisjoint(scope.borrowing)
        is_written = is_written_later(site, names) or _is_copy_written(onwards[1:], clash.site)
        return is_shared and not is_batch and is_written
    until = next((call for call in clash.site.stack() if call.activation == site.activation), None)
    return is_written_later(site, names, until) or _is_copy_written(onwards, clash.site)
