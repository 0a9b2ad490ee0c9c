"""`torch.cuda` and `torch.accelerator`, answered by the emulated machine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils._device import DeviceContext

from ..backends import GPU_MEMORY_BYTES
from ..dispatch.function_mode import is_on
from ..machine import BUILT_FOR, machine
from . import streams

# What a build without CUDA claims while it has emulated GPUs.
_CUDA_RELEASE, _CUDNN_RELEASE = "12.8", 91002


def _start() -> None:
    machine.claim()


def _current_device() -> int:
    return max(machine.claim(), 0)


def _exchange_device(index: int | None) -> int:
    if index is None or index < 0:  # with no GPU, torch finds no current one
        return -1
    previous = machine.current.index
    machine.current.index = max(machine.claim(index), 0)
    return previous


def _exchange_accelerator(index: int) -> int:
    return 0 if machine.is_mac else _exchange_device(index)


def _accelerator() -> torch.device | None:
    return torch.device(machine.backend.name) if machine.installed_gpus else None


def _properties(index: int) -> SimpleNamespace:
    return SimpleNamespace(
        name="Emulated GPU",
        major=8,
        minor=0,
        total_memory=GPU_MEMORY_BYTES,
        multi_processor_count=1,
        max_threads_per_multi_processor=2048,
        max_threads_per_block=1024,
        regs_per_multiprocessor=65536,
        shared_memory_per_block=48 * 2**10,
        shared_memory_per_block_optin=48 * 2**10,
        shared_memory_per_multiprocessor=48 * 2**10,
        L2_cache_size=40 * 2**20,
        clock_rate=1_000_000,
        memory_clock_rate=1_000_000,
        memory_bus_width=512,
        pci_bus_id=index,
        pci_device_id=0,
        pci_domain_id=0,
        warp_size=32,
        is_integrated=0,
        is_multi_gpu_board=0,
        gcnArchName="",
        uuid=f"emulated-{index}",
    )


def _call_now(callback: Callable[[], None], **kwargs: Any) -> None:
    """Seeding is queued until CUDA starts, so it must neither start it nor fail without it."""
    if machine.has_cuda() and not machine.bad_fork:
        callback()


def _answer(value: object) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def _no_statistics(*args: Any, **kwargs: Any) -> dict[str, int]:
    return defaultdict(int)


_CUDA: dict[str, Any] = {
    "is_available": lambda: not machine.is_mac and machine.available(),
    "device_count": lambda: machine.cuda_count(),
    "current_device": _current_device,
    "_lazy_init": _start,
    "_lazy_call": _call_now,
    "_is_in_bad_fork": lambda: machine.bad_fork,
    "_exchange_device": _exchange_device,
    "_maybe_exchange_device": _exchange_device,
    "_get_device_properties": _properties,
    "Stream": streams.Stream,
    "Event": streams.Event,
    "current_stream": streams.current_stream,
    "default_stream": streams.default_stream,
    "set_stream": streams.set_stream,
    "is_current_stream_capturing": _answer(False),
    "can_device_access_peer": _answer(True),
    "mem_get_info": _answer((GPU_MEMORY_BYTES, GPU_MEMORY_BYTES)),
    "memory_stats": _no_statistics,
    "memory_stats_as_nested_dict": _no_statistics,
    "memory_summary": _answer("Emulated CUDA keeps no memory statistics."),
    "memory_snapshot": lambda *args: [],
    **dict.fromkeys(("utilization", "memory_usage", "get_sync_debug_mode"), _answer(0)),
    **dict.fromkeys(
        (
            "empty_cache",
            "ipc_collect",
            "reset_accumulated_memory_stats",
            "reset_peak_memory_stats",
            "set_per_process_memory_fraction",
            "set_sync_debug_mode",
            "_sleep",
        ),
        _answer(None),
    ),
}

_BINDINGS: dict[str, Any] = {
    "_cuda_setDevice": _exchange_device,
    "_cuda_synchronize": _answer(None),
    "_cuda_clearCublasWorkspaces": _answer(None),
    "_accelerator_getAccelerator": _accelerator,
    "_accelerator_getDeviceIndex": lambda: max(machine.claim_own(), 0),
    "_accelerator_setDeviceIndex": _exchange_accelerator,
    "_accelerator_exchangeDevice": _exchange_accelerator,
    "_accelerator_maybeExchangeDevice": _exchange_accelerator,
    "_accelerator_getStream": streams.current_stream,
    "_accelerator_setStream": streams.set_stream,
    "_accelerator_synchronizeDevice": _answer(None),
    "_accelerator_isAllocatorInitialized": _answer(False),
    "_accelerator_resetPeakStats": _answer(None),
    "_accelerator_resetAccumulatedStats": _answer(None),
    "_accelerator_getMemoryInfo": _answer((GPU_MEMORY_BYTES, GPU_MEMORY_BYTES)),
    "_get_accelerator": lambda *args: _accelerator() or torch.device("cpu"),
}

# torch's compiler imports these wherever it is told that the build has CUDA.
_IMPORTED_IF_BUILT = {
    "_cuda_CUDAAllocator_AllocatorState": SimpleNamespace,
    "_set_cached_tensors_enabled": _answer(None),
}


def _is_built() -> bool:
    return torch.version.cuda is not None


def _has_cuda_gpus() -> bool:
    return bool(machine.installed_gpus) and not machine.is_mac


def reset() -> None:
    claimed = BUILT_FOR or (_CUDA_RELEASE if machine.installed_gpus else None)
    torch.version.cuda = None if machine.is_mac else claimed


def install() -> None:
    for name, value in _CUDA.items():
        # The submodules hold references of their own.
        for module in (torch.cuda, torch.cuda.memory, torch.cuda.random, torch.cuda.streams):
            if module is torch.cuda or hasattr(module, name):
                setattr(module, name, value)
    torch.cuda.random.current_device = lambda: machine.current.index  # type: ignore[attr-defined]
    for name, value in _BINDINGS.items():
        setattr(torch._C, name, value)
    for name, value in _IMPORTED_IF_BUILT.items():
        vars(torch._C).setdefault(name, value)
    for name in ("range_push", "range_pop", "range_start", "range_end", "mark"):
        setattr(torch.cuda.nvtx, name, _answer(0))
    # Argument parsing comes before the function mode, and would refuse an emulated stream.
    torch.Tensor.record_stream = _answer(None)  # type: ignore[method-assign]
    torch.backends.cudnn.is_acceptable = _answer(False)
    torch.backends.cudnn.version = lambda: _CUDNN_RELEASE if _has_cuda_gpus() else None
    torch.backends.cudnn.is_available = torch.backends.cuda.is_built = _is_built

    add_default = DeviceContext.__torch_function__

    def skip_gpu(mode: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """The default device's mode may lie beneath ours, where a GPU is the real thing."""
        if mode.device.type in ("cuda", machine.backend.name) and not is_on():
            return func(*args, **(kwargs or {}))
        return add_default(mode, func, types, args, kwargs)  # type: ignore[no-untyped-call]

    DeviceContext.__torch_function__ = skip_gpu  # type: ignore[method-assign]
