"""What tells one kind of GPU from another, as data. This file imports no torch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

# A place is a GPU's index, or this.
CPU = -1
SAME_DEVICE = "Expected all tensors to be on the same device"
GPU_MEMORY_BYTES = 16 * 2**30
# For `CUDA_VISIBLE_DEVICES`. It is no value that a program sets to hide the emulated GPUs.
HIDING_REAL_GPUS = "-2"


@dataclass(frozen=True, eq=False)
class Backend:
    # The type of its devices.
    name: str
    autocast_key: str
    rng_state_bytes: int
    # What is said of tensors that are apart, by ATen operator or else by function, and for "*"
    # the rest but the element-wise. `argument` is on `there`, and the others are on `here`;
    # `device` and `type` are those of each operand.
    messages: Mapping[str, str]
    # Each element-wise operator takes any number of 0-dim CPU tensors.
    takes_cpu_scalars: bool


CUDA = Backend(
    "cuda",
    "AutocastCUDA",
    rng_state_bytes=16,
    messages={
        "masked_fill": "expected self and mask to be on the same device, but got mask on "
        "{device[1]} and self on {device[0]}",
        "convolution": "Input type ({type[0]}) and weight type ({type[1]}) should be the same",
        "*": SAME_DEVICE
        + ", but got {argument} is on {there}, different from other tensors on {here}",
    },
    takes_cpu_scalars=False,
)

MPS = Backend(
    "mps",
    "AutocastMPS",
    rng_state_bytes=44,
    messages={
        "masked_fill": CUDA.messages["masked_fill"],
        "convolution": "slow_conv2d_forward_mps: input(device='{device[0]}') and "
        "weight(device={device[1]}')  must be on the same device",
        "linear": "Tensor for argument {argument} is on cpu but expected on mps",
        "cat": "Passed CPU tensor to MPS op",
        "*": "Placeholder storage has not been allocated on MPS device!",
    },
    takes_cpu_scalars=True,
)

BACKENDS = {backend.name: backend for backend in (CUDA, MPS)}
