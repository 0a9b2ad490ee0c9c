"""Puts values on the GPU as a user would have: tensors, modules, and what has a `to` of its own."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor, nn

from ..backends import CPU
from ..dispatch.function_mode import emulating
from ..machine import device_at, machine
from ..tags import is_wrapper, storage_of
from ..trace.describing import attributes, is_a, items_of, moves_more_than_weights, weights
from ..trace.owners import ModuleTree
from ..trace.records import record_of
from ..trace.stacks import frames, runs_method

_DEEPEST = 4
_CONSTRUCTORS = ("__init__", "__post_init__", "__setstate__", "__new__")
_PLAIN = frozenset({int, float, bool, str, bytes, type(None), torch.dtype, torch.device})


class _State(threading.local):
    # While a `to` of the library's is being called, in which a move only changes the tag.
    retagging = False


class Mover:
    """Its methods expect the function mode to be off."""

    def __init__(self, target: int) -> None:
        self.target = target
        self.state = _State()
        # Since it was last cleared, a test has had a tensor on a GPU.
        self.used_gpu = False
        self._is_stopped = False

    def stop(self) -> None:
        self._is_stopped = True

    def promote(self, tensor: Tensor) -> None:
        storage = storage_of(tensor)
        if storage._place == CPU:
            if self._is_stopped or not tensor.is_cpu or tensor.is_quantized or is_wrapper(tensor):
                return
            storage._place, storage._origin = machine.claim(self.target), None
        self.used_gpu = True

    def promote_all(self, values: Iterable[Any], spare: Callable[[Any], bool]) -> list[Any]:
        """Gives the objects that were moved by their own `to`."""
        moved = []
        for value in _movable(values, _DEEPEST):
            if self._is_stopped or spare(value):
                continue
            if is_a(value, Tensor):
                self.promote(value)
            elif self._needs_move(value) and not is_being_built(value):
                self._move(value)
                moved.append(value)
        return moved

    def _needs_move(self, value: Any) -> bool:
        if not is_a(value, nn.Module):
            return any(storage_of(tensor)._place == CPU for tensor in held_by(value))
        places = {storage_of(tensor)._place for tensor in weights(value) if tensor.is_cpu}
        self.used_gpu = self.used_gpu or bool(places)
        if CPU in places or record_of(value).moved:
            return CPU in places
        # Nobody moves a loss or a transform, unless it has state that it moves itself.
        parts = ModuleTree([value]).modules.values()
        return any(
            moves_more_than_weights(part) or next(weights(part), None) is not None for part in parts
        )

    def _move(self, value: Any) -> None:
        self.state.retagging = True
        try:
            # A `to` that fails here is not one that the test calls, so it is no finding.
            with suppress(Exception), torch._C._EnableTorchFunction(), emulating():
                value.to(device_at(self.target))
        finally:
            self.state.retagging = False
        for tensor in weights(value) if is_a(value, nn.Module) else ():
            self.promote(tensor)


def has_own_move(value: Any) -> bool:
    method = next((vars(it)["to"] for it in type(value).__mro__ if "to" in vars(it)), None)
    return is_a(method, FunctionType) and method is not nn.Module.to


def is_being_built(value: Any) -> bool:
    return any(runs_method(frame, value, _CONSTRUCTORS) for frame in frames())


def _movable(values: Iterable[Any], depth: int) -> Iterator[Any]:
    for value in values:
        if type(value) in _PLAIN:
            continue
        if is_a(value, (Tensor, nn.Module)) or has_own_move(value):
            yield value
        elif is_a(value, MethodType):
            yield from _movable([value.__self__], 0)
        elif depth:
            yield from _movable(items_of(value) or (), depth - 1)


def held_by(value: Any, depth: int = _DEEPEST) -> Iterator[Tensor]:
    """The tensors in an object's attributes or a collection's items."""
    if is_a(value, Tensor):
        yield value
    elif depth and type(value) not in _PLAIN and not is_a(value, (type, type(torch))):
        for inner in (*(items_of(value) or ()), *attributes(value).values()):
            yield from held_by(inner, depth - 1)
