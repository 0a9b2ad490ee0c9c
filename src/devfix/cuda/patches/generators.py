"""Random numbers: each GPU has a stream of its own, which differs from the CPU's for one seed."""

from __future__ import annotations

import struct
import threading
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .. import placement
from ..backends import CPU
from ..dispatch.operator_modes import has_tag
from ..faults import Fault
from ..machine import HOST, device_at, machine, name_of
from ..tags import is_on_gpu

_CpuGenerator = torch._C.Generator
# Philox advances by four numbers at a time.
_STRIDE = 4
_NOT_BYTES = "RNG state must be a torch.ByteTensor"
_swapping = threading.RLock()
# One for each GPU.
defaults: list[GpuGenerator] = []


class GpuGenerator(_CpuGenerator):
    """Its state is CUDA's, a seed and an offset, from which the CPU's engine is seeded anew.

    So its numbers differ from the CPU's for one seed, and a rewrite that would change the numbers
    drawn on hardware does not look harmless.
    """

    _device: torch.device
    _seed: int
    _offset: int

    def __new__(cls, device: torch.device) -> GpuGenerator:
        generator = super().__new__(cls)
        generator._device = device
        return generator.manual_seed(67280421310721)

    def __init__(self, device: torch.device) -> None:
        pass

    @property
    def device(self) -> torch.device:  # type: ignore[override]
        return self._device

    def manual_seed(self, seed: int) -> GpuGenerator:
        super().manual_seed(seed)  # for its checks, and its way with negative seeds
        self._seed = super().initial_seed()
        return self.set_offset(0)

    def seed(self) -> int:
        return self.manual_seed(super().seed()).initial_seed()

    def initial_seed(self) -> int:
        return self._seed

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> GpuGenerator:
        if offset % _STRIDE:
            raise RuntimeError(f"offset must be a multiple of {_STRIDE}")
        self._offset = offset
        super().manual_seed(hash((self._seed, offset)))
        return self

    def get_state(self) -> Tensor:
        state = struct.pack("Qq", self._seed, self._offset)
        state = state.ljust(machine.backend.rng_state_bytes, b"\0")
        return torch.tensor(list(state), dtype=torch.uint8, device=HOST)

    def set_state(self, state: Tensor) -> GpuGenerator:
        _check_state(state)
        if state.dtype != torch.uint8:
            raise TypeError(_NOT_BYTES)
        size = machine.backend.rng_state_bytes
        if state.numel() not in (size - 8, size):  # the offset may be left out
            raise RuntimeError("RNG state is wrong size")
        self._seed, offset = struct.unpack_from("Qq", bytes(state.tolist()).ljust(16, b"\0"))
        # What a real Mac saved holds other numbers there.
        return self.set_offset(offset - offset % _STRIDE if machine.is_mac else offset)

    def clone_state(self) -> GpuGenerator:
        return GpuGenerator(self._device).set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.Generator, (self._device,), (self._seed, self._offset, self.get_state())

    def __setstate__(self, state: Any) -> None:
        self.set_state(state[-1])

    def engine_state(self) -> Tensor:
        return super().get_state()

    def advance(self, before: Tensor, after: Tensor) -> None:
        """Move on, if a call took the engine from one state to another."""
        if not torch.equal(before, after):
            self.set_offset(self._offset + _STRIDE)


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
            torch.device(machine.backend.name, device)
            if isinstance(device, int)
            else torch.device(device or "cpu")
        )
        if device.type not in ("cuda", machine.backend.name):
            return super().__new__(cls, device)  # type: ignore[call-arg]
        if machine.place(device) == CPU:
            return _CpuGenerator()
        return GpuGenerator(device if device.type == machine.backend.name else device_at(0))

    def set_state(self, state: Tensor) -> Generator:
        _check_state(state)
        super().set_state(state)
        return self


def _check_state(state: object) -> None:
    if is_on_gpu(state):
        error = TypeError(_NOT_BYTES)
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
        if not isinstance(generator, GpuGenerator):
            return func(*args, **kwargs)
        before = generator.engine_state()
        result = func(*args, **kwargs)
        generator.advance(before, generator.engine_state())
        return result
    if place == CPU or machine.draws_as_cpu or place >= len(defaults):
        return func(*args, **kwargs)
    own = defaults[place]
    shared = torch.default_generator
    with _swapping:
        cpu_state, before = shared.get_state(), own.engine_state()
        shared.set_state(before)
        try:
            return func(*args, **kwargs)
        finally:
            own.advance(before, shared.get_state())
            shared.set_state(cpu_state)


def install() -> None:
    def set_rng_state(new_state: Tensor) -> None:
        _check_state(new_state)
        torch.default_generator.set_state(new_state)

    torch.set_rng_state = torch.random.set_rng_state = set_rng_state
    torch.Generator = Generator  # type: ignore[misc]


def reset(gpus: int) -> None:
    seed = torch.initial_seed()
    defaults[:] = [GpuGenerator(device_at(index)).manual_seed(seed) for index in range(gpus)]
    vars(torch.cuda)["default_generators"] = () if machine.is_mac else tuple(defaults)
