"""Random numbers: each GPU has a stream of its own, which differs from the CPU's for one seed."""

from __future__ import annotations

import threading
from functools import cache
from typing import Any

import torch
from torch import Tensor

from . import placement
from .machine import CPU, Fault, device_at, machine, name_of
from .operators import has_tag
from .tags import place_of

_CpuGenerator = torch._C.Generator
# Without it, a rewrite that changes the numbers drawn on hardware would look harmless.
_SALT = 0x5DEECE66D
_swapping = threading.RLock()


class CudaGenerator(_CpuGenerator):
    _device: torch.device

    def __new__(cls, device: torch.device) -> CudaGenerator:
        generator = super().__new__(cls)
        generator._device = device
        return generator.manual_seed(67280421310721)

    def __init__(self, device: torch.device) -> None:
        pass

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return self._device

    def manual_seed(self, seed: int) -> CudaGenerator:
        super().manual_seed(seed ^ _SALT)
        return self

    def initial_seed(self) -> int:
        return super().initial_seed() ^ _SALT

    def set_state(self, state: Tensor) -> CudaGenerator:
        _check_state(state)
        super().set_state(state)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.Generator, (self._device,), self.get_state()

    def __setstate__(self, state: Any) -> None:
        self.set_state(state)


class _EitherGenerator(type(_CpuGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        if cls is not Generator:
            return bool(super().__instancecheck__(instance))
        return isinstance(instance, _CpuGenerator)


class Generator(_CpuGenerator, metaclass=_EitherGenerator):
    """Takes the place of `torch.Generator`."""

    __module__ = "torch"

    def __new__(cls, device: Any = "cpu") -> Any:
        device = (
            torch.device("cuda", device)
            if isinstance(device, int)
            else torch.device(device or "cpu")
        )
        if device.type != "cuda":
            return super().__new__(cls, device)  # type: ignore[call-arg]
        return _CpuGenerator() if machine.claim(device.index) == CPU else CudaGenerator(device)

    def set_state(self, state: Tensor) -> Generator:
        _check_state(state)
        super().set_state(state)
        return self


def _check_state(state: object) -> None:
    if isinstance(state, Tensor) and place_of(state) != CPU:
        error = TypeError("RNG state must be a torch.ByteTensor")
        machine.fail(Fault("argument", error, [state], operation="new_state"))


@cache
def is_random(func: Any) -> bool:
    name = getattr(func, "__name__", "").partition(".")[0]
    return name in placement.RANDOM or has_tag(name, torch.Tag.nondeterministic_seeded)


def draw(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], place: int) -> Any:
    """Run a call that may draw random numbers for a tensor at `place`."""
    generator = kwargs.get("generator")
    if isinstance(generator, _CpuGenerator):
        wanted, found = name_of(place).partition(":")[0], generator.device.type
        if wanted != found:
            error = RuntimeError(
                f"Expected a '{wanted}' device type for generator but found '{found}'"
            )
            name = getattr(func, "__name__", "")
            machine.fail(Fault("generator", error, [generator], place=place, operation=name))
        return func(*args, **kwargs)
    if place == CPU or place >= len(torch.cuda.default_generators):
        return func(*args, **kwargs)
    own, shared = torch.cuda.default_generators[place], torch.default_generator
    with _swapping:
        cpu_state = shared.get_state()
        shared.set_state(own.get_state())
        try:
            return func(*args, **kwargs)
        finally:
            _CpuGenerator.set_state(own, shared.get_state())
            shared.set_state(cpu_state)


def install() -> None:
    def set_rng_state(new_state: Tensor) -> None:
        _check_state(new_state)
        torch.default_generator.set_state(new_state)

    torch.set_rng_state = torch.random.set_rng_state = set_rng_state
    torch.Generator = Generator  # type: ignore[misc]


def reset(gpus: int) -> None:
    generators: Any = tuple(CudaGenerator(device_at(index)) for index in range(gpus))
    for generator in generators:
        generator.manual_seed(torch.initial_seed())
    torch.cuda.default_generators = generators
