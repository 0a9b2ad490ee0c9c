"""The variables that may share memory with a value which the rewrite changes."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from devfix.analysis.index.syntax import callee_name
from devfix.data.code import dotted_names, dotted_text
from devfix.libraries import aliasing
from devfix.libraries.pytorch import TENSOR_ATTRIBUTES
from devfix.verify.source import binding
from devfix.verify.source.flow import enclosing_blocks, reaching
from devfix.verify.source.statements import header_nodes, is_in_place_name
from devfix.verify.source.visits import Visit

# A value of any other kind has no memory to share.
_WITH_MEMORY = ("tensor", "array", "sequence", "mapping", "unknown")


@dataclass
class Aliases:
    """Dotted names that may share their memory."""

    names: set[str] = field(default_factory=set)
    # Those that came from outside the function.
    held: set[str] = field(default_factory=set)
    # The earlier statements that make one of them from another.
    links: list[Visit] = field(default_factory=list)


def aliases_of(changed: Visit) -> Aliases:
    """The aliases of what a rewritten statement moves or copies."""
    found = Aliases()
    pending = [it for it in _operands(changed) if _has_memory(changed, it)]
    while pending:
        name = pending.pop()
        if name in found.names:
            continue
        found.names.add(name)
        assignments, from_outside = reaching(changed, name)
        if from_outside:
            found.held.add(name)
        for link in (_visit(changed, nesting) for nesting in assignments[:1]):
            value = getattr(link.statement, "iter", None) or getattr(link.statement, "value", None)
            roots = [it for it in shared_roots(link, value) if _has_memory(link, it)]
            if isinstance(link.statement, ast.For):
                # An unknown iterable may keep its items, or make them afresh as a loader does.
                if not all(_keeps_items(link, it) for it in roots):
                    found.held.add(name)
                roots = [it for it in roots if _keeps_items(link, it)]
            if roots and name not in roots:
                found.links.append(link)
                pending += roots
        for link, alias in _views(changed, name):
            found.links.append(link)
            pending.append(alias)
    return found


def shared_roots(visit: Visit, node: ast.expr | None) -> Iterator[str]:
    """The variables whose memory an expression's value may share."""
    match node:
        case ast.Attribute(value, attr) if attr in TENSOR_ATTRIBUTES:
            yield from shared_roots(visit, value)
        case ast.Name() | ast.Attribute() if path := dotted_text(node):
            yield path
        case ast.Subscript(value) | ast.Starred(value):
            yield from shared_roots(visit, value)
        case ast.Tuple(items) | ast.List(items) | ast.Dict(values=items):
            for item in items:
                yield from shared_roots(visit, item)
        case ast.IfExp(_, body, orelse):
            yield from shared_roots(visit, ast.Tuple([body, orelse]))
        case ast.ListComp(generators=loops) | ast.DictComp(generators=loops):
            yield from shared_roots(visit, loops[0].iter)
        case ast.Call(function, arguments) if callee_name(node) in aliasing.MAY_SHARE:
            parts = dotted_names(function)
            if parts and binding.import_target(visit, parts[0]):
                yield from shared_roots(visit, ast.Tuple(arguments))
            elif isinstance(function, ast.Attribute):
                yield from shared_roots(visit, function.value)


def updates(statement: ast.stmt) -> Iterator[ast.expr]:
    """What a statement changes in place."""
    if isinstance(statement, ast.AugAssign):
        yield statement.target
    for node in header_nodes(statement):
        if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
            if isinstance(node, ast.Subscript) or node.attr in TENSOR_ATTRIBUTES:
                yield node.value
        elif isinstance(node, ast.Call):
            name = callee_name(node)
            in_place = any(it.arg == "inplace" for it in node.keywords)
            if in_place or name in aliasing.MAY_UPDATE or is_in_place_name(name):
                yield from [getattr(node.func, "value", node.func), *node.args[:1]]
            yield from (it.value for it in node.keywords if it.arg == "out")


def _operands(changed: Visit) -> Iterator[str]:
    if changed.is_whole_change:
        yield from shared_roots(changed, getattr(changed.statement, "value", None))
        return
    old = changed.before_rewrite()
    for visit in (changed, old):
        touched = visit.edits if visit is changed else visit.version.edited
        for node in header_nodes(visit.statement):
            if isinstance(node, ast.Call) and any(map(visit.code.span(node).contains, touched)):
                yield from shared_roots(visit, node)
    if isinstance(old.statement, ast.Expr):  # a move whose result was dropped
        yield from shared_roots(old, old.statement.value)


def _has_memory(visit: Visit, path: str) -> bool:
    is_import = binding.import_target(visit, path.partition(".")[0]) is not None
    return visit.known(path).kind in _WITH_MEMORY and not is_import


def _keeps_items(loop: Visit, path: str) -> bool:
    values = [getattr(nesting[-1], "value", None) for nesting in reaching(loop, path).assignments]
    is_list = any(isinstance(it, ast.List | ast.Tuple | ast.ListComp) for it in values)
    return is_list or loop.known(path).kind != "unknown"


def _views(changed: Visit, name: str) -> Iterator[tuple[Visit, str]]:
    """The statements above that have made a view of the variable, or put it in a container."""
    for outer, block, at in enclosing_blocks(changed):
        for statement in reversed(block[:at]):
            if name in binding.assigned_names(statement, items=False):
                return
            visit = _visit(changed, (*outer, statement))
            match statement:
                case ast.Assign(value=value) if name in shared_roots(visit, value):
                    for alias in sorted(binding.assigned_names(statement)):
                        if reaching(changed, alias).assignments[:1] in ([], [(*outer, statement)]):
                            yield visit, alias
                case ast.Expr(ast.Call(ast.Attribute(holder, method), given)):
                    is_put = name in shared_roots(visit, ast.Tuple(given))
                    if method in aliasing.MAY_KEEP and is_put and dotted_text(holder):
                        yield visit, dotted_text(holder)
        if outer and name in binding.assigned_names(outer[-1], items=False):
            return


def _visit(changed: Visit, nesting: tuple[ast.stmt, ...]) -> Visit:
    return Visit(changed.version, list(nesting), nearest_stop=changed.nearest_stop)
