"""Whether a value may be of another kind than the one that was seen, for some caller."""

from __future__ import annotations

import ast

from devfix.analysis.index.file import index_of
from devfix.analysis.index.syntax import callee_name, last_name, parameters
from devfix.data.known import UNKNOWN
from devfix.data.sites import Site
from devfix.libraries import pytorch, sharing
from devfix.planner.binding import is_rebound_before
from devfix.planner.stores import holds_only_tensors
from devfix.planner.syntax import arguments_of, statements_around

_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.AugAssign)


def is_given(site: Site, node: ast.expr | None) -> bool:
    """Whether it is a parameter that has no annotation, and still holds the caller's value."""
    if site.function is None or not isinstance(node, ast.Name):
        return False
    if not any(it.arg == node.id and not it.annotation for it, _ in parameters(site.function)):
        return False
    return not is_rebound_before(site, node.id)


def is_part_of_given(site: Site, node: ast.expr) -> bool:
    """Whether it is a named item or a field of a parameter, in a function with several callers."""
    whole = node
    while isinstance(whole, (ast.Subscript, ast.Attribute)) and last_name(whole):
        whole = whole.value
    if whole is node or last_name(whole) == "self" or not is_given(site, whole):
        return False
    return has_several_callers(site)


def caller_may_pass_a_number(site: Site, node: ast.expr | None) -> bool:
    """Whether it is a parameter that its function uses only as it could use a number."""
    if site.function is None or not is_given(site, node):
        return False
    if getattr(site.function, "name", "") in pytorch.FORWARD_METHODS:
        inputs = [it.arg for it, _ in parameters(site.function)]
        if last_name(node) in inputs[:2]:
            return False
    return all(
        isinstance(holder, _ARITHMETIC)
        for holder in ast.walk(site.function)
        for inner in ast.iter_child_nodes(holder)
        if isinstance(inner, ast.Name) and inner.id == last_name(node)
    )


def is_a_callback(site: Site) -> bool:
    """Whether the site's function is handed on as a value, to be called with who knows what."""
    name = getattr(site.function, "name", None)
    return any(
        isinstance(given, ast.Name) and given.id == name
        for call in index_of(site.code).whole.calls
        for given in arguments_of(call)
    )


def starts_as_a_number(site: Site, name: str) -> bool:
    """Whether a variable is a number in a loop's first turn, and is assigned further down it."""
    loops = [it for it in statements_around(site) if isinstance(it, (ast.For, ast.While))]
    if not loops:
        return False
    assignments = index_of(site.code).contents(site.function or site.code.tree).assignments
    own = [it for it in assignments if name in map(last_name, getattr(it, "targets", ()))]
    earlier = [it for it in own if it.lineno < site.statement.lineno]
    last = max(earlier, key=lambda it: it.lineno, default=None)
    if last is None or last.lineno > loops[-1].lineno:
        return False
    return isinstance(last.value, ast.Constant) and isinstance(last.value.value, (int, float))


def may_become_a_number(site: Site, node: ast.expr) -> bool:
    """Whether it is a tensor where the analysis saw it, but is not shown to be one always."""
    match node:
        case ast.Name(name):
            return starts_as_a_number(site, name)
        case ast.Call(ast.Name("sum" | "min" | "max")):
            return True  # the sum of no tensors is 0, and the others give any one of their items
    return may_be_given_no_tensor(site, node) and _suits_a_number(site, node)


def may_be_given_no_tensor(site: Site, node: ast.expr) -> bool:
    """Whether it is an attribute, or a dict's item, in which something else may be stored."""
    if isinstance(node, ast.Subscript):
        is_item = site.view.values().get(node.value, UNKNOWN).kind == "mapping"
        return is_item and not holds_only_tensors(site, node)
    return isinstance(node, ast.Attribute) and not holds_only_tensors(site, node)


def is_kind_tested(site: Site, name: str) -> bool:
    """Whether the site's function asks what the variable holds, and so expects several kinds."""
    for node in ast.walk(site.function or site.code.tree):
        match node:
            case ast.Compare(ast.Name(tested), [ast.Is() | ast.IsNot()]) if tested == name:
                return True
            case ast.Call(_, [ast.Name(tested), *_]) if tested == name:
                if callee_name(node) in sharing.KIND_TESTS:
                    return True
    return False


def _suits_a_number(site: Site, node: ast.expr) -> bool:
    """Whether a number could stand in its place, as it could not in `x @ w` or `w[i]`."""
    holder = next((it for it in ast.walk(site.statement) if node in ast.iter_child_nodes(it)), None)
    match holder:
        case ast.BinOp(op=ast.MatMult()) | ast.Subscript() | ast.Attribute():
            return False
        case ast.Call(function):
            return site.view.values().get(function, UNKNOWN).kind != "module"
    return True


def may_be_pair_or_tensor(site: Site, state: ast.expr) -> bool:
    """An LSTM's state is a pair and a GRU's a tensor. False if the text shows one of the two."""
    file = index_of(site.code)
    is_made_here = isinstance(state, ast.Call) and bool(file.qualified(state.func))
    is_part = state not in arguments_of(site.node)
    if is_made_here or is_part or isinstance(state, (ast.Tuple, ast.List)):
        return False
    has_pairs = file.mentions(*sharing.LAYERS_WITH_TWO_STATES)
    # `getattr(nn, args.model)` is a usual way to pick the layer.
    return has_pairs == file.mentions(*sharing.LAYERS_WITH_ONE_STATE) or file.mentions("getattr")


def calls_in_file(site: Site) -> list[ast.Call]:
    """The calls in its own file that may be of the site's function."""
    name = getattr(site.function, "name", None)
    return [it for it in index_of(site.code).whole.calls if callee_name(it) == name]


def has_several_callers(site: Site) -> bool:
    return len(calls_in_file(site)) != 1 or is_a_callback(site)
