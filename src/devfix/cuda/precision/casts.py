"""Casts of all the tensors in a call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

Casts = Mapping[torch.dtype, torch.dtype]


def cast(value: Any, casts: Casts) -> Any:
    """`value`, with each tensor in it that has one of these dtypes cast to the one beside it."""
    if isinstance(value, Tensor):
        return value.to(casts[value.dtype]) if value.dtype in casts else value
    if isinstance(value, dict):
        return {key: cast(item, casts) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)([cast(item, casts) for item in value])
    return value


def floats_to(dtype: torch.dtype) -> Casts:
    """What autocast casts: doubles it leaves alone."""
    return dict.fromkeys((torch.float32, torch.float16, torch.bfloat16), dtype)


def in_low_precision(dtype: torch.dtype, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Round the operands and the result, and compute in float32, as a GPU's tensor cores do.

    A CPU's own half-precision kernels can be a hundred times slower.
    """
    args, kwargs = cast(cast((args, kwargs), floats_to(dtype)), {dtype: torch.float32})
    return cast(func(*args, **kwargs), {torch.float32: dtype})
