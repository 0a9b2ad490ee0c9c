"""Places in the code that torch runs without Python: the autograd engine and TorchScript."""

from __future__ import annotations

from typing import Any

import torch
import torch.utils.checkpoint
from torch import Tensor
from torch._C import DisableTorchFunction
from torch.autograd.function import BackwardCFunction

from .calls import emulating
from .machine import CPU, HOST, Fault, device_at, machine, name_of
from .operators import Following
from .tags import copy_at, holder, place_of, tensors_in

_load: Any = torch.jit.load


def install() -> None:
    run_engine = torch.autograd._engine_run_backward  # type: ignore[attr-defined]

    def run_backward(outputs: Any, seeds: Any, *args: Any, **kwargs: Any) -> Any:
        with DisableTorchFunction():
            seeds = tuple(_seed(output, seed) for output, seed in zip(outputs, seeds, strict=True))
        with emulating():
            result = _followed(seeds, run_engine, outputs, seeds, *args, **kwargs)
        if not result:
            return result
        inputs = args[2] if len(args) > 2 else kwargs["inputs"]
        with DisableTorchFunction():
            return tuple(
                copy_at(gradient, holder(leaf)._place)
                if gradient is not None and isinstance(leaf, Tensor)
                else gradient
                for leaf, gradient in zip(inputs, result, strict=True)
            )

    torch.autograd._engine_run_backward = run_backward  # type: ignore[attr-defined,assignment]
    for script in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        _follow_calls(script)
    torch.jit.load = _load_script
    # The forward pass is described beneath a call, where every tensor is on the CPU.
    checks = torch.utils.checkpoint._allowed_determinism_checks_to_fns
    checks["default"] = lambda tensor: {"shape": tensor.shape, "dtype": tensor.dtype}
    for method in ("apply", "apply_boxed"):
        if hasattr(BackwardCFunction, method):
            _trust_custom_operators(method)


def _load_script(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    """The loader is C++, and would ask for the real device."""
    place = CPU if map_location is None else machine.place(map_location)
    if place is None:
        return _load(f, map_location, *args, **kwargs)
    if map_location is None:
        machine.notice("torch.jit.load does not restore devices: the module is put on the CPU")
    return _load(f, HOST, *args, **kwargs).to(device_at(place))


def _trust_custom_operators(method: str) -> None:
    """A `torch.library` operator ran as one kernel, so what it kept for later has no place."""
    apply = getattr(BackwardCFunction, method)

    def run(node: Any, *gradients: Any) -> Any:
        if not type(node).__name__.startswith("GeneratedBackwardFor"):
            return apply(node, *gradients)
        with DisableTorchFunction():
            return apply(node, *gradients)

    setattr(BackwardCFunction, method, run)


def _seed(output: Any, seed: Tensor | None) -> Tensor | None:
    """The gradient that a backward pass starts from, on its output's device."""
    if seed is None or not isinstance(output, Tensor):
        return seed
    wanted, got = holder(output)._place, holder(seed)._place
    if wanted != got and seed.numel() > 1 and not torch._C._functorch.is_legacy_batchedtensor(seed):
        error = RuntimeError(
            "invalid gradient at index 0 - "
            f"expected device {name_of(wanted)} but got {name_of(got)}"
        )
        machine.fail(Fault("combine", error, [seed], output, operation="backward"))
    return copy_at(seed, wanted)


def _followed(given: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not torch.cuda._initialized:
        return function(*args, **kwargs)
    place = next((p for p in map(place_of, tensors_in(given, [])) if p != CPU), CPU)
    return Following(place).run(function, *args, **kwargs)


def _follow_calls(script: Any) -> None:
    call = script.__call__

    def __call__(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return _followed([*args, *kwargs.values()], call, self, *args, **kwargs)

    script.__call__ = __call__
