"""Emulated CUDA: real values on the CPU, under CUDA's placement rules.

This package imports only the standard library and torch, and itself only relatively, so that it
runs under an interpreter where devfix is not installed. Importing it does not import torch.
"""

from __future__ import annotations

import warnings

__all__ = ["NotEmulated", "emulate", "untested_torch"]

# The probes pass on these two releases and on those tried between them.
OLDEST, NEWEST_TESTED = (2, 3), (2, 14)


class NotEmulated(NotImplementedError):
    """The program needs a part of CUDA that has no stand-in. This is no fault of the program."""


def release() -> tuple[int, ...]:
    """The installed torch's major and minor version."""
    import torch

    return tuple(map(int, torch.__version__.split(".")[:2]))


def too_old_torch() -> str | None:
    """A sentence for the user if emulation cannot start on the installed torch."""
    import torch

    if release() >= OLDEST:
        return None
    return f"devfix needs torch {OLDEST[0]}.{OLDEST[1]} or later, and this is {torch.__version__}"


def untested_torch() -> str | None:
    """A sentence for the user if the installed torch is newer than any that was probed."""
    import torch

    if release() <= NEWEST_TESTED:
        return None
    return (
        f"emulated CUDA is tested with torch up to {NEWEST_TESTED[0]}.{NEWEST_TESTED[1]}, "
        f"not {torch.__version__}: its results may be wrong"
    )


def emulate(gpus: int, mps: bool = False) -> None:
    """Make this process a machine with `gpus` GPUs. A later call starts a fresh machine.

    With `mps` it is a Mac, whose one GPU is `mps`, and which has no CUDA.

    Warns on a release of torch that is not tested, and raises `NotEmulated` on one that is too
    old or lacks what emulation needs.
    """
    if gpus < 0:
        raise ValueError(f"the number of GPUs cannot be {gpus}")
    if mps and gpus != 1:
        raise ValueError(f"a Mac has one GPU, not {gpus}")
    if reason := too_old_torch():
        raise NotEmulated(reason)
    caveat = untested_torch()
    try:
        from .install import start

        start(gpus, mps)
    except (ImportError, AttributeError) as error:
        if caveat is None:
            raise
        raise NotEmulated(f"{caveat}, and it cannot start ({error})") from error
    if caveat is not None:
        warnings.warn(caveat, RuntimeWarning, stacklevel=2)
