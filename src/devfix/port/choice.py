"""The words in which a file asks what the machine has."""

from __future__ import annotations

from dataclasses import dataclass

from devfix.port.outline import Outline


@dataclass(frozen=True)
class Choice:
    outline: Outline
    torch: str
    mps: bool
    # CUDA must not be started yet, as `is_available()` would do: it is about to be told which GPUs
    # to show, or the process may fork.
    early: bool = False

    @property
    def has_cuda(self) -> str:
        test = "device_count() > 0" if self.early else "is_available()"
        return f"{self.torch}.cuda.{test}"

    @property
    def gpus(self) -> str:
        return f"{self.torch}.cuda.device_count()"

    @property
    def has_mps(self) -> str:
        """`torch.backends.mps` came with torch 1.12."""
        backends = f"{self.torch}.backends"
        return f"hasattr({backends}, {self.name('mps')}) and {backends}.mps.is_available()"

    @property
    def without_cuda(self) -> str:
        cpu = self.name("cpu")
        return f"{self.name('mps')} if {self.has_mps} else {cpu}" if self.mps else cpu

    def name(self, device: str) -> str:
        return self.outline.quoted(device)

    def best(self, cuda: str | None = None) -> str:
        """The name of the best device there is, with `cuda` for a CUDA GPU."""
        return self.either(cuda or self.name("cuda"), self.without_cuda)

    def either(self, with_cuda: str, otherwise: str) -> str:
        return f"{with_cuda} if {self.has_cuda} else {otherwise}"

    def literal(self, value: object) -> str:
        return self.name(value) if isinstance(value, str) else repr(value)
