"""What a fault's report says of the job that this process is a rank of."""

from __future__ import annotations

from collections.abc import Sequence
from types import FrameType
from typing import Any

from torch.nn.parallel import DistributedDataParallel

from ..backends import CPU
from ..machine import machine
from ..tags import storage_of
from .describing import is_a, weights
from .records import record_of
from .stacks import Call, Json, stack_of


def describe_job(
    users: Sequence[FrameType], selves: Sequence[Any], started_at: Call | None
) -> Json | None:
    if machine.rank is None:
        return None
    local_rank = machine.local_rank
    return {
        "local_rank": local_rank,
        # The variables that hold it, in any of the user's frames.
        "local_names": sorted(
            name
            for frame in users
            for name, value in {**frame.f_globals, **frame.f_locals}.items()
            if type(value) is int and value == local_rank
        ),
        "own_gpu": machine.own_gpu(),
        "current_gpu": machine.current.index,
        "started": stack_of(started_at),
        "wrapper": next(filter(None, map(_misplaced_wrapper, selves)), None),
    }


def _misplaced_wrapper(wrapper: Any) -> Json | None:
    """One whose `device_ids` is not where its module is."""
    if not is_a(wrapper, DistributedDataParallel) or not vars(wrapper).get("device_ids"):
        return None
    first = next(weights(wrapper), None)
    storage, built = storage_of(first) if first is not None else None, record_of(wrapper).built
    if storage is None or built is None or storage._place in (CPU, wrapper.device_ids[0]):
        return None
    return {
        "built": built.stack(),
        "moved": storage._origin.call.stack() if storage._origin else [],
        "place": storage._place,
        "wanted": wrapper.device_ids[0],
    }
