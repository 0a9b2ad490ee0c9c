"""`torch.mps` and `torch.backends.mps`. Only an emulated Mac has MPS, whatever the real machine."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from .. import NotEmulated
from ..backends import GPU_MEMORY_BYTES
from ..dispatch import function_mode
from ..machine import machine
from ..patches import generators, streams
from . import fallback, float64, missing_operators

_MACOS = (15, 0)

# What each of torch's bindings answers.
_ANSWERS: dict[str, object] = {
    **dict.fromkeys(("deviceSynchronize", "emptyCache", "setMemoryFraction")),
    **dict.fromkeys(("profilerStartTrace", "profilerStopTrace")),
    **dict.fromkeys(("currentAllocatedMemory", "driverAllocatedMemory"), 0),
    **dict.fromkeys(("isCaptureEnabled", "isCapturing"), False),
    "recommendedMaxMemory": GPU_MEMORY_BYTES,
    "get_name": "Emulated MPS",
    "get_core_count": 1,
}


def _only_on_mac(answer: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if not machine.is_mac:
            raise RuntimeError("Cannot execute this without MPS backend.")
        return answer(*args, **kwargs)

    return call


def _no_shaders(*args: Any) -> Any:
    raise NotEmulated("Metal shaders are not emulated: this needs a real Mac")


def is_available() -> bool:
    asker = sys._getframe(1).f_globals.get("__name__", "")
    if asker.partition(".")[0] != "torch":
        machine.ask_for_mps()
    return machine.is_mac


def install() -> None:
    bindings: dict[str, Callable[..., Any]] = {
        **{name: lambda *args, answer=answer: answer for name, answer in _ANSWERS.items()},
        "get_default_generator": lambda: generators.defaults[0],
        "compileShader": _no_shaders,
    }
    for name, answer in bindings.items():
        setattr(torch._C, f"_mps_{name}", _only_on_mac(answer))
    vars(torch._C)["_mps_is_available"] = lambda: machine.is_mac
    vars(torch._C)["_mps_is_on_macos_or_newer"] = lambda *it: machine.is_mac and it <= _MACOS
    for module in (torch.backends.mps, torch.mps):
        if hasattr(module, "is_available"):
            # Callers that know it for a cached function take it out of its cache, or clear that.
            vars(module)["is_available"] = is_available
    vars(is_available).update(__wrapped__=lambda: machine.is_mac, cache_clear=lambda: None)
    vars(torch.mps)["Event"] = _only_on_mac(streams.AnyEvent)


@cache
def _check_calls() -> None:
    """Not before the first Mac, so that other machines pay nothing."""
    function_mode.surround(missing_operators.around)
    function_mode.surround(float64.around)


def reset() -> None:
    vars(torch._C)["_has_mps"] = machine.is_mac
    vars(torch.mps)["_default_mps_generator"] = None
    for value in vars(torch.backends.mps).values():
        getattr(value, "cache_clear", lambda: None)()
    if machine.is_mac:
        _check_calls()
        fallback.read()
        missing_operators.reset()
