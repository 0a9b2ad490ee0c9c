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

from devfix.analysis.index.syntax import (
    DEFINITIONS,
    IMPORTS,
    decorators,
    is_main_guard,
    last_name,
)
from devfix.data.edits import Insert
from devfix.libraries import portability, pytorch
from devfix.port import preamble
from devfix.port.choice import Choice
from devfix.port.draft import Change
from devfix.port.outline import Outline, ends, position
from devfix.port.own_devices import Device, OwnDevices, constructor_of
from devfix.port.snapshot import Snapshot

# Gives expressions for the device of something at hand that is on the program's device.
Followers = Callable[[Outline, ast.AST], Sequence[str]]

_NAMES = ("device", "torch_device", "compute_device")
_LAYERS = pytorch.WEIGHTED_LAYERS | pytorch.MODULE_LISTS | pytorch.MODULE_DICTS


@dataclass(frozen=True)
class Options:
    """The settings of a script that its device is to heed, and the line that they are ready by."""

    index: str | None = None
    flag: str | None = None
    ready: ast.stmt | None = None


def is_scripted(outline: Outline, node: ast.AST) -> bool:
    return any("script" in decorators(scope) for scope in outline.scopes(node))


class Namer:
    def __init__(self, snapshot: Snapshot, followers: Followers, has_own: bool = False) -> None:
        """If the program `has_own` device, anything that follows that is better than a second."""
        self.snapshot, self._followers, self._has_own = snapshot, followers, has_own
        self.own = OwnDevices(snapshot)
        self.options: dict[Outline, Options] = defaultdict(Options)
        self._imports: dict[tuple[Outline, str], list[ast.AST]] = defaultdict(list)
        # By the scope that is to define a device, the nodes that use it.
        self._needs: dict[tuple[Outline, ast.AST], list[ast.AST]] = defaultdict(list)

    def module(self, outline: Outline, name: str, node: ast.AST) -> str:
        if alias := preamble.imported_as(outline, name, node):
            return alias
        alias = preamble.name_to_import_as(outline, name, node)
        is_starred = "*" in outline.file.binders and any(
            isinstance(it, ast.Name) and it.id == alias and it in outline.parents
            for it in ast.walk(outline.statement(node))
        )
        if not is_starred:
            self._imports[outline, name if alias == name else f"{name} as {alias}"].append(node)
        return alias

    def choice(self, outline: Outline, node: ast.AST, at_start: bool = False) -> Choice:
        """`at_start` is for code that may run before the program has set itself up."""
        early = at_start and self._is_early(outline, outline.statement(node))
        torch = self.module(outline, "torch", node)
        return Choice(outline, torch, self.snapshot.uses_mps(outline), early)

    def _is_early(self, outline: Outline, statement: ast.stmt) -> bool:
        for other in self.snapshot.outlines.values():
            if other.file.imports_any(*portability.FORKING_PACKAGES):
                return True
            for setter in preamble.sets_visible_devices(other):
                is_beside = other is outline and other.function(setter) is other.function(statement)
                is_own_program = other is outline or outline.path not in self.snapshot.scripts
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
        if own := self.own.local(outline, node):
            return own
        if (outline, outline.owner(node)) in self._needs:
            return self._new(outline, node)
        if own := self.own.attribute(outline, node):
            return own
        own = self.own.of_the_file(outline, node)
        if not in_layer and (own or outline.path in self.snapshot.scripts):
            own = own or self.own.setting(outline, node)
            followed = self._followers(outline, node) if self._has_own and not own else ()
            return own or (Device(followed[0]) if followed else self._new(outline, node))
        if (outline, outline.function(node)) in self._needs:
            return self._new(outline, node)
        if outline.function(node) and (followed := self._followers(outline, node)):
            return Device(followed[0])
        return own or self.own.setting(outline, node)

    def is_in_layer(self, outline: Outline, node: ast.AST) -> bool:
        return is_scripted(outline, node) or self._is_layer(outline.owner(node))

    def _is_layer(self, cls: ast.ClassDef | None) -> bool:
        lineage = self.snapshot.ancestry(cls) if cls else []
        bases = [last_name(base) for it in lineage for base in it.bases]
        members = [getattr(member, "name", "") for it in lineage if it.bases for member in it.body]
        is_torchs = any(base.endswith("Module") or pytorch.NN + base in _LAYERS for base in bases)
        return is_torchs or "forward" in members

    def _new(self, outline: Outline, node: ast.AST) -> Device:
        scope = self._scope_to_choose_in(outline, node)
        self._needs[outline, scope].append(node)
        name = self._free_name(outline, scope)
        is_best = scope is not outline.tree or self.options[outline].flag is None
        return Device(f"self.{name}" if isinstance(scope, ast.ClassDef) else name, True, is_best)

    def _free_name(self, outline: Outline, scope: ast.AST) -> str:
        if isinstance(scope, ast.ClassDef):
            inside = [it for cls in self.snapshot.family(scope) for it in ast.walk(cls)]
            own = (it for it in inside if isinstance(it, ast.Attribute))
            taken = {it.attr for it in own if last_name(it.value) == "self"}
            taken |= {it.name for it in inside if isinstance(it, DEFINITIONS)}
        else:
            signatures = (it.arg for it in ast.walk(scope) if isinstance(it, ast.arg))
            taken = {*outline.file.contents(scope).names, *signatures, *outline.file.binders}
            taken |= self._shared_globals(outline) if scope is outline.tree else set()
        numbered = (f"device_{n}" for n in count(2))
        return next(it for it in chain(_NAMES, numbered) if it not in taken)

    def _shared_globals(self, outline: Outline) -> set[str]:
        """Those that `import *` could put in place of a new global of this file, or lose to it."""

        def takes_all(importer: Outline, other: Outline) -> bool:
            imports = self.snapshot.imports_of(importer)
            return "*" in importer.file.binders and other.path in imports

        others = self.snapshot.outlines.values()
        linked = (it for it in others if takes_all(outline, it) or takes_all(it, outline))
        return {name for it in linked for name in it.file.binders}

    def _scope_to_choose_in(self, outline: Outline, node: ast.AST) -> ast.AST:
        function, cls = outline.function(node), outline.owner(node)
        if outline.path in self.snapshot.scripts:
            return outline.tree
        if function is None:
            outer = outline.outermost(node, outline.tree)
            return outer if is_main_guard(outer) else outline.tree
        return cls if cls is not None and self._can_keep_a_device(cls) else function

    def _can_keep_a_device(self, cls: ast.ClassDef) -> bool:
        """A module would take it along into a checkpoint, or miss a later move.

        An heir's constructor may not call this one, or only after the method that needs the device.
        """
        constructors = [it for it in self.snapshot.heirs(cls) if constructor_of(it)]
        is_plain = not self._is_layer(cls) and not cls.decorator_list
        return (
            is_plain
            and constructors == [cls]
            and not self.snapshot.mentions(*portability.ATTRIBUTE_WORDS)
        )

    def definitions(self) -> Iterator[Change]:
        """Call it once all devices have been asked for."""
        globals_: dict[Outline, tuple[ast.stmt | None, str]] = {}
        for (outline, scope), needs in self._needs.items():
            name = self._free_name(outline, scope)
            if isinstance(scope, ast.Module):
                globals_[outline] = self._global(outline, name, needs)
                continue
            constructor = constructor_of(scope) if isinstance(scope, ast.ClassDef) else None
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
        masks = [it for it in preamble.sets_visible_devices(outline) if not outline.function(it)]
        masks = [outline.outermost(it, outline.tree) for it in masks]
        ready = [it for it in masks if all(outline.runs_before(it, node) for node in needs)]
        anchors = filter(None, (preamble.after_imports(outline, needs), options.ready, *ready))
        anchor = max(anchors, key=ends, default=None)
        body = outline.block(anchor) if anchor else outline.tree.body
        following = body[body.index(anchor) + 1 :] if anchor else body
        runs_at = following[0] if following else outline.outermost(needs[0], outline.tree)
        choice = self.choice(outline, runs_at)
        early = self._is_early(outline, anchor or body[0])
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
            lines[preamble.after_imports(outline, needs)].append(f"import {name}")
        if line:
            lines[anchor] += ["", line] if isinstance(anchor, IMPORTS) else [line]
        first = min((outline.outermost(node, outline.tree) for node in needs), key=position)
        return tuple(
            Insert(outline.span(after or first), "\n".join(code), after is not None)
            for after, code in lines.items()
        )
