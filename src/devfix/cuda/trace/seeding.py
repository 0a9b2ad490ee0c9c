"""Runs that are compared start from one seed."""

from __future__ import annotations

import random
import zlib
from contextlib import suppress

import torch


def seed_everything(process: str = "") -> None:
    """A seed that the program sets itself comes later, and wins. Each `process` has its own."""
    seed = zlib.crc32(process.encode())
    random.seed(seed)
    torch.manual_seed(seed)
    with suppress(ImportError):
        import numpy.random

        numpy.random.seed(seed)
        # `default_rng()` asks this for its entropy.
        vars(numpy.random.bit_generator)["randbits"] = random.Random(seed).getrandbits
