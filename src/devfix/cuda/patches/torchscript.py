"""TorchScript, whose calls, writer and reader are C++ and see only the CPU."""

from __future__ import annotations

import io
import pickletools
import struct
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

from ..autograd.backward_pass import followed
from ..backends import CPU
from ..machine import HOST, device_at, machine, name_of
from ..precision import autocast
from ..tags import is_on_gpu, place_of, tensors_in
from .storages import instead_of

_load: Any = torch.jit.load
_Module: Any = torch._C.ScriptModule
_save, _save_to_buffer = _Module.save, _Module.save_to_buffer
# The record of an archive that holds the module's tensors, each with the name of its device.
_TENSORS = "data.pkl"


def _follow_calls(script: Any) -> None:
    call = script.__call__

    def __call__(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        if autocast.may_apply() and any(map(is_on_gpu, tensors_in(given))):
            return followed(given, autocast.on_gpu, call, self, *args, **kwargs)
        return followed(given, call, self, *args, **kwargs)

    script.__call__ = __call__


def _locations(pickled: bytes) -> Iterator[tuple[int, int, str]]:
    """Where each storage's device is written, and that device."""
    memo: dict[Any, Any] = {}
    values: list[tuple[int, int, Any]] = []
    for (code, value, start), (_, _, end) in pairwise(pickletools.genops(pickled)):
        if code.name.endswith("BINPUT"):
            memo[value] = values[-1][2]
            continue
        if code.name == "BINPERSID":  # after ("storage", type, key, device, size)
            yield values[-3]
        values.append(
            (start or 0, end or 0, memo[value] if code.name.endswith("BINGET") else value)
        )


def _place_of_module(module: Any) -> int:
    """The one GPU that a module's tensors are on, else the CPU."""
    places = set(_places_in(module))
    return places.pop() if len(places) == 1 else CPU


def _places_in(module: Any) -> Iterator[int]:
    tables: Any = torch._C.ParameterDict(module), torch._C.BufferDict(module)
    for table in tables:
        yield from (place_of(tensor) for _, tensor in table.items() if tensor is not None)
    for _, child in torch._C.ModuleDict(module).items():
        yield from _places_in(child)


def _to_buffer(module: Any, *args: Any, **kwargs: Any) -> bytes:
    archive: bytes = _save_to_buffer(module, *args, **kwargs)
    place = _place_of_module(module)
    if place == CPU:
        return archive
    name = name_of(place).encode()
    copy = io.BytesIO()
    reader: Any = torch._C.PyTorchFileReader(io.BytesIO(archive))
    writer: Any = torch._C.PyTorchFileWriter(copy)
    for record in reader.get_all_records():
        data = reader.get_record(record)
        if record == _TENSORS:
            for start, end, _ in reversed([*_locations(data)]):
                data = data[:start] + b"X" + struct.pack("<I", len(name)) + name + data[end:]
        if record != ".data/serialization_id":  # the writer adds its own
            writer.write_record(record, data, len(data))
    writer.write_end_of_file()
    return copy.getvalue()


def _to_file(module: Any, filename: str, *args: Any, **kwargs: Any) -> None:
    if _place_of_module(module) == CPU:
        _save(module, filename, *args, **kwargs)
    else:
        Path(filename).write_bytes(_to_buffer(module, *args, **kwargs))


def _saved_device(archive: bytes) -> str:
    reader: Any = torch._C.PyTorchFileReader(io.BytesIO(archive))
    devices = {device for _, _, device in _locations(reader.get_record(_TENSORS))}
    if len(devices) > 1:
        machine.notice("a TorchScript module saved from several devices is put on one of them")
    return max(devices, default="cpu")


def _load_script(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    if map_location is not None and machine.place(map_location) is None:
        return _load(f, map_location, *args, **kwargs)
    start = f.tell() if hasattr(f, "read") else None
    module = _load(f, HOST, *args, **kwargs)
    if map_location is None:
        if start is not None:
            f.seek(start)
        map_location = _saved_device(Path(f).read_bytes() if start is None else f.read())
        if (other := instead_of(map_location)) is not None:
            map_location = device_at(other)
    place = machine.place(map_location)
    return module if place in (CPU, None) else module.to(device_at(place))


def install() -> None:
    for script in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        _follow_calls(script)
    _Module.save, _Module.save_to_buffer = _to_file, _to_buffer
    torch.jit.load = _load_script
