"""What is not emulated says so, in place of an error that would look like the program's own."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from .. import NotEmulated
from ..machine import machine

# How compiled code says that it found no real GPU beneath an emulated one.
_REACHES_FOR_HARDWARE = re.compile(
    "|".join(
        (
            "must be (a )?CUDA tensor",
            "[Nn]ot compiled with (CUDA|GPU)",
            "not linked with support for cuda",
            "No CUDA GPUs are available",
            "Found no NVIDIA driver",
            "CUDA driver version is insufficient",
            "CUDA_HOME environment variable is not set",
            r"libcuda\.so",
            "0 active drivers",
            r"'aten::empty\S*' with arguments from the 'CUDA' backend",
            "cannot be accessed from Triton",
            r"'torch\._C' has no attribute '_cuda_",
        )
    )
)


def beyond_emulation(error: BaseException) -> str | None:
    """Why emulation, and not the program, is to blame for an error; None if it is not."""
    if isinstance(error, NotEmulated):
        return str(error)
    if machine.has_cuda() and (match := _REACHES_FOR_HARDWARE.search(str(error))):
        return f'CUDA extensions and Triton kernels are not emulated ("{match[0]}")'
    return None


def _refuse(what: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotEmulated(f"{what} not emulated: this needs a real GPU")

    return refuse


def install() -> None:
    torch.cuda.CUDAGraph.__new__ = _refuse("CUDA graphs are")  # type: ignore[method-assign]
    torch.cuda.make_graphed_callables = _refuse("CUDA graphs are")
    torch.cuda.cudart = _refuse("The CUDA runtime library is")
    for name in ("_create_jit_fn", "_create_multi_output_jit_fn"):
        setattr(torch.cuda.jiterator, name, lambda *args, **kwargs: _refuse("CUDA C kernels are"))
