"""`torch.compile`, which gives its usual wrapper and compiles nothing."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch

from .machine import machine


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


def _spare_the_compiler() -> None:
    """Optimizers import `torch._dynamo`, which takes seconds, only to keep it out of their code."""
    if "torch._dynamo" in sys.modules:
        return
    for method in vars(torch.optim.Optimizer).values():
        if getattr(getattr(method, "__code__", None), "co_name", "") == "inner":
            setattr(method.__wrapped__, "__dynamo_disable", method.__wrapped__)
    for optimizer in vars(torch.optim).values():
        step = vars(optimizer).get("step") if isinstance(optimizer, type) else None
        if step is not None and step.__code__.co_name == "_use_grad":
            optimizer.step = _with_chosen_grad_mode(step.__wrapped__)


def _with_chosen_grad_mode(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def run(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        with torch.set_grad_enabled(optimizer.defaults["differentiable"]):
            return step(optimizer, *args, **kwargs)

    return run


def install() -> None:
    torch.compile = _compile
    _spare_the_compiler()
