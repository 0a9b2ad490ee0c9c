"""What differs between the releases of torch that are emulated."""

from __future__ import annotations

import ctypes
import importlib
from typing import Any

import torch

from . import release

RELEASE = release()

if RELEASE >= (2, 4):
    autocast_dtype: Any = torch.get_autocast_dtype
    set_autocast_dtype: Any = torch.set_autocast_dtype
    set_autocast_enabled: Any = torch.set_autocast_enabled
    is_autocast_enabled: Any = torch.is_autocast_enabled
else:

    def autocast_dtype(device: str) -> torch.dtype:
        return torch.get_autocast_cpu_dtype() if device == "cpu" else torch.get_autocast_gpu_dtype()

    def set_autocast_dtype(device: str, dtype: torch.dtype) -> None:
        (torch.set_autocast_cpu_dtype if device == "cpu" else torch.set_autocast_gpu_dtype)(dtype)

    def set_autocast_enabled(device: str, enabled: bool) -> None:
        (torch.set_autocast_cpu_enabled if device == "cpu" else torch.set_autocast_enabled)(enabled)

    def is_autocast_enabled(device: str) -> bool:
        return torch.is_autocast_cpu_enabled() if device == "cpu" else torch.is_autocast_enabled()


def group_key(dtype: torch.dtype) -> object:
    """How the C++ that groups an optimizer's tensors names their dtype."""
    return dtype if RELEASE >= (2, 4) else str(dtype).removeprefix("torch.")


def check_location(location: str) -> None:
    """Raise as `torch.load` does if this GPU is not there."""
    serialization: Any = torch.serialization
    if RELEASE >= (2, 4):
        serialization._validate_device(location, "cuda")
    else:
        serialization.validate_cuda_device(location)


def forget_device_module() -> None:
    """Some releases remember which accelerator they found."""
    clear = getattr(getattr(torch, "get_device_module", None), "cache_clear", None)
    if clear is not None:
        clear()


def register_stream_types(stream: type, event: type) -> None:
    """Up to 2.5 the compiler refuses to load unless these derive from its abstract classes."""
    if RELEASE < (2, 6):
        bases = importlib.import_module("torch._streambase")
        bases._StreamBase.register(stream)
        bases._EventBase.register(event)


def install() -> None:
    if RELEASE < (2, 13):
        torch.UntypedStorage.__setattr__ = _set_for_good  # type: ignore[method-assign]
    if RELEASE < (2, 4):  # indexing a plain tensor passes the function modes by
        for name in ("__getitem__", "__setitem__"):
            setattr(torch.Tensor, name, _through_modes(getattr(torch._C.TensorBase, name)))
        for kind in (torch.Tensor, torch.nn.Parameter):
            _make_no_sequence(kind)


def _make_no_sequence(kind: type) -> None:
    """A `__getitem__` in Python makes a class a sequence to C, and `torch.tensor([x])` fail.

    Clears `tp_as_sequence->sq_item`, whose offsets are the same in each Python that 2.3 runs on.
    """
    word = ctypes.sizeof(ctypes.c_void_p)
    methods = ctypes.c_size_t.from_address(id(kind) + 13 * word).value
    ctypes.c_void_p.from_address(methods + 3 * word).value = None


def _set_for_good(storage: object, name: str, value: object) -> None:
    """The collector empties a storage that only garbage refers to, though a tensor still has it."""
    object.__setattr__(storage, name, value)
    ctypes.pythonapi.PyObject_GC_UnTrack(ctypes.py_object(storage))


def _through_modes(method: Any) -> Any:
    def call(*args: Any) -> Any:
        if torch._C._is_torch_function_mode_enabled():
            return torch.overrides.handle_torch_function(call, (), *args)
        return method(*args)

    call.__name__ = method.__name__
    return call
