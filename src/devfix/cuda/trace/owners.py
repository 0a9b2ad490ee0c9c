"""Finds the module that holds a stray tensor, and why a move did not take it along."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from torch import Tensor, nn

from ..backends import CPU
from ..tags import storage_of
from .describing import attributes, describe, is_a, items_of, moves_more_than_weights, weights
from .records import record_of
from .stacks import Json, stack_of


def _members(value: Any) -> Iterator[Any]:
    """The value, or what a plain container holds."""
    items = items_of(value)
    if items is None:
        yield value
    for item in items or ():
        yield from _members(item) if item is not value else ()


def _is_left_on_cpu(module: nn.Module) -> bool:
    on_cpu = all(storage_of(tensor)._place == CPU for tensor in weights(module))
    return on_cpu and not record_of(module).moved


class ModuleTree:
    """The modules that can be reached from some values, each with the one that holds it."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.modules: dict[int, nn.Module] = {}
        self._parents: dict[int, tuple[nn.Module, str]] = {}
        for value in values:
            if is_a(value, nn.Module):
                self._add(value)

    def _add(self, module: nn.Module) -> None:
        if id(module) in self.modules:
            return
        self.modules[id(module)] = module
        for name, value in attributes(module).items():
            for child in _members(value):
                if is_a(child, nn.Module):
                    self._parents.setdefault(id(child), (module, name))
                    self._add(child)

    def owner_of(self, stray: Tensor) -> Json | None:
        storage = storage_of(stray)
        held = [
            (module, name, storage_of(tensor))
            for module in self.modules.values()
            for name, value in attributes(module).items()
            for tensor in _members(value)
            if is_a(tensor, Tensor)
        ]
        # What is computed from a tensor has other memory, but the same origin.
        matches = [entry for entry in held if entry[2] is storage] or [
            entry
            for entry in held
            if storage._origin is not None and entry[2]._origin is storage._origin
        ]
        if not matches or storage._place != CPU:
            return None
        module, name, _ = matches[0]
        registered = name in module._parameters or name in module._buffers
        would_follow = registered or moves_more_than_weights(module)
        if would_follow and _is_left_on_cpu(module):
            return self.left_behind(module)
        return {
            "attribute": name,
            "registered": registered,
            "contained": not is_a(attributes(module)[name], Tensor),
            "holder_moved": not _is_left_on_cpu(module),
            "stored": stack_of(record_of(module).stored.get(name)),
        }

    def left_behind(self, module: nn.Module) -> Json:
        """The outermost module around this one that is wholly on the CPU, and what holds it."""
        climbed = {id(module)}
        parent, name = self._parents.get(id(module), (None, ""))
        while parent is not None and id(parent) not in climbed and _is_left_on_cpu(parent):
            module = parent
            climbed.add(id(module))
            parent, name = self._parents.get(id(module), (None, ""))
        owner = {"module": describe(module), "built": stack_of(record_of(module).built)}
        if parent is None or id(parent) in climbed:
            return owner
        return {
            **owner,
            "attribute": name,
            "registered": name in parent._modules,
            "contained": name not in parent._modules,
            "holder_moved": record_of(parent).moved,
            "stored": stack_of(record_of(parent).stored.get(name)),
        }
