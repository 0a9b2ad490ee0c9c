"""`torch.compile`, which gives its usual wrapper and compiles nothing."""

from __future__ import annotations

import functools
from typing import Any

import torch

from ..machine import machine


def _compile(model: Any = None, *, disable: bool = False, **options: Any) -> Any:
    if model is None:
        return functools.partial(_compile, disable=disable)
    if disable:
        return model
    machine.notice("torch.compile is emulated without the compiler: the code runs eagerly")
    if not isinstance(model, torch.nn.Module):
        return model
    # This makes the real `OptimizedModule`, with its `_orig_mod`, around an eager forward.
    return torch.compiler.disable(model)  # type: ignore[no-untyped-call]


def install() -> None:
    torch.compile = _compile
