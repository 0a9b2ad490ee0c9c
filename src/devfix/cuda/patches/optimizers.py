"""Optimizers, which sort their tensors by device in C++, and import the compiler for nothing."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import DisableTorchFunction

from ..backends import CPU
from ..faults import Fault
from ..machine import device_at, machine
from ..tags import storage_of
from ..versions import group_key

_STEP_DTYPES = (torch.float32, torch.float64)


def _group(lists: Sequence[Sequence[Tensor | None]], with_indices: bool) -> dict[Any, Any]:
    """Sort the rows of an optimizer's tensor lists by the first list's device and dtype."""
    if not lists or not lists[0]:
        raise RuntimeError("Expected the first tensor list not to be empty")
    groups: dict[Any, Any] = {}
    with DisableTorchFunction():
        for row, first in enumerate(lists[0]):
            assert first is not None
            place = storage_of(first)._place
            key = (first.device if place == CPU else device_at(place), group_key(first.dtype))
            if key not in groups:
                groups[key] = ([[] for _ in lists], [])
            columns, indices = groups[key]
            if with_indices:
                indices.append(row)
            for column, tensors in zip(columns, lists, strict=True):
                if not tensors:
                    continue
                tensor = tensors[row]
                column.append(tensor)
                if tensor is not None and (here := storage_of(tensor)._place) != place:
                    _check_apart(tensor, here, first)
    return groups


def _check_apart(tensor: Tensor, place: int, first: Tensor) -> None:
    if place != CPU or tensor.dtype not in _STEP_DTYPES:
        error = RuntimeError(
            "Tensors of the same index must be on the same device and the same dtype except "
            "`step` tensors that can be CPU and float32/64 notwithstanding"
        )
        machine.fail(Fault("combine", error, [tensor], first, operation="step"))


def _avoid_importing_the_compiler() -> None:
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
    vars(torch._C)["_group_tensors_by_device_and_dtype"] = _group
    _avoid_importing_the_compiler()
