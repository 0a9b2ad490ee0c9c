"""Commands such as `torchrun`, which start the user's script once for each rank."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from devfix.libraries import distributed


class Launch(NamedTuple):
    module: str
    # The user's script, if one is named.
    script: str | None
    # On this machine, if that is given as a number.
    ranks: int | None


def launch_of(command: str, is_module: bool, arguments: Sequence[str]) -> Launch | None:
    """None for any other program."""
    module = command if is_module else distributed.LAUNCHERS.get(os.path.basename(command))
    if module not in distributed.LAUNCHER_MODULES:
        return None
    words = [part for argument in arguments for part in argument.split("=", 1)]
    script = next((it for it in arguments if it.endswith(".py") and os.path.isfile(it)), None)
    counts = (value for name, value in pairwise(words) if name in distributed.RANK_COUNTS)
    count = next(counts, "")
    return Launch(module, script, int(count) if count.isdigit() else None)
