"""Runs that are compared start from one seed."""

from __future__ import annotations

import random
from contextlib import suppress

import torch

_SEED = 0


def seed_everything() -> None:
    """A seed that the program sets itself comes later, and wins."""
    random.seed(_SEED)
    torch.manual_seed(_SEED)
    with suppress(ImportError):
        import numpy.random

        numpy.random.seed(_SEED)
        # `default_rng()` asks this for its entropy.
        vars(numpy.random.bit_generator)["randbits"] = random.Random(_SEED).getrandbits
