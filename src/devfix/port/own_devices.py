"""The devices that a program keeps for itself, and which of them is at hand in a place."""

from __future__ import annotations

import ast
from typing import NamedTuple

from devfix.analysis import guesses
from devfix.analysis.index.contents import words_of
from devfix.analysis.index.syntax import (
    DEFINITIONS,
    Definition,
    callee_name,
    is_main_guard,
    keyword,
    last_name,
    parameters,
    passed,
)
from devfix.port.outline import Outline, always_runs, ends, is_text, position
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
        if not self._is_for_torch(outline, read, node) or self._is_another_gpu(outline, read, node):
            return None
        if isinstance(read, ast.Name) and self._changes_its_meaning(outline, read.id, node):
            return None
        return Device(ast.unparse(read), self.is_object(outline, read, node))

    def _is_for_torch(self, outline: Outline, read: ast.expr, node: ast.AST) -> bool:
        """The name alone does not tell: a microphone or a serial port is a `device` too."""
        settings = self.snapshot.settings
        leaves = settings.leaves(outline, read, node)
        if any(map(_names_a_device, leaves)):
            return True
        if all(isinstance(it, ast.Constant) for it in leaves):
            return False
        text = ast.unparse(read)
        is_shared = text in outline.file.imports or _is_starred(outline, text)
        users = self.snapshot.outlines.values() if is_shared else [outline]
        return any(ast.unparse(it) == text for user in users for it in user.destinations)

    def _is_another_gpu(self, outline: Outline, read: ast.expr, node: ast.AST) -> bool:
        """Beside `device = "cuda:1"`, a bare `.cuda()` means the first GPU."""
        is_bare = callee_name(node) == "cuda" or is_text(node, "cuda", "cuda:0")
        if not is_bare or self.snapshot.mentions("set_device"):
            return False
        leaves = self.snapshot.settings.leaves(outline, read, node, unwraps=True)
        return any(map(_is_a_later_gpu, leaves))

    def _changes_its_meaning(self, outline: Outline, name: str, node: ast.AST) -> bool:
        """Whether the variable is shadowed, is a loop's, or may name the CPU beside a GPU."""
        scope = outline.scope_of(node, name)
        binders = outline.binders(scope, name)
        if outline.is_shadowed(node, name) or any(isinstance(it, ast.For) for it in binders):
            return True
        for binder in binders:
            parent, value = outline.parents[binder], getattr(binder, "value", None)
            if is_a_tensors_device(value):
                return True  # wherever that tensor happens to be
            is_sure = parent is scope or is_main_guard(parent)
            if is_sure and value and self.snapshot.settings.is_always_cpu(outline, value):
                start = (
                    outline.first_run(node) if scope is outline.tree else outline.statement(node)
                )
                is_overridden = start is None or ends(binders[-1]) <= position(start)
                if binder is not binders[0] or not is_overridden:
                    return True
        return False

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
                if is_given and self._is_given_the_cpu(outline, scope, name):
                    continue
                is_set = is_given or outline.is_set_before(outline.binders(scope, name), node)
                if is_set and (own := self._own(outline, ast.Name(name), node)):
                    return own
        return None

    def _is_given_the_cpu(self, outline: Outline, function: Definition, name: str) -> bool:
        """Whether a caller keeps this parameter for the CPU, on any machine."""
        cls = outline.parents[function]
        called = getattr(cls, "name", "") if function.name == "__init__" else function.name
        names = [it.arg for it, _ in parameters(function) if it.arg != "self"]
        given = (
            (other, passed(call, names.index(name), name))
            for other in self.snapshot.outlines.values()
            for call in other.calls
            if callee_name(call) == called
        )
        return any(it and self.snapshot.settings.is_always_cpu(other, it) for other, it in given)

    def attribute(self, outline: Outline, node: ast.AST) -> Device | None:
        cls = outline.owner(node)
        constructor = constructor_of(cls)
        if cls is None or constructor is None:
            return None
        stores = [
            it
            for it in outline.file.contents(constructor).attribute_nodes
            if isinstance(it.ctx, ast.Store) and last_name(it.value) == "self"
            if guesses.DEVICE_NAME.fullmatch(it.attr)
        ]
        first = _first_to_lead_to(outline, cls, constructor, node)
        for store in stores:
            setters = [outline.statement(it) for it in stores if it.attr == store.attr]
            if first is None:
                is_set = always_runs(setters, constructor.body)
            else:
                is_set = outline.is_set_before(setters, first)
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
            if self.snapshot.is_imported(outline):
                binders = [it for it in binders if _is_imported_with(outline, it, node)]
            elif binders and outline.first_run(node) is None:
                binders = [outline.outermost(binders[0], outline.tree)]  # no call is in sight
            is_set = outline.is_set_on_import(binders, node) or _is_starred(outline, name)
            if is_set and (own := self._own(outline, ast.Name(name), node)):
                return own
        return None

    def setting(self, outline: Outline, node: ast.AST) -> Device | None:
        """Something like `args.device`, which the file moves to, and whose `args` is at hand."""
        for call in outline.calls:
            given = [*call.args[:1]] if callee_name(call) == "to" else []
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


def _first_to_lead_to(
    outline: Outline, cls: ast.ClassDef, constructor: Definition, node: ast.AST
) -> ast.AST | None:
    """The node if it is in the constructor, else the first call there that may come to it."""
    if constructor in outline.scopes(node):
        return node
    methods = [it for it in cls.body if isinstance(it, DEFINITIONS) and it is not constructor]
    leading = new = {it.name for it in methods if it in outline.scopes(node)}
    while new:
        new = {it.name for it in methods if words_of(it) & new} - leading
        leading = leading | new
    reads = outline.file.contents(constructor).attribute_nodes
    own = (it for it in reads if it.attr in leading and last_name(it.value) == "self")
    return min(own, key=position, default=None)


def _is_no_gpu(default: ast.expr | None) -> bool:
    texts = (
        [it.value for it in ast.walk(default) if isinstance(it, ast.Constant)] if default else []
    )
    return bool(texts) and not any(str(text).startswith("cuda") for text in texts)


def _names_a_device(node: ast.expr) -> bool:
    texts = (str(it.value) for it in ast.walk(node) if isinstance(it, ast.Constant))
    return callee_name(node) == "device" or any(
        text.partition(":")[0] in ("cuda", "mps") for text in texts
    )


def _is_a_later_gpu(node: ast.expr) -> bool:
    text = str(node.value) if isinstance(node, ast.Constant) else ""
    return text.startswith("cuda:") and text != "cuda:0"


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
    return (
        "*" in outline.file.binders
        and not outline.binders(outline.tree, name)
        and any(outline.scope_of(it, name) is outline.tree for it in reads)
    )
