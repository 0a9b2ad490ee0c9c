"""Streams and events. Emulated work is done at once, so there is never anything to wait for."""

from __future__ import annotations

import time
from functools import cache
from typing import Any

import torch

from .. import versions
from ..machine import device_at, machine
from .without_cuda import require_cuda


class AnyEvent:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._time = time.perf_counter()

    def record(self, stream: AnyStream | None = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end_event: AnyEvent) -> float:
        return (end_event._time - self._time) * 1000

    def query(self) -> bool:
        return True

    def wait(self, stream: AnyStream | None = None) -> None:
        pass

    def synchronize(self) -> None:
        pass


class Event(AnyEvent):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        require_cuda("Event")
        super().__init__()


class AnyStream:
    cuda_stream = 0
    stream_id = 0

    def __init__(self, device: Any = None, priority: int = 0, **kwargs: Any) -> None:
        place = None if device is None else machine.place(device)
        self.device_index = machine.claim_own() if place is None else place
        self.device = device_at(self.device_index)
        self.priority = priority

    def __enter__(self) -> AnyStream:
        self._previous = current_stream(self.device_index), current_stream()
        set_stream(self)
        return self

    def __exit__(self, *error: object) -> None:
        for previous in self._previous:  # the second also restores the current device
            set_stream(previous)

    def record_event(self, event: AnyEvent | None = None) -> AnyEvent:
        event = event or (Event if machine.has_cuda() else AnyEvent)()
        event.record(self)
        return event

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def wait_event(self, event: AnyEvent) -> None:
        pass

    def wait_stream(self, stream: AnyStream) -> None:
        pass

    def synchronize(self) -> None:
        pass


class Stream(AnyStream):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        require_cuda("Stream")
        with machine.forgiven():
            super().__init__(*args, **kwargs)


@cache
def _default_on(place: int, is_cuda: bool) -> AnyStream:
    return Stream(place) if is_cuda else AnyStream()


def default_stream(device: Any = None) -> AnyStream:
    index = None if machine.is_mac else torch.cuda._get_device_index(device, optional=True)  # type: ignore[attr-defined]
    return _default_on(machine.claim_own(index), machine.has_cuda())


def current_stream(device: Any = None) -> AnyStream:
    default = default_stream(device)
    chosen: AnyStream = vars(machine.current).get(f"stream{default.device_index}", default)
    return chosen


def set_stream(stream: AnyStream | None) -> None:
    if stream is not None:
        machine.current.index = max(stream.device_index, 0)
        setattr(machine.current, f"stream{stream.device_index}", stream)


def _on_accelerator(original: Any, of_cuda: type) -> type:
    """`torch.Stream` or `torch.Event`, which is the GPU's unless it is given another device."""
    of_any = of_cuda.__bases__[0]

    class Either(type(original)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            device = args[0] if args else kwargs.get("device")
            kind = machine.backend.name if device is None else torch.device(device).type
            on_gpu = machine.count() if device is None else kind in ("cuda", machine.backend.name)
            emulated = of_cuda if kind == "cuda" else of_any
            if cls is not stand_in:
                return super().__call__(*args, **kwargs)
            return (emulated if on_gpu and "stream_id" not in kwargs else original)(*args, **kwargs)

        def __instancecheck__(cls, value: object) -> bool:
            return issubclass(type(value), cls)

        def __subclasscheck__(cls, kind: type) -> bool:
            if cls is not stand_in:
                return bool(super().__subclasscheck__(kind))
            return issubclass(kind, (original, of_any))

    stand_in: type = Either(original.__name__, (original,), {"__module__": "torch"})
    return stand_in


def install() -> None:
    versions.register_stream_types(Stream, Event)
    for emulated in (Stream, Event):
        if original := getattr(torch, emulated.__name__, None):
            setattr(torch, emulated.__name__, _on_accelerator(original, emulated))
