"""Which names are bound at a point whichever way the program came there."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence

from devfix.analysis.index.syntax import COMPREHENSIONS, FUNCTIONS_AND_LAMBDAS


def mentioned(function: ast.AST) -> set[str]:
    named = (node for node in ast.walk(function) if isinstance(node, (ast.Name, ast.arg)))
    return {node.id if isinstance(node, ast.Name) else node.arg for node in named}


def surely_bound(tree: ast.Module, around: Sequence[ast.AST]) -> set[str]:
    """`around` holds the point, outermost first. The caller knows which names have values yet."""
    names: set[str] = set()
    for outer, inner in zip([tree, *around], around, strict=False):
        if isinstance(outer, FUNCTIONS_AND_LAMBDAS):
            names |= {n.arg for n in ast.walk(outer.args) if isinstance(n, ast.arg)}
        elif isinstance(outer, (ast.For, ast.AsyncFor)) and inner in outer.body:
            names |= _stored([outer.target])
        elif isinstance(outer, (ast.With, ast.AsyncWith)):
            names |= _stored(outer.items)
        elif isinstance(outer, COMPREHENSIONS) and inner is not outer.generators[0].iter:
            names |= _stored(generator.target for generator in outer.generators)
        for block in _blocks(outer):
            if inner in block and not isinstance(outer, ast.ClassDef):
                # A function runs later than its definition, and sees what follows that too.
                later = any(
                    isinstance(n, FUNCTIONS_AND_LAMBDAS) for n in around[around.index(inner) :]
                )
                names |= _bound_by(block if later else block[: block.index(inner)])
    # What the statement reads has to be bound for it to run at all.
    statement = next(node for node in reversed(around) if isinstance(node, ast.stmt))
    if not _blocks(statement):
        loads = (n for n in ast.walk(statement) if isinstance(n, ast.Name))
        inside = _stored(n for n in ast.walk(statement) if isinstance(n, ast.comprehension))
        names |= {name.id for name in loads if isinstance(name.ctx, ast.Load)} - inside
    return names


def _blocks(node: ast.AST) -> list[list[ast.AST]]:
    holders = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    blocks = (getattr(h, field, None) for h in holders for field in ("body", "orelse", "finalbody"))
    return [block for block in blocks if isinstance(block, list) and block]


def _stored(nodes: Iterable[ast.AST]) -> set[str]:
    names = (n for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _bound_by(block: Iterable[ast.AST]) -> set[str]:
    return {name for statement in block for name in _binds(statement)}


def _binds(statement: ast.AST) -> Iterator[str]:
    if isinstance(statement, ast.Assign):
        yield from _stored(statement.targets)
    elif isinstance(statement, ast.AnnAssign) and statement.value is not None:
        yield from _stored([statement.target])
    elif isinstance(statement, (ast.Import, ast.ImportFrom)):
        yield from (alias.asname or alias.name.partition(".")[0] for alias in statement.names)
    elif isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        yield statement.name
    elif isinstance(statement, ast.If):
        yield from _bound_by(statement.body) & _bound_by(statement.orelse)
    elif isinstance(statement, (ast.With, ast.AsyncWith)):
        yield from _stored(statement.items) | _bound_by(statement.body)
