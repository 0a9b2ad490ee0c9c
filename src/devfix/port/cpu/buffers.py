"""A module's plain tensor, which follows the module once it is a buffer."""

from __future__ import annotations

import ast

from devfix.analysis.index.contents import words_of
from devfix.analysis.index.syntax import bound_names, last_name
from devfix.analysis.ties import Origin
from devfix.port.outline import Outline
from devfix.port.snapshot import Snapshot

_NO_TENSORS = (ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.ListComp)


def stores_to_register(snapshot: Snapshot, outline: Outline, origin: Origin) -> list[ast.stmt]:
    """The assignments that are to register it; none if it cannot be a buffer."""
    statement = origin.step.site.statement
    cls, function = outline.owner(statement), outline.function(statement)
    if cls is None or function is None or not isinstance(statement, ast.Assign):
        return []
    name = last_name(statement.targets[0])
    if any(name in bound_names(member) for member in cls.body):
        return []
    # A buffer takes only tensors, also from its module's users and heirs.
    stores = (it for it in snapshot.settings.by_name.get(name, ()) if it.is_attribute)
    if any(isinstance(it.value, _NO_TENSORS) for it in stores):
        return []
    found: list[ast.stmt] = []
    for node in outline.file.contents(cls).attribute_nodes:
        if node.attr == "__init__" and outline.function(node) is function:
            if node.lineno > statement.lineno:
                return []  # a module has no buffers before its base is initialised
        elif node.attr == name and isinstance(node.ctx, ast.Store):
            store = outline.statement(node)
            value = getattr(store, "value", None)
            if isinstance(store, ast.AugAssign):
                continue
            if value is None or isinstance(value, _NO_TENSORS):
                return []
            if not words_of(value).isdisjoint(("Parameter", "requires_grad", "requires_grad_")):
                return []
            if getattr(outline.function(node), "name", "") in ("__init__", function.name):
                if not isinstance(store, ast.Assign) or store.targets != [node]:
                    return []
                found.append(store)
    is_trained = (
        isinstance(it.value, ast.Attribute) and it.value.attr == name
        for it in outline.file.whole.attribute_nodes
        if it.attr in ("requires_grad", "requires_grad_", "grad")
    )
    return [] if any(is_trained) else found
