"""A device that is misspelt, or that the machine lacks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from devfix.data.facts.base import Fact, Operand
from devfix.data.known import Place
from devfix.data.sites import Site


@dataclass(frozen=True, slots=True)
class MissingGpu(Fact):
    """A move or a factory asks for a GPU that this machine lacks."""

    index: int
    # The `"cuda:1"` or the `.cuda()` call that names it.
    literal: Site
    # Device expressions at the literal that follow the machine, best first.
    alternatives: tuple[str, ...] = ()
    # The program itself runs into it, not just a caller who has no GPU.
    certain: bool = True
    # Wherever there are GPUs, the first alternative is the one that the literal names.
    is_same_gpu: bool = False
    # The rest of the program's work is on MPS.
    works_on_mps: bool = False


@dataclass(frozen=True, slots=True)
class NeedsCuda(Fact):
    """A call such as `torch.cuda.synchronize()`, on a machine without CUDA."""

    name: str


@dataclass(frozen=True, slots=True)
class DeviceLeftOut(Fact):
    """A call leaves a parameter at a default that names a GPU, though its caller has a device."""

    name: str
    default: Site


@dataclass(frozen=True, slots=True)
class BadDevice(Fact):
    """A device expression that cannot mean what it says."""

    fault: Literal["uncalled", "spelling", "index", "attribute", "number", "flag", "compared"]
    # Where a misspelt string is written.
    literal: Site | None = None


@dataclass(frozen=True, slots=True)
class LegacyDevice(Fact):
    """A CPU tensor type such as `torch.FloatTensor` is given an accelerator, or a tensor on one."""

    constructor: str
    data: Operand | None
    target: Place | None = None


@dataclass(frozen=True, slots=True)
class MissingKernel(Fact):
    """A call that works on the CPU has no kernel on CUDA."""

    # In torch's words.
    error: str
