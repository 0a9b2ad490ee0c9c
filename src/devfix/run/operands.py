"""Which of an operation's expressions gave which traced value."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from devfix.cuda.trace.stacks import Json
from devfix.data.sites import Site
from devfix.run.sites import CPU_PLACE, look_up

_PLACED = ("tensor", "module")


def operands_of(site: Site) -> list[ast.expr]:
    """The expressions that the operation at `site` takes, with lists and tuples opened."""
    node, statement = site.node, site.statement
    parts: list[ast.expr] = []
    if isinstance(statement, ast.AugAssign) and node is statement.target:
        parts = [node, statement.value]
    elif isinstance(node, ast.Call):
        method = isinstance(node.func, ast.Attribute) and not _is_layer_or_import(site, node.func)
        parts = [node.func.value] if method and isinstance(node.func, ast.Attribute) else []
        parts += [*node.args, *(keyword.value for keyword in node.keywords)]
    elif isinstance(node, ast.Subscript):
        parts = [node.value, node.slice]
        if isinstance(node.ctx, ast.Store) and isinstance(statement, ast.Assign):
            parts.append(statement.value)
    elif isinstance(node, (ast.BinOp, ast.Compare)):
        parts = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    return [part for whole in parts for part in _opened(whole) if not _is_plain(site, part)]


def _opened(node: ast.expr) -> Iterator[ast.expr]:
    if isinstance(node, (ast.List, ast.Tuple)):
        for element in node.elts:
            yield from _opened(element)
    else:
        yield node


def _is_layer_or_import(site: Site, callee: ast.Attribute) -> bool:
    found = look_up(site, callee)
    return found is not None and found["kind"] in ("module", "import")


def _is_plain(site: Site, node: ast.expr) -> bool:
    found = look_up(site, node)
    if found is not None:
        return found["kind"] in ("constant", "number", "device", "import", "function")
    return isinstance(node, (ast.Constant, ast.Slice, ast.Lambda, ast.JoinedStr))


def _described(found: Json) -> Iterator[Json]:
    yield found
    if found["kind"] in ("sequence", "mapping"):
        for _, item in found["items"]:
            yield from _described(item)


def _values_in(site: Site, node: ast.AST) -> Iterator[Json]:
    """What the names in an expression hold, but for those of which only the shape is read."""
    if isinstance(node, ast.Attribute) and node.attr in ("shape", "size", "dtype", "dim", "ndim"):
        return
    if isinstance(node, ast.expr) and (found := look_up(site, node)):
        yield from _described(found)
        return
    for child in ast.iter_child_nodes(node):
        yield from _values_in(site, child)


def expression_giving(
    site: Site, nodes: Sequence[ast.expr], value: Json, births: Sequence[Site]
) -> ast.expr | None:
    """The expression that gave a value, which was made or moved at one of `births`."""
    origin, place = value.get("origin"), value.get("place")

    def is_it(found: Json) -> bool:
        return found.get("origin") == origin and found.get("place") == place

    def likelihood(node: ast.expr) -> int:
        """0: it cannot be. 1 and 2: it may be. From 3 up: the value is known to be in it."""
        if whole := look_up(site, node):
            if origin is not None and any(map(is_it, _described(whole))):
                return 5 if whole.get("rank") == value.get("rank") else 4
            if whole["kind"] in ("tensor", "generator"):
                return (
                    2 if whole["place"] == place and (origin is None or place != CPU_PLACE) else 0
                )
            return 0 if whole["kind"] in ("module", "optimizer") else 1
        held = [found for found in _values_in(site, node) if found["kind"] in _PLACED]
        span = site.code.span(node)
        if any(
            birth.activation == site.activation and span.contains(birth.span) for birth in births
        ):
            return 4
        if origin is not None and any(map(is_it, held)):
            # With a GPU value in it too, the whole is likelier to be on the GPU.
            return (
                1
                if place == CPU_PLACE and any(found["place"] != CPU_PLACE for found in held)
                else 3
            )
        if any(found["place"] == place for found in held):
            return 2 if place != CPU_PLACE else 1
        return 0 if held else 1

    scores = [likelihood(node) for node in nodes]
    best = max(scores, default=0)
    # A guess counts only where there is no other.
    return nodes[scores.index(best)] if best > 2 or (best and scores.count(best) == 1) else None
