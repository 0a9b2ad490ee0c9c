"""The expression for the device at a place, and the lines that have to define it.

A script has one device. A layer or a helper follows its inputs or its weights, and only where it
has neither does it ask the machine itself.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import NamedTuple

from devfix.analysis import guesses
from devfix.analysis.index.syntax import (
    DEFINITIONS,
    IMPORTS,
    Definition,
    callee_name,
    decorators,
    is_main_guard,
    keyword,
    last_name,
    parameters,
)
from devfix.edits import Insert
from devfix.libraries import portability, pytorch
from devfix.port import openings
from devfix.port.choice import Choice
from devfix.port.draft import Change
from devfix.port.outline import Outline, ends, position
from devfix.port.scene import Scene

# Gives expressions for the device of something at hand that is on the program's device.
Followers = Callable[[Outline, ast.AST], Sequence[str]]

_NAMES = ("device", "torch_device", "compute_device")


class Device(NamedTuple):
    text: str
    # It is surely a `torch.device`, and no string.
    is_object: bool = True
    # It is the best that the machine has, whatever the user's options say.
    is_best: bool = False


@dataclass(frozen=True)
class Options:
    """The settings of a script that its device is to heed, and the line that they are ready by."""

    index: str | None = None
    flag: str | None = None
    ready: ast.stmt | None = None


class Namer:
    def __init__(self, scene: Scene, followers: Followers, has_own: bool = False) -> None:
        """If the program `has_own` device, anything that follows that is better than a second."""
        self.scene, self._followers, self._has_own = scene, followers, has_own
        self.options: dict[Outline, Options] = defaultdict(Options)
        self._imports: dict[tuple[Outline, str], list[ast.AST]] = defaultdict(list)
        # By the scope that is to define a device, the nodes that use it.
        self._needs: dict[tuple[Outline, ast.AST], list[ast.AST]] = defaultdict(list)

    def module(self, outline: Outline, name: str, node: ast.AST) -> str:
        if alias := openings.imported_as(outline, name, [node]):
            return alias
        is_starred = "*" in outline.file.binders and any(
            isinstance(it, ast.Name) and it.id == name and it in outline.parents
            for it in ast.walk(outline.statement(node))
        )
        if not is_starred:
            self._imports[outline, name].append(node)
        return name

    def choice(self, outline: Outline, node: ast.AST, at_start: bool = False) -> Choice:
        """`at_start` is for code that may run before the program has set itself up."""
        early = at_start and self._is_early(outline, outline.statement(node))
        torch = self.module(outline, "torch", node)
        return Choice(outline, torch, self.scene.uses_mps(outline), early)

    def _is_early(self, outline: Outline, statement: ast.stmt) -> bool:
        for other in self.scene.outlines.values():
            if other.file.imports_any(*portability.FORKING_PACKAGES):
                return True
            for setter in openings.sets_visible_devices(other):
                is_beside = other is outline and other.function(setter) is other.function(statement)
                is_own_program = other is outline or outline.path not in self.scene.scripts
                if is_own_program and not (is_beside and position(setter) <= position(statement)):
                    return True
        return False

    @property
    def choosing_files(self) -> set[str]:
        """Those that have been given a device of their own."""
        return {outline.path for outline, _ in self._needs}

    @property
    def needing_new(self) -> list[tuple[Outline, ast.AST]]:
        """The first place that needs each device which has been added."""
        return [(outline, needs[0]) for (outline, _), needs in self._needs.items()]

    def device(self, outline: Outline, node: ast.AST) -> Device:
        return self.at_hand(outline, node) or self._new(outline, node)

    def at_hand(self, outline: Outline, node: ast.AST) -> Device | None:
        """A device that needs no new line, other than the script's one."""
        in_layer = self.is_in_layer(outline, node)
        if own := self._own_local(outline, node) or self._own_attribute(outline, node):
            return own
        own = self._own_global(outline, node)
        if not in_layer and (own or outline.path in self.scene.scripts):
            own = own or self._own_setting(outline, node)
            followed = self._followers(outline, node) if self._has_own and not own else ()
            return own or (Device(followed[0]) if followed else self._new(outline, node))
        if (outline, outline.function(node)) in self._needs:
            return self._new(outline, node)
        if outline.function(node) and (followed := self._followers(outline, node)):
            return Device(followed[0])
        return own or self._own_setting(outline, node)

    def is_in_layer(self, outline: Outline, node: ast.AST) -> bool:
        is_scripted = any("script" in decorators(scope) for scope in outline.scopes(node))
        return is_scripted or self._is_layer(outline.owner(node))

    def _is_layer(self, cls: ast.ClassDef | None) -> bool:
        lineage = self.scene.ancestry(cls) if cls else []
        bases = [last_name(base) for it in lineage for base in it.bases]
        members = [getattr(member, "name", "") for it in lineage if it.bases for member in it.body]
        is_torchs = any(base.endswith("Module") or pytorch.NN + base in _LAYERS for base in bases)
        return is_torchs or "forward" in members

    # ---- The program's own

    def _own(self, outline: Outline, read: ast.expr, node: ast.AST) -> Device | None:
        settings = self.scene.settings
        if not settings.is_own_device(outline, read, node):
            return None
        return Device(ast.unparse(read), self.is_device_object(outline, read, node))

    def is_device_object(self, outline: Outline, read: ast.expr, at: ast.AST | None = None) -> bool:
        if is_a_tensors_device(read):
            return True
        leaves = self.scene.settings.leaves(outline, read, at)
        return all(callee_name(it) == "device" for it in leaves)

    def _own_local(self, outline: Outline, node: ast.AST) -> Device | None:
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
                is_given = is_given and (is_read or name in self.scene.settings.by_name)
                is_set = is_given or _is_set_before(outline, outline.binders(scope, name), node)
                if is_set and (own := self._own(outline, ast.Name(name), node)):
                    return own
        return None

    def _own_attribute(self, outline: Outline, node: ast.AST) -> Device | None:
        cls = outline.owner(node)
        constructor = _constructor(cls)
        if cls is None or constructor is None:
            return None
        if (outline, cls) in self._needs:
            return self._new(outline, node)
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

    def _own_global(self, outline: Outline, node: ast.AST) -> Device | None:
        names = {*outline.file.whole.names, *outline.file.imports}
        for name in sorted(filter(guesses.DEVICE_NAME.fullmatch, names)):
            if outline.scope_of(node, name) is not outline.tree:
                continue
            binders = outline.binders(outline.tree, name)
            if outline.file.imports.get(name, "").startswith("torch."):
                continue
            if outline.path not in self.scene.scripts:  # its main guard does not run on import
                binders = [it for it in binders if _is_imported_with(outline, it, node)]
            is_set = bool(binders) and outline.runs_before(binders[0], node)
            is_set = is_set or (not binders and _is_starred(outline, name))
            if is_set and (own := self._own(outline, ast.Name(name), node)):
                return own
        return None

    def _own_setting(self, outline: Outline, node: ast.AST) -> Device | None:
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

    # ---- New ones

    def _new(self, outline: Outline, node: ast.AST) -> Device:
        scope = self._scope_to_choose_in(outline, node)
        self._needs[outline, scope].append(node)
        name = self._free_name(outline, scope)
        is_best = scope is not outline.tree or self.options[outline].flag is None
        return Device(f"self.{name}" if isinstance(scope, ast.ClassDef) else name, True, is_best)

    def _free_name(self, outline: Outline, scope: ast.AST) -> str:
        if isinstance(scope, ast.ClassDef):
            inside = [it for cls in self.scene.family(scope) for it in ast.walk(cls)]
            own = (it for it in inside if isinstance(it, ast.Attribute))
            taken = {it.attr for it in own if last_name(it.value) == "self"}
            taken |= {it.name for it in inside if isinstance(it, DEFINITIONS)}
        else:
            signatures = (it.arg for it in ast.walk(scope) if isinstance(it, ast.arg))
            taken = {*outline.file.contents(scope).names, *signatures, *outline.file.binders}
        numbered = (f"device_{n}" for n in count(2))
        return next(it for it in chain(_NAMES, numbered) if it not in taken)

    def _scope_to_choose_in(self, outline: Outline, node: ast.AST) -> ast.AST:
        function, cls = outline.function(node), outline.owner(node)
        if outline.path in self.scene.scripts:
            return outline.tree
        if function is None:
            outer = outline.outermost(node, outline.tree)
            return outer if is_main_guard(outer) else outline.tree
        # A module that kept a device would take it along into a checkpoint, or miss a later move.
        is_plain = cls is not None and not self._is_layer(cls) and _constructor(cls)
        return cls if cls is not None and is_plain else function

    def definitions(self) -> Iterator[Change]:
        """Call it once all devices have been asked for."""
        globals_: dict[Outline, tuple[ast.stmt | None, str]] = {}
        for (outline, scope), needs in self._needs.items():
            name = self._free_name(outline, scope)
            if isinstance(scope, ast.Module):
                globals_[outline] = self._global(outline, name, needs)
                continue
            constructor = _constructor(scope) if isinstance(scope, ast.ClassDef) else None
            # A device that is kept for other methods comes first: the constructor may call them.
            users = (outline.outermost(node, scope) for node in needs)
            first = constructor.body[0] if constructor else min(users, key=position)
            choice = self.choice(outline, first)
            target = f"self.{name}" if constructor else name
            line = f"{target} = {choice.torch}.device({choice.best()})"
            yield (Insert(outline.span(first), line),)
        for outline in dict.fromkeys([*globals_, *(outline for outline, _ in self._imports)]):
            yield self._opening(outline, *globals_.get(outline, (None, "")))

    def _global(
        self, outline: Outline, name: str, needs: list[ast.AST]
    ) -> tuple[ast.stmt | None, str]:
        options = self.options[outline]
        masks = [it for it in openings.sets_visible_devices(outline) if not outline.function(it)]
        masks = [outline.outermost(it, outline.tree) for it in masks]
        ready = [it for it in masks if all(outline.runs_before(it, node) for node in needs)]
        anchors = filter(None, (openings.after_imports(outline, needs), options.ready, *ready))
        anchor = max(anchors, key=ends, default=None)
        body = outline.block(anchor) if anchor else outline.tree.body
        following = body[body.index(anchor) + 1 :] if anchor else body
        runs_at = following[0] if following else needs[0]
        choice = self.choice(outline, runs_at)
        early = self._is_early(outline, body[body.index(anchor)] if anchor else body[0])
        choice = replace(choice, early=early and not (anchor in masks[-1:] and len(masks) == 1))
        best = choice.best(options.index)
        if options.flag:
            best = f"{choice.name('cpu')} if {options.flag} else {best}"
        return anchor, f"{name} = {choice.torch}.device({best})"

    def _opening(self, outline: Outline, anchor: ast.stmt | None, line: str) -> Change:
        missing = {name: needs for (it, name), needs in self._imports.items() if it is outline}
        needs = [node for nodes in missing.values() for node in nodes]
        needs += self._needs.get((outline, outline.tree), [])
        lines: dict[ast.stmt | None, list[str]] = defaultdict(list)
        for name in sorted(missing):
            lines[openings.after_imports(outline, needs)].append(f"import {name}")
        if line:
            lines[anchor] += ["", line] if isinstance(anchor, IMPORTS) else [line]
        first = min((outline.outermost(node, outline.tree) for node in needs), key=position)
        return tuple(
            Insert(outline.span(after or first), "\n".join(code), after is not None)
            for after, code in lines.items()
        )


_LAYERS = pytorch.WEIGHTED_LAYERS | pytorch.MODULE_LISTS | pytorch.MODULE_DICTS


def is_a_tensors_device(node: ast.AST | None) -> bool:
    """`x.device`, as opposed to a setting such as `args.device`."""
    if not isinstance(node, ast.Attribute) or node.attr != "device":
        return False
    return not guesses.SETTINGS_NAME.fullmatch(last_name(node.value))


def _constructor(cls: ast.ClassDef | None) -> Definition | None:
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
