"""The devices that a program keeps for itself, and which of them is at hand in a place."""

from __future__ import annotations

import ast
from typing import NamedTuple

from devfix.analysis import guesses
from devfix.analysis.index.syntax import (
    DEFINITIONS,
    Definition,
    callee_name,
    is_main_guard,
    keyword,
    last_name,
    parameters,
)
from devfix.port.outline import Outline, ends, position
from devfix.port.snapshot import Snapshot


class Device(NamedTuple):
    text: str
    # It is surely a `torch.device`, and no string.
    is_object: bool = True
    # It is the best that the machine has, whatever the user's options say.
    is_best: bool = False


class OwnDevices:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    def _own(self, outline: Outline, read: ast.expr, node: ast.AST) -> Device | None:
        settings = self.snapshot.settings
        if not settings.is_own_device(outline, read, node):
            return None
        return Device(ast.unparse(read), self.is_object(outline, read, node))

    def is_object(self, outline: Outline, read: ast.expr, at: ast.AST | None = None) -> bool:
        if is_a_tensors_device(read):
            return True
        leaves = self.snapshot.settings.leaves(outline, read, at)
        return all(callee_name(it) == "device" for it in leaves)

    def local(self, outline: Outline, node: ast.AST) -> Device | None:
        for scope in outline.scopes(node):
            if not isinstance(scope, DEFINITIONS):
                break
            defaults = {it.arg: default for it, default in parameters(scope)}
            for name in sorted({*defaults, *outline.file.assigned_in(scope)}):
                if not guesses.DEVICE_NAME.fullmatch(name):
                    continue
                if outline.scope_of(node, name) is not scope:
                    continue
                is_given = name in defaults and not _is_no_gpu(defaults[name])
                # A parameter that is never read, nor given a value in sight, may be anything.
                is_read = name in outline.file.contents(scope).names
                is_given = is_given and (is_read or name in self.snapshot.settings.by_name)
                is_set = is_given or _is_set_before(outline, outline.binders(scope, name), node)
                if is_set and (own := self._own(outline, ast.Name(name), node)):
                    return own
        return None

    def attribute(self, outline: Outline, node: ast.AST) -> Device | None:
        cls = outline.owner(node)
        constructor = constructor_of(cls)
        if cls is None or constructor is None:
            return None
        for store in outline.file.contents(constructor).attribute_nodes:
            is_own = isinstance(store.ctx, ast.Store) and last_name(store.value) == "self"
            if not is_own or not guesses.DEVICE_NAME.fullmatch(store.attr):
                continue
            setters = [outline.statement(store)]
            is_set = constructor not in outline.scopes(node) or _is_set_before(
                outline, setters, node
            )
            if is_set and (own := self._own(outline, store, node)):
                return own
        return None

    def of_the_file(self, outline: Outline, node: ast.AST) -> Device | None:
        names = {*outline.file.whole.names, *outline.file.imports}
        for name in sorted(filter(guesses.DEVICE_NAME.fullmatch, names)):
            if outline.scope_of(node, name) is not outline.tree:
                continue
            binders = outline.binders(outline.tree, name)
            if outline.file.imports.get(name, "").startswith("torch."):
                continue
            if outline.path not in self.snapshot.scripts:  # its main guard does not run on import
                binders = [it for it in binders if _is_imported_with(outline, it, node)]
            is_set = bool(binders) and outline.runs_before(binders[0], node)
            is_set = is_set or (not binders and _is_starred(outline, name))
            if is_set and (own := self._own(outline, ast.Name(name), node)):
                return own
        return None

    def setting(self, outline: Outline, node: ast.AST) -> Device | None:
        """Something like `args.device`, which the file moves to, and whose `args` is at hand."""
        for call in outline.calls:
            given = [*call.args[:1]] if last_name(call.func) == "to" else []
            for read in filter(None, (*given, keyword(call, "device"))):
                if not isinstance(read, ast.Attribute) or not isinstance(read.value, ast.Name):
                    continue
                is_setting = guesses.SETTINGS_NAME.fullmatch(read.value.id)
                is_near = _is_as_good_at(outline, read, read.value.id, node)
                if is_setting and is_near and (own := self._own(outline, read, node)):
                    return own
        return None


def is_a_tensors_device(node: ast.AST | None) -> bool:
    """`x.device`, as opposed to a setting such as `args.device`."""
    if not isinstance(node, ast.Attribute) or node.attr != "device":
        return False
    return not guesses.SETTINGS_NAME.fullmatch(last_name(node.value))


def constructor_of(cls: ast.ClassDef | None) -> Definition | None:
    methods = (it for it in (cls.body if cls else ()) if isinstance(it, DEFINITIONS))
    return next((it for it in methods if it.name == "__init__"), None)


def _is_no_gpu(default: ast.expr | None) -> bool:
    texts = (
        [it.value for it in ast.walk(default) if isinstance(it, ast.Constant)] if default else []
    )
    return bool(texts) and not any(str(text).startswith("cuda") for text in texts)


def _is_set_before(outline: Outline, setters: list[ast.stmt], node: ast.AST) -> bool:
    """Whether one of them is on every way to the node, or in each branch of an `if` that is."""
    around = {parent for _, parent in outline.lineage(node)}
    start = position(outline.statement(node))

    def covers(statement: ast.stmt) -> bool:
        if isinstance(statement, ast.If):
            return any(map(covers, statement.body)) and any(map(covers, statement.orelse))
        return statement in setters

    blocks = (outline.block(it) for it in (*around, node) if isinstance(it, ast.stmt))
    return any(covers(it) for block in blocks for it in block if ends(it) <= start)


def _is_as_good_at(outline: Outline, read: ast.Attribute, root: str, node: ast.AST) -> bool:
    """Whether a setting that is read in one place has been given its value by the node too."""
    scope = outline.scope_of(read, root)
    is_beside = outline.function(read) is outline.function(node)
    if is_beside and ends(read) <= position(outline.statement(node)):
        return True
    if root == "self" or outline.scope_of(node, root) is not scope:
        return False
    stores = (it for it in outline.file.contents(scope).attribute_nodes if it.attr == read.attr)
    setters = [outline.statement(it) for it in stores if isinstance(it.ctx, ast.Store)]
    setters += outline.binders(scope, root)
    if scope is outline.tree:
        return all(not outline.function(it) and outline.runs_before(it, node) for it in setters)
    return all(ends(it) <= position(outline.statement(node)) for it in setters)


def _is_imported_with(outline: Outline, binder: ast.stmt, node: ast.AST) -> bool:
    outer = outline.outermost(binder, outline.tree)
    return not is_main_guard(outer) or outer is outline.outermost(node, outline.tree)


def _is_starred(outline: Outline, name: str) -> bool:
    """Whether the file reads a global of that name, which only `import *` can have given it."""
    reads = (it for it in outline.nodes if isinstance(it, ast.Name) and it.id == name)
    return "*" in outline.file.binders and any(
        outline.scope_of(it, name) is outline.tree for it in reads
    )
