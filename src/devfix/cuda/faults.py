"""The errors that hardware would raise, and the observer that may forgive them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import torch

from .backends import CPU

# A "stray" is an operand in the wrong place, and its "partner" is the one that it should be beside.
FaultKind = Literal[
    "combine",  # operands of one operation are apart
    "update",  # the same, and the stray is changed in place
    "index",  # the stray is indexed by the partner
    "state",  # the stray is a recurrent layer's state
    "numpy",  # the stray is a GPU tensor that NumPy is to read
    "argument",  # the stray is a GPU tensor where only a CPU tensor is taken
    "missing",  # GPU `place` is not there
    "generator",  # the stray is a generator, and the draw is for `place`
    "legacy",  # a CPU tensor type is given a GPU, or the stray
    "pinning",  # the stray is a GPU tensor that is to be pinned
    "fork",  # a forked process uses CUDA
    "checkpoint",  # a storage is to be restored to GPU `place`, which is not there
    "kernel",  # only the CPU's kernel takes the call, though the stray is rightly on a GPU
    "replicate",  # the stray is a module that `DataParallel` needs on GPU `place`
    "float64",  # the partner, which the call made from the strays, is of a dtype that MPS lacks
    "operator",  # MPS lacks the operator, and the strays are on it
    "type",  # the stray is cast to a tensor type of MPS, and there is none
    "sent",  # the strays are CPU tensors that NCCL is to read, on a rank whose GPU is `place`
    "received",  # the same, and it is to write into them
    "strided input",  # the stray is not contiguous, and NCCL is to read it
    "strided output",  # the same, and it is to write into it
    "shared",  # another rank communicates on GPU `place` too, where the stray is
    "unplaced",  # the stray is a module on the CPU that DDP needs on GPU `place`
    "banned",  # autocast refuses the operator
    "overflow",  # a number does not fit the stray's dtype, float16
    "write",  # the stray is written into the partner, and one of the two is in half precision
    "mixed",  # the stray is to have the partner's dtype, and one of the two is in half precision
    "bfloat16",  # the stray is a tensor of that dtype that NumPy is to read
    "scaler",  # the stray is a float16 parameter whose gradient is to be unscaled
]
# Two tensors that must be in one place are not.
OF_OPERANDS_APART = ("combine", "update", "index", "state")
# These are faults of a dtype, and not of a place.
OF_PRECISION = ("banned", "overflow", "write", "mixed", "bfloat16", "scaler")


@dataclass(frozen=True)
class Fault:
    """What the hardware would raise, and the values to blame."""

    kind: FaultKind
    error: Exception
    strays: Sequence[Any] = ()
    partner: Any = None
    place: int = CPU
    operation: str = ""


class Observer(Protocol):
    """Follows a run. Its methods are called with emulation off, but for `forgives`."""

    def made(self, function: Any, place: int) -> object:
        """The origin of a tensor that a factory has just made."""

    def moved(self, source: torch.Tensor, place: int) -> object:
        """The origin of the copy that a move has just made."""

    def computed(self, function: Any, operands: list[torch.Tensor]) -> object:
        """The origin of a result that was computed on the CPU."""

    def forgives(self, fault: Fault) -> bool:
        """Whether to go on as if the values had been in the right place."""

    def notice(self, message: str) -> None:
        """The program uses something that is emulated only in part."""
