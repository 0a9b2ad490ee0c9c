"""Whether one piece of code runs after another, and whether it has to."""

from __future__ import annotations

import ast

from devfix.analysis.index.file import File, index_of
from devfix.analysis.index.memory import is_counted_by_caller
from devfix.analysis.index.syntax import is_main_guard
from devfix.data.facts import Fact
from devfix.data.sites import Site, Step
from devfix.planner.syntax import statements_around

JUMPS = (ast.Return, ast.Continue, ast.Break)
_BRANCHES = (ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.Match)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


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


def is_avoidable(step: Step, failure: Fact) -> bool:
    """Whether a run can pass this step and never come to the failure."""
    before = [call.span for call in step.site.stack()]
    return any(
        (isinstance(node, _BRANCHES) or is_counted_by_caller(node, call.function))
        and not any(map(call.code.span(node).contains, before))
        and not is_main_guard(node)
        for call in failure.site.stack()
        for node in call.code.enclosing(call.span)
    ) or _can_leave(step.site, failure.site)


def _can_leave(start: Site, end: Site) -> bool:
    """Whether a `return`, `continue` or `break` stands between the two."""
    end = next((call for call in end.stack() if call.activation == start.activation), start)
    lines = index_of(start.code).once(_jump_lines, start.function or start.code.tree)
    return any(start.node.lineno < line < end.statement.lineno for line in lines)


def _jump_lines(_: File, body: ast.AST) -> list[int]:
    lines, pending = [], list(ast.iter_child_nodes(body))
    while pending:
        node = pending.pop()
        if isinstance(node, JUMPS):
            lines.append(node.lineno)
        elif not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.expr)):
            pending += ast.iter_child_nodes(node)
    return lines


def always_leads_to(first: Site, second: Site) -> bool:
    """Whether a call that reaches one of its statements also reaches the other, a later one."""
    ours, theirs = statements_around(first), statements_around(second)
    if first.activation != second.activation or first.code is not second.code:
        return False
    tests = (it for it in theirs[:-1] if it not in ours and not isinstance(it, ast.With))
    lines = range(first.statement.lineno, second.statement.lineno)
    exits = (it for it in ast.walk(first.function or first.code.tree) if isinstance(it, JUMPS))
    return not any(tests) and not any(it.lineno in lines for it in exits)


def is_earlier(first: Site, second: Site) -> bool:
    for ours, theirs in zip([*first.stack()][::-1], [*second.stack()][::-1], strict=False):
        if ours.node is not theirs.node:
            return ours.code is theirs.code and ours.statement.lineno < theirs.statement.lineno
    return False
