"""Emulated CUDA: real values on the CPU, under CUDA's placement rules.

This package imports only the standard library and torch, and itself only relatively, so that it
runs under an interpreter where devfix is not installed. Importing it does not import torch.
"""

from __future__ import annotations

import warnings

__all__ = ["NotEmulated", "emulate", "untested_torch"]

# The releases on which every probe agrees.
TESTED_RELEASES = ("2.13", "2.14")


class NotEmulated(NotImplementedError):
    """The program needs a part of CUDA that has no stand-in. This is no fault of the program."""


def untested_torch() -> str | None:
    """A sentence for the user if the probes are not known to pass on the installed torch."""
    import torch

    if ".".join(torch.__version__.split(".")[:2]) in TESTED_RELEASES:
        return None
    return (
        f"emulated CUDA is tested with torch {', '.join(TESTED_RELEASES)}, "
        f"not {torch.__version__}: its results may be wrong"
    )


def emulate(gpus: int) -> None:
    """Make this process a machine with `gpus` GPUs. A later call starts a fresh machine.

    Warns on a release of torch that is not tested, and raises `NotEmulated` on one that lacks
    what emulation needs.
    """
    if gpus < 0:
        raise ValueError(f"the number of GPUs cannot be {gpus}")
    caveat = untested_torch()
    try:
        from .install import start

        start(gpus)
    except (ImportError, AttributeError) as error:
        if caveat is None:
            raise
        raise NotEmulated(f"{caveat}, and it cannot start ({error})") from error
    if caveat is not None:
        warnings.warn(caveat, RuntimeWarning, stacklevel=2)
