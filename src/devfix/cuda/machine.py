"""The emulated machine: its GPUs, and the one way in which a placement rule fails."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from numbers import Integral
from typing import Any

import torch

from .backends import CPU, CUDA, HIDING_REAL_GPUS, MPS, Backend
from .faults import Fault, Observer

HOST = torch.device("cpu")
# The release of CUDA that torch was really built for, or None.
BUILT_FOR = torch.version.cuda

_REINITIALISED = (
    "Cannot re-initialize CUDA in forked subprocess. To use CUDA with multiprocessing, "
    "you must use the 'spawn' start method"
)


class _ThreadState(threading.local):
    # The current GPU.
    index = 0
    # Where a tensor of a wrapper class is being sent.
    destination: int | None = None
    checking = True
    forgiven = False

    @contextmanager
    def setting(self, name: str, value: object) -> Iterator[None]:
        previous = getattr(self, name)
        setattr(self, name, value)
        try:
            yield
        finally:
            setattr(self, name, previous)


class Machine:
    def __init__(self) -> None:
        self.observer: Observer | None = None
        # Unlike hardware, GPUs draw the CPU's numbers, which a seeded CPU test expects.
        self.draws_as_cpu = False
        # The number that `torch.multiprocessing.spawn` has given this process.
        self.spawned_as: int | None = None
        self.reset(0)

    def reset(self, gpus: int, backend: Backend = CUDA) -> None:
        self.installed_gpus, self.backend, self.is_mac = gpus, backend, backend is MPS
        # A GPU has been used.
        self.started = False
        self._wants_mps = False
        # Where a Mac puts what was meant for CUDA.
        self._instead_of_cuda: int | None = None
        self.current = _ThreadState()
        torch.cuda._initialized = False  # torch's own code reads this
        self.bad_fork = False
        # The program has put a hook on a tensor, or has had a node of a graph in its hands.
        self.may_have_hooks = False
        # What `set_default_tensor_type` chose.
        self.cuda_by_default = False
        self._visible: int | None = None
        # Whoever started us may have hidden the real GPUs; only the program's own choice counts.
        self._inherited_mask = os.environ.get("CUDA_VISIBLE_DEVICES")

    def count(self) -> int:
        """The number of visible GPUs. Asking does not start CUDA."""
        if self._visible is not None:
            return self._visible
        if self.is_mac or os.environ.get("CUDA_VISIBLE_DEVICES") in (None, self._inherited_mask):
            return self.installed_gpus
        wanted = torch.cuda._parse_visible_devices()[: self.installed_gpus]
        absent = [
            i for i, gpu in enumerate(wanted) if isinstance(gpu, int) and gpu >= self.installed_gpus
        ]
        return min(absent, default=len(wanted))

    def physical(self, place: int) -> int | str:
        """The GPU that other processes of this machine know it as."""
        is_masked = os.environ.get("CUDA_VISIBLE_DEVICES") not in (None, self._inherited_mask)
        visible = torch.cuda._parse_visible_devices() if is_masked else ()
        return visible[place] if place < len(visible) else place

    def heed_inherited_mask(self) -> None:
        """For a process whose GPUs the program has chosen, and not whoever started emulation."""
        if not (self._inherited_mask or "").startswith(HIDING_REAL_GPUS):
            self._inherited_mask = None

    @property
    def rank(self) -> int | None:
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank()
        given = os.environ.get("RANK") or os.environ.get("LOCAL_RANK", "")
        return int(given) if given.isdigit() else self.spawned_as

    @property
    def local_rank(self) -> int | None:
        given = os.environ.get("LOCAL_RANK", "")
        return int(given) if given.isdigit() else self.spawned_as

    def own_gpu(self) -> int:
        """The one that this rank has chosen, or else should have."""
        number = (self.rank or 0) if self.local_rank is None else self.local_rank
        return self.current.index or number % max(self.count(), 1)

    def available(self) -> bool:
        """Whether there is a GPU. As with the driver, asking fixes the answer and spoils forks."""
        if self._visible is None:
            self._visible = self.count()
            if self._visible < self.installed_gpus:
                self.notice(
                    f"the program sets CUDA_VISIBLE_DEVICES={os.environ['CUDA_VISIBLE_DEVICES']}, "
                    f"which leaves {self._visible} of {self.installed_gpus} emulated GPUs"
                )
        return self._visible > 0

    def has_cuda(self) -> bool:
        return self.cuda_count() > 0

    def cuda_count(self) -> int:
        return 0 if self.is_mac else self.count()

    def ask_for_mps(self) -> None:
        """The program has asked whether there is MPS, and so is likely to use it."""
        self._wants_mps = True

    def works_on_gpu(self) -> bool:
        """Whether the program has used its GPU, or seems about to."""
        return self._wants_mps or self.started

    def instead_of_cuda(self) -> int:
        """Where the rest of the program's work is, on a machine that lacks the GPU asked for."""
        if not self.is_mac:
            return self.current.index if self.count() else CPU
        if self._instead_of_cuda is None:  # the first answer stands, or the two would clash
            self._instead_of_cuda = 0 if self.works_on_gpu() else CPU
        return self._instead_of_cuda

    def forked(self) -> None:
        # A Mac spawns its workers, so there a fork stands for a fresh process.
        self.bad_fork = bool(self._visible) and not self.is_mac

    def claim_own(self, index: int | None = None) -> int:
        """As `claim`, but for a GPU of whichever kind this machine has."""
        if not self.is_mac:
            return self.claim(index)
        self.started = True
        return 0

    def claim(self, index: int | None = None) -> int:
        """Start CUDA for GPU `index`, by default the current one, and give the place to use."""
        if index is None:
            index = self.current.index
        if self.bad_fork:
            self.fail(Fault("fork", RuntimeError(_REINITIALISED), place=index))
            self.bad_fork = False  # forgiven once is enough
        if self.is_mac or not self.available():
            self.fail(Fault("missing", no_cuda(), place=index))
            return self.instead_of_cuda()
        torch.cuda._initialized = self.started = True
        if index >= self.count():
            self.fail(
                Fault("missing", RuntimeError("CUDA error: invalid device ordinal"), place=index)
            )
            return self.own_gpu()
        return index

    def place(self, device: Any) -> int | None:
        """The place that a `device=` argument asks for; None for `meta` and other backends."""
        if isinstance(device, Integral):
            device = torch.device(self.backend.name, int(device))
        elif not isinstance(device, torch.device):
            device = torch.device(device)
        if device.type == "cuda":
            return self.claim(device.index)
        if device.type == self.backend.name:
            return self.claim_own()
        return CPU if device.type == "cpu" else None

    def sending_to(self, place: int | None) -> AbstractContextManager[None]:
        return self.current.setting("destination", place)

    def unchecked(self) -> AbstractContextManager[None]:
        """For code whose operands include helpers that torch made with no place."""
        return self.current.setting("checking", False)

    def forgiven(self) -> AbstractContextManager[None]:
        """For the rest of a call whose want of CUDA has been reported."""
        return self.current.setting("forgiven", True)

    def origin_of_new(self, function: Any, place: int) -> object:
        """What the observer, if there is one, notes of a tensor that `function` has just made."""
        return self.observer and self.observer.made(function, place)

    def fail(self, fault: Fault) -> None:
        """Raise as CUDA would. Where an observer forgives the fault, the caller carries on."""
        if not self.current.checking and fault.kind in ("combine", "update", "index"):
            return
        if self.current.forgiven and fault.kind == "missing":
            return
        if self.observer is None or not self.observer.forgives(fault):
            raise fault.error

    def notice(self, message: str) -> None:
        if self.observer is not None:
            self.observer.notice(message)


def no_cuda() -> Exception:
    if BUILT_FOR is None or machine.is_mac:
        return AssertionError("Torch not compiled with CUDA enabled")
    return RuntimeError("No CUDA GPUs are available")


def device_at(place: int) -> torch.device:
    return HOST if place == CPU else torch.device(machine.backend.name, place)


def name_of(place: int) -> str:
    return "cpu" if place == CPU else f"{machine.backend.name}:{place}"


machine = Machine()
