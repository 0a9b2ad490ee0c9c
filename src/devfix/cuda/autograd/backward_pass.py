"""Places in the backward pass, which torch runs without Python."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
import torch.utils.checkpoint
from torch import Tensor
from torch._C import DisableTorchFunction

from ..backends import CPU
from ..dispatch.function_mode import emulating
from ..dispatch.operator_modes import Following
from ..faults import Fault
from ..machine import machine, name_of
from ..tags import UNTAGGABLE, copy_at, place_of, storage_of, tensors_in


def install() -> None:
    run_engine = torch.autograd._engine_run_backward  # type: ignore[attr-defined]

    def run_backward(outputs: Any, seeds: Any, *args: Any, **kwargs: Any) -> Any:
        with DisableTorchFunction():
            seeds = tuple(_seed(output, seed) for output, seed in zip(outputs, seeds, strict=True))
            is_batched = any(storage_of(seed) is UNTAGGABLE for seed in tensors_in(seeds))
        # Following each operator doubles the cost, and only a hook can see what it finds. Without
        # it a gradient gets its place where Python meets it: at a leaf, or in a custom function.
        is_followed = machine.may_have_hooks or is_batched
        engine = partial(followed, seeds, run_engine) if is_followed else run_engine
        with emulating():
            result = engine(outputs, seeds, *args, **kwargs)
        if not result:
            return result
        inputs = args[2] if len(args) > 2 else kwargs["inputs"]
        with DisableTorchFunction():
            return tuple(
                copy_at(gradient, storage_of(leaf)._place)
                if gradient is not None and isinstance(leaf, Tensor)
                else gradient
                for leaf, gradient in zip(inputs, result, strict=True)
            )

    torch.autograd._engine_run_backward = run_backward  # type: ignore[attr-defined,assignment]
    make_seeds = torch.autograd._make_grads

    def place_seeds(outputs: Any, given: Any, *args: Any, **kwargs: Any) -> Any:
        """The ones that torch makes for a scalar are where the scalar is."""
        seeds = make_seeds(outputs, given, *args, **kwargs)
        with DisableTorchFunction():
            return tuple(
                copy_at(seed, storage_of(output)._place)
                if own is None and seed is not None and isinstance(output, Tensor)
                else seed
                for output, own, seed in zip(outputs, given, seeds, strict=False)
            )

    torch.autograd._make_grads = place_seeds  # type: ignore[assignment]
    push_hooks = torch._C._autograd._push_saved_tensors_default_hooks

    def push_emulated_hooks(pack: Any, unpack: Any) -> None:
        """A tensor is packed beneath the call that saves it."""
        push_hooks(emulating()(pack), unpack)

    torch._C._autograd._push_saved_tensors_default_hooks = push_emulated_hooks  # type: ignore[assignment]
    # The forward pass is described beneath a call, where every tensor is on the CPU.
    checks = torch.utils.checkpoint._allowed_determinism_checks_to_fns
    checks["default"] = lambda tensor: {"shape": tensor.shape, "dtype": tensor.dtype}


def _seed(output: Any, seed: Tensor | None) -> Tensor | None:
    """The gradient that a backward pass starts from, on its output's device."""
    if seed is None or not isinstance(output, Tensor):
        return seed
    wanted, got = storage_of(output)._place, storage_of(seed)._place
    if wanted != got and seed.dim() and storage_of(seed) is not UNTAGGABLE:
        error = RuntimeError(
            "invalid gradient at index 0 - "
            f"expected device {name_of(wanted)} but got {name_of(got)}"
        )
        machine.fail(Fault("combine", error, [seed], output, operation="backward"))
    return copy_at(seed, wanted)


def followed(given: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Run code that Python does not see, on the device of the tensors that it is `given`."""
    if not machine.started:
        return function(*args, **kwargs)
    place = next((p for p in map(place_of, tensors_in(given)) if p != CPU), CPU)
    return Following(place).run(function, *args, **kwargs)
