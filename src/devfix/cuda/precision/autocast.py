"""Autocast for CUDA and MPS, which torch applies only to tensors that are really on a GPU.

Its kernels for that autocast are replaced by ones that cast any tensor, and a call on an
emulated GPU is sent through them. The layers inside a composite operator then cast as on hardware.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet, _ExcludeDispatchKeyGuard

from .. import dtypes, versions
from ..backends import CUDA, Backend
from ..faults import Fault
from ..machine import machine
from ..tags import tensors_in
from .casts import cast, floats_to, in_low_precision

_ON_CPU = DispatchKeySet(DispatchKey.AutocastCPU)
_TO_FLOAT32 = floats_to(torch.float32)


def _key() -> DispatchKey:
    key: DispatchKey = getattr(DispatchKey, machine.backend.autocast_key)
    return key


def is_enabled() -> bool:
    """For the machine's own kind of GPU."""
    if not machine.is_mac:
        return torch.is_autocast_enabled()
    return hasattr(DispatchKey, "AutocastMPS") and bool(versions.is_autocast_enabled("mps"))


def may_apply() -> bool:
    """Whether any autocast is on. torch's own test leaves out that of MPS."""
    return torch._C._is_any_autocast_enabled() or (machine.is_mac and is_enabled())


def dtype_in_use() -> torch.dtype:
    dtype: torch.dtype = versions.autocast_dtype(machine.backend.name)
    return dtype


def on_gpu(func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `func` as autocast would if its tensors were on a GPU."""
    with _ExcludeDispatchKeyGuard(_ON_CPU):
        if not is_enabled():
            return func(*args, **kwargs)
        _replace_kernels(machine.backend)
        with torch._C._IncludeDispatchKeyGuard(_key()):
            return func(*args, **kwargs)


def as_on_cpu(func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """For another library's operator, whose own rule for the CPU is the nearest there is."""
    enabled, dtype = versions.is_autocast_enabled("cpu"), versions.autocast_dtype("cpu")
    versions.set_autocast_enabled("cpu", is_enabled())
    versions.set_autocast_dtype("cpu", dtype_in_use())
    try:
        return func(*args, **kwargs)
    finally:
        versions.set_autocast_enabled("cpu", enabled)
        versions.set_autocast_dtype("cpu", dtype)


def lowered(dtype: torch.dtype, func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `func` as one kernel that autocast runs in `dtype`."""
    with _ExcludeDispatchKeyGuard(DispatchKeySet(_key())):
        return in_low_precision(dtype, func, args, kwargs)


def cast_operators(backend: Backend = CUDA) -> list[str]:
    """The ATen operators, as `name.overload`, that this release casts on a backend."""
    names = torch._C._dispatch_get_registrations_for_dispatch_key(backend.autocast_key)
    return [name.removeprefix("aten::") for name in names if name.startswith("aten::")]


@cache
def _replace_kernels(backend: Backend) -> Any:
    library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is replaced
        for full_name in cast_operators(backend):
            name, _, overload = full_name.partition(".")
            if name in dtypes.AUTOCAST:
                operator = getattr(getattr(torch.ops.aten, name), overload or "default")
                kernel = partial(_kernel, _POLICIES[dtypes.AUTOCAST[name]], operator)
                library.impl(full_name, kernel, backend.autocast_key)  # type: ignore[no-untyped-call]
    return library  # the kernels last as long as it does


def _kernel(policy: Callable[..., Any], operator: Any, /, *args: Any, **kwargs: Any) -> Any:
    with _ExcludeDispatchKeyGuard(DispatchKeySet(_key())), torch._C.DisableTorchFunction():
        return policy(operator, args, kwargs)


def _lower(operator: Any, args: Any, kwargs: Any) -> Any:
    return in_low_precision(dtype_in_use(), operator, args, kwargs)


def _float32(operator: Any, args: Any, kwargs: Any) -> Any:
    return operator(*cast(args, _TO_FLOAT32), **cast(kwargs, _TO_FLOAT32))


def _float32_result(operator: Any, args: Any, kwargs: Any) -> Any:
    if any(isinstance(value, torch.dtype) for value in (*args, *kwargs.values())):
        return operator(*args, **kwargs)
    return _float32(operator, args, kwargs)


def _widest(operator: Any, args: Any, kwargs: Any) -> Any:
    if any(tensor.dtype == torch.float32 for tensor in tensors_in(args)):
        return _float32(operator, args, kwargs)
    return _lower(operator, args, kwargs)


def _banned(operator: Any, args: Any, kwargs: Any) -> Any:
    error = RuntimeError(dtypes.UNSAFE_TO_AUTOCAST)
    machine.fail(Fault("banned", error, args[:1], operation=operator.__name__.partition(".")[0]))
    return _float32(operator, args, kwargs)


_POLICIES: dict[dtypes.Policy, Callable[..., Any]] = {
    "lower": _lower,
    "float32": _float32,
    "float32 result": _float32_result,
    "widest": _widest,
    "banned": _banned,
}
