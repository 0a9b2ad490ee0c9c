"""Streams and events. Emulated work is done at once, so there is never anything to wait for."""

from __future__ import annotations

import time
from functools import cache
from typing import Any

import torch

from . import versions
from .machine import device_at, machine


class Event:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._time = time.perf_counter()

    def record(self, stream: Stream | None = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end_event: Event) -> float:
        return (end_event._time - self._time) * 1000

    def query(self) -> bool:
        return True

    def wait(self, stream: Stream | None = None) -> None:
        pass

    def synchronize(self) -> None:
        pass


class Stream:
    cuda_stream = 0
    stream_id = 0

    def __init__(self, device: Any = None, priority: int = 0, **kwargs: Any) -> None:
        place = machine.place("cuda" if device is None else device)
        self.device_index = machine.claim() if place is None else place
        self.device = device_at(self.device_index)
        self.priority = priority

    def __enter__(self) -> Stream:
        self._previous = current_stream(self.device_index)
        set_stream(self)
        return self

    def __exit__(self, *error: object) -> None:
        set_stream(self._previous)

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def wait_event(self, event: Event) -> None:
        pass

    def wait_stream(self, stream: Stream) -> None:
        pass

    def synchronize(self) -> None:
        pass


_default_on = cache(Stream)


def default_stream(device: Any = None) -> Stream:
    return _default_on(machine.claim(torch.cuda._get_device_index(device, optional=True)))  # type: ignore[attr-defined]


def current_stream(device: Any = None) -> Stream:
    default = default_stream(device)
    chosen: Stream = vars(machine.current).get(f"stream{default.device_index}", default)
    return chosen


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        machine.current.index = max(stream.device_index, 0)
        setattr(machine.current, f"stream{stream.device_index}", stream)


def _on_accelerator(original: Any, emulated: type) -> type:
    """`torch.Stream` or `torch.Event`, which is CUDA's unless it is given another device."""

    class Either(type(original)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            device = args[0] if args else kwargs.get("device")
            on_gpu = machine.count() if device is None else torch.device(device).type == "cuda"
            if cls is not stand_in:
                return super().__call__(*args, **kwargs)
            return (emulated if on_gpu and "stream_id" not in kwargs else original)(*args, **kwargs)

        def __instancecheck__(cls, value: object) -> bool:
            return issubclass(type(value), cls)

        def __subclasscheck__(cls, kind: type) -> bool:
            if cls is not stand_in:
                return bool(super().__subclasscheck__(kind))
            return issubclass(kind, (original, emulated))

    stand_in: type = Either(original.__name__, (original,), {"__module__": "torch"})
    return stand_in


def install() -> None:
    versions.register_stream_types(Stream, Event)
    for emulated in (Stream, Event):
        if original := getattr(torch, emulated.__name__, None):
            setattr(torch, emulated.__name__, _on_accelerator(original, emulated))
