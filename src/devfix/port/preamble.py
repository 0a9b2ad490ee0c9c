"""Where in a file the lines go that later edits rely on: `import torch`, and the device."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from itertools import takewhile

from devfix.analysis import guesses
from devfix.analysis.index.syntax import IMPORTS, bound_names, flatten
from devfix.libraries.distributed import VISIBLE_GPUS
from devfix.port.outline import Outline, is_text


def imported_as(outline: Outline, module: str, node: ast.AST) -> str | None:
    """The name under which a module is at hand by the time that the node runs."""
    for scope in outline.scopes(node):
        is_set = outline.is_set_on_import if scope is outline.tree else outline.is_set_before
        for statement in flatten(scope.body):
            for name in _names_of(module, statement):
                if outline.scope_of(node, name) is not scope or outline.is_shadowed(node, name):
                    continue
                is_rebound = _is_rebound(module, name, outline.binders(scope, name))
                if not is_rebound and is_set([statement], node):
                    return name
    return None


def name_to_import_as(outline: Outline, module: str, node: ast.AST) -> str:
    """The module's own name, unless that means something else, as after `from time import time`."""
    reads = (it for it in outline.nodes if isinstance(it, ast.Name) and it.id == module)
    is_taken = (
        outline.scope_of(node, module) is not outline.tree
        or outline.is_shadowed(node, module)
        or _is_rebound(module, module, outline.binders(outline.tree, module))
        or any(getattr(outline.parents[it], "func", None) is it for it in reads)
    )
    return f"{module}_module" if is_taken else module


def _names_of(module: str, statement: ast.stmt) -> list[str]:
    aliases = statement.names if isinstance(statement, ast.Import) else []
    return [
        it.asname or module
        for it in aliases
        if module == (it.name if it.asname else it.name.partition(".")[0])
    ]


def _is_rebound(module: str, name: str, binders: list[ast.stmt]) -> bool:
    """`None` only stands in for an optional import."""
    others = (it for it in binders if name not in _names_of(module, it))
    return any(getattr(getattr(it, "value", None), "value", True) is not None for it in others)


def after_imports(outline: Outline, needs: Sequence[ast.AST]) -> ast.stmt | None:
    """The last import of the run that brings in torch, or else of the first run."""
    body = outline.tree.body
    early = [it for it in body if all(outline.runs_before(it, node) for node in needs)]
    imports = [it for it in early if isinstance(it, IMPORTS)]
    with_torch = [it for it in imports if _imports_torch(it)]
    for first in with_torch[-1:] or imports[:1]:
        return list(takewhile(imports.__contains__, body[body.index(first) :]))[-1]
    return None


def _imports_torch(statement: ast.Import | ast.ImportFrom) -> bool:
    return isinstance(statement, ast.Import) and any(
        alias.name == "torch" for alias in statement.names
    )


def sets_visible_devices(outline: Outline) -> list[ast.stmt]:
    found = (it for it in outline.file.whole.string_nodes if is_text(it, VISIBLE_GPUS))
    return [outline.statement(it) for it in found if it in outline.parents]


def last_to_set(outline: Outline, read: ast.expr) -> ast.stmt | None:
    """The statement outside all functions after which a setting such as `args.gpu` is final."""
    root = read
    while isinstance(root, (ast.Attribute, ast.Subscript)):
        root = root.value
    if not isinstance(root, ast.Name):
        return None
    # A script's functions are often handed its one `args` under the same name.
    scope = outline.scope_of(read, root.id)
    is_handed_on = guesses.SETTINGS_NAME.fullmatch(root.id) and not outline.binders(scope, root.id)
    if scope is not outline.tree and not is_handed_on:
        return None
    text = ast.unparse(read)
    stored = (it for it in outline.nodes if isinstance(getattr(it, "ctx", None), ast.Store))
    setters = [outline.statement(it) for it in stored if ast.unparse(it) == text]
    setters += [it for it in flatten(outline.tree.body) if root.id in bound_names(it)]
    if not setters or any(map(outline.function, setters)):
        return None
    return max(setters, key=lambda it: it.lineno)
