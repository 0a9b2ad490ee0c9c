"""What a name means at one of the user's statements: whose it is, and whether it is bound."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache

from devfix.data.code import dotted_names, dotted_text
from devfix.libraries import CONVENTIONAL_NAMES
from devfix.verify.source.visits import Frame, Function, Visit


@dataclass(frozen=True)
class _Block:
    """The names of one function, class or module."""

    # The lines on which each is bound.
    bound: dict[str, list[int]]
    imports: dict[str, str]


@lru_cache(maxsize=256)
def _block(root: ast.AST) -> _Block:
    block, outer = _Block({}, {}), set()
    for node in nodes_in_scope(root):
        names = []
        if isinstance(node, ast.Name):
            names = [] if isinstance(node.ctx, ast.Load) else [node.id]
        elif isinstance(node, ast.arg):
            names = [node.arg]
        elif isinstance(node, Function | ast.ClassDef | ast.ExceptHandler) and node.name:
            names = [node.name]
        elif isinstance(node, ast.Global | ast.Nonlocal):
            outer.update(node.names)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = list(imported := _imported(node))
            block.imports.update(imported)
        for name in names:
            block.bound.setdefault(name, []).append(getattr(node, "lineno", 0))
    for name in outer:
        block.bound.pop(name, None)
    return block


def _imported(node: ast.Import | ast.ImportFrom) -> dict[str, str]:
    if isinstance(node, ast.ImportFrom):
        source = "." * node.level + (node.module or "")
        return {alias.asname or alias.name: f"{source}.{alias.name}" for alias in node.names}
    tops = [(alias, alias.name.partition(".")[0]) for alias in node.names]
    return {alias.asname or top: alias.name if alias.asname else top for alias, top in tops}


def nodes_in_scope(root: ast.AST) -> Iterator[ast.AST]:
    """The nodes below `root`, but not those inside its functions and classes."""
    pending = list(ast.iter_child_nodes(root))
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, Function | ast.ClassDef | ast.Lambda):
            pending.extend(ast.iter_child_nodes(node))


def _blocks(visit: Visit) -> Iterator[tuple[Frame, _Block]]:
    """The blocks in which a name is looked up, innermost first."""
    for depth, node in reversed(list(enumerate(visit.definitions, 1))):
        if isinstance(node, Function) or depth == len(visit.definitions):
            yield visit.frame[: depth + 1], _block(node)
    yield visit.frame[:1], _block(visit.code.tree)


def owner(visit: Visit, name: str) -> Frame:
    """The function, or the file, whose variable this is."""
    if name == "self":
        return ()  # one object in all methods, so that what one stores another finds
    if name in comprehension_variables(visit):
        return visit.frame
    return next((frame for frame, block in _blocks(visit) if name in block.bound), visit.frame[:1])


def is_same_variable(one: Visit, other: Visit, path: str) -> bool:
    """Whether a dotted name means at the other statement what it means at the first."""
    root = path.partition(".")[0]
    if root != "self":
        return owner(one, root) == owner(other, root)
    own, its = ([it for it in v.definitions if isinstance(it, ast.ClassDef)] for v in (one, other))
    if not (own and its):
        return False
    return own[-1] is its[-1] or own[-1].name in map(dotted_text, its[-1].bases)


def comprehension_variables(visit: Visit) -> set[str]:
    """The variables of the statement's own comprehensions and lambdas."""
    names = set()
    for node in ast.walk(visit.statement) if not hasattr(visit.statement, "body") else ():
        if isinstance(node, ast.comprehension):
            names.update(names_in(node.target))
        elif isinstance(node, ast.arg):
            names.add(node.arg)
    return names


def import_target(visit: Visit, name: str) -> str | None:
    """The dotted name that an import gives `name`, or "builtins.len" and the like."""
    known = visit.nearest_stop.scope.get(name) if visit.nearest_stop else None
    if known and known.kind == "import":
        return known.name
    for _, block in _blocks(visit):
        if name in block.bound:
            return block.imports.get(name)
    return f"builtins.{name}" if hasattr(builtins, name) else CONVENTIONAL_NAMES.get(name)


def qualified(visit: Visit, node: ast.expr) -> str:
    """The full name of an imported or built-in thing: "numpy.sum" for `np.sum`. Else empty."""
    parts = dotted_names(node)
    root = parts and import_target(visit, parts[0])
    return ".".join([root, *parts[1:]]) if parts and root else ""


def is_bound(visit: Visit, name: str, before: list[Visit]) -> bool:
    """Whether a name that a rewritten statement reads has a value by then."""
    same_frame = [old for old in before if old.frame == visit.frame]
    if (
        same_frame
        and owner(same_frame[0], name) != owner(visit, name)
        and name not in comprehension_variables(visit)
    ):
        return False  # the rewrite assigns to an outer variable, which makes it a local one
    for old in same_frame:
        if old.origin <= visit.origin and name in _reads(old):
            return True
    if name in comprehension_variables(visit) or hasattr(builtins, name):
        return True
    if visit.nearest_stop and visit.stops and name in visit.nearest_stop.scope:
        return True
    for depth, (_, block) in enumerate(_blocks(visit)):
        if name in block.bound:
            # Where the analysis has looked, a name that only some paths bind does not count.
            doubted = visit.nearest_stop and visit.stops and name not in block.imports
            return depth > 0 or (not doubted and min(block.bound[name]) < visit.statement.lineno)
    # A pasted fragment uses names that it never binds.
    return _reads_freely(visit.version.old.tree, name)


def _reads_freely(root: ast.AST, name: str) -> bool:
    """Whether some code uses the name, other than as a function's own variable."""
    if isinstance(root, Function | ast.Lambda) and name in _block(root).bound:
        return False
    scopes = Function | ast.Lambda | ast.ClassDef
    return any(
        _reads_freely(it, name) if isinstance(it, scopes) else getattr(it, "id", None) == name
        for it in nodes_in_scope(root)
    )


def rebound(visit: Visit, name: str, since: int) -> bool:
    """Whether the function assigns to `name` after line `since` and above the statement."""
    lines = next(_blocks(visit))[1].bound.get(name, ())
    return any(since < line < visit.statement.lineno for line in lines)


def _reads(visit: Visit) -> set[str]:
    """The names that the statement reads; a compound one, in its first line."""
    parts = ast.iter_child_nodes(visit.statement)
    return {
        node.id
        for part in parts
        if visit.is_whole_change or not isinstance(part, ast.stmt)
        for node in ast.walk(part)
        if isinstance(node, ast.Name)
        and (isinstance(node.ctx, ast.Load) or isinstance(visit.statement, ast.AugAssign))
    }


def assigned_names(statement: ast.stmt | None, items: bool = True) -> set[str]:
    """The dotted names that a statement assigns to and, with `items`, assigns an item of."""
    targets = [*getattr(statement, "targets", ()), getattr(statement, "target", None)]
    targets += [it.optional_vars for it in getattr(statement, "items", ())]
    found = set()
    while targets:
        target = targets.pop()
        if parts := target and dotted_names(target):
            found.add(".".join(parts))
        elif isinstance(target, ast.Starred) or (items and isinstance(target, ast.Subscript)):
            targets.append(target.value)
        else:
            targets += getattr(target, "elts", ())
    return found


def locals_of(function: ast.AST) -> Collection[str]:
    return _block(function).bound.keys()


def names_in(root: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(root) if isinstance(node, ast.Name)}
