"""DLPack, by which a tensor's memory is handed to another library."""

from __future__ import annotations

import functools
import sys
from typing import Any

import torch
import torch.utils.dlpack

from ..faults import Fault
from ..machine import machine
from ..tags import is_on_gpu

_to_torch: Any = torch.utils.dlpack.from_dlpack


@functools.wraps(_to_torch)
def _from_dlpack(source: Any, **options: Any) -> Any:
    if not is_on_gpu(source):
        return _to_torch(source, **options)
    device = options.get("device") or source.device
    return source.detach().to(device, copy=bool(options.get("copy")))


def _guard_numpy(numpy: Any) -> None:
    to_numpy = numpy.from_dlpack

    @functools.wraps(to_numpy)
    def from_dlpack(source: Any, /, **options: Any) -> Any:
        if not is_on_gpu(source):
            return to_numpy(source, **options)
        if options.get("device") is None:
            error = RuntimeError("Unsupported device in DLTensor.")
            machine.fail(Fault("numpy", error, [source], operation="from_dlpack"))
        return to_numpy(source.cpu(), **options)

    numpy.from_dlpack = from_dlpack


def install() -> None:
    for module in (torch, torch.utils.dlpack):
        vars(module)["from_dlpack"] = _from_dlpack
    if hasattr(numpy := sys.modules.get("numpy"), "from_dlpack"):  # torch imports it if it can
        _guard_numpy(numpy)
