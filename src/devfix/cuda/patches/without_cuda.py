"""The parts of `torch.cuda` that fail on a machine without CUDA, each as one fault."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ..backends import CPU
from ..faults import Fault
from ..machine import BUILT_FOR, machine, no_cuda


def _no_binding(name: str) -> tuple[type[Exception], str]:
    return AttributeError, f"module 'torch._C' has no attribute '_cuda_{name}'"


_DUMMY = "Tried to instantiate dummy base class "

# What a build without CUDA raises; None where that is its usual error.
NEEDS_CUDA: dict[str, tuple[type[Exception], str] | None] = {
    **dict.fromkeys(("synchronize", "mem_get_info", "ipc_collect", "set_sync_debug_mode")),
    **dict.fromkeys(("set_per_process_memory_fraction", "current_stream", "default_stream")),
    "set_device": _no_binding("setDevice"),
    "reset_peak_memory_stats": _no_binding("resetPeakMemoryStats"),
    "reset_accumulated_memory_stats": _no_binding("resetAccumulatedMemoryStats"),
    "memory_summary": (KeyError, "allocated_bytes.all.current"),
    "Event": (RuntimeError, _DUMMY + "Event"),
    "Stream": (RuntimeError, "torch.cuda.Stream requires CUDA support"),
}
# Once forgiven, they have nothing left to do.
_ONLY_EFFECTS = ("synchronize", "set_device")


def require_cuda(name: str) -> None:
    """Fail as `torch.cuda.NAME` does if there is no CUDA."""
    if machine.has_cuda():
        return
    special = NEEDS_CUDA[name] if BUILT_FOR is None or machine.is_mac else None
    error = no_cuda() if special is None else special[0](special[1])
    machine.fail(Fault("missing", error, place=0, operation=f"torch.cuda.{name}"))


def _requiring_cuda(name: str, function: Any) -> Any:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if machine.has_cuda():
            return function(*args, **kwargs)
        if name == "set_device" and _index(*args, **kwargs) <= CPU:
            return None
        require_cuda(name)
        if name in _ONLY_EFFECTS:
            return None
        with machine.forgiven():
            return function(*args, **kwargs)

    return call


def _index(device: Any) -> int:
    index: int = torch.cuda._get_device_index(device)  # type: ignore[attr-defined]
    return index


def install() -> None:
    for name in NEEDS_CUDA:
        if not isinstance(function := getattr(torch.cuda, name), type):
            for module in (torch.cuda, torch.cuda.memory):
                if hasattr(module, name):
                    setattr(module, name, _requiring_cuda(name, function))
