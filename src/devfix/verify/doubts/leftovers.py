"""What a rewrite leaves as it was, though it may depend on what has changed."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from devfix.analysis.index.syntax import callee_name, parameters
from devfix.data.code import dotted_text
from devfix.verify.source import binding
from devfix.verify.source.flow import reaching, tests_before
from devfix.verify.source.statements import function_of, header_nodes, nestings
from devfix.verify.source.visits import Visit


def doubts(route: Sequence[Visit]) -> Iterator[str]:
    for visit in (it for it in route if it.is_changed):
        yield from _unbound_names(visit)
        yield from _stores_on_the_wrapper(visit)


def _added_names(visit: Visit) -> Iterator[str]:
    for node in header_nodes(visit.statement):
        if isinstance(node, ast.Name) and (
            visit.is_whole_change or any(it.contains(visit.code.span(node)) for it in visit.edits)
        ):
            yield node.id


def _unbound_names(visit: Visit) -> Iterator[str]:
    """A variable that the rewrite reads, and that only some ways to it assign."""
    function = function_of(visit)
    given = {it.arg for it, _ in parameters(function)} if function else set()
    old = binding.names_in(visit.old_nesting[-1]) if visit.old_nesting else set()
    tested = set(map(ast.unparse, tests_before(visit)))
    for name in sorted({*_added_names(visit)} - given - old):
        assignments, from_outside = reaching(visit, name)
        # An assignment under the same test as the use is there whenever the use is.
        tests = {
            ast.unparse(it.test)
            for nesting in assignments
            for it in nesting
            if isinstance(it, ast.If)
        }
        is_own = binding.owner(visit, name) == visit.frame
        if is_own and assignments and from_outside and tested.isdisjoint(tests):
            yield f"`{name}` is not assigned on every way to {visit.where}"


def _stores_on_the_wrapper(visit: Visit) -> Iterator[str]:
    """An attribute that is now read from the wrapped module, and still set on its wrapper."""
    for node in header_nodes(visit.statement):
        if isinstance(node, ast.Attribute) and _unwraps(visit, node.value):
            old = set(map(dotted_text, header_nodes(visit.old_nesting[-1])))
            paths = {it for it in old if it.endswith(f".{node.attr}")}
            for nesting in nestings(visit.code):
                for path in sorted(paths & binding.assigned_names(nesting[-1], items=False)):
                    other = Visit(visit.version, list(nesting))
                    if not path.startswith("self.") or path.count(".") > 1:
                        yield f"{other.where} sets `{path}` on the wrapper, not on its module"


def _unwraps(visit: Visit, node: ast.expr) -> bool:
    span = visit.code.span(node)
    is_edited = visit.is_edited_between(span.start, span.end)
    words = {getattr(it, "attr", None) or getattr(it, "value", None) for it in ast.walk(node)}
    return is_edited and "module" in words and callee_name(node) in ("", "getattr")


def old_spellings(respelt: Visit) -> Iterator[str]:
    """The other places that have the string which the rewrite spells otherwise."""
    old = respelt.before_rewrite()
    word = getattr(old.node(old.stops[0]), "value", None)
    for nesting in nestings(respelt.code):
        for node in header_nodes(nesting[-1]):
            match node:
                case ast.Dict(keys=others) | ast.Compare(comparators=others):
                    inner = (it for other in others if other for it in ast.walk(other))
                    if any(isinstance(it, ast.Constant) and it.value == word for it in inner):
                        where = Visit(respelt.version, list(nesting)).where
                        yield f"{where} still expects {word!r}"
