"""A machine that a program may run on."""

from __future__ import annotations

from typing import Literal, NamedTuple

Backend = Literal["cuda", "mps"]


class Machine(NamedTuple):
    gpus: int
    backend: Backend = "cuda"

    @property
    def is_mac(self) -> bool:
        return self.backend == "mps"

    @property
    def cuda_gpus(self) -> int:
        return 0 if self.is_mac else self.gpus


NO_GPU, ONE_GPU, TWO_GPUS = Machine(0), Machine(1), Machine(2)
MAC = Machine(1, "mps")
