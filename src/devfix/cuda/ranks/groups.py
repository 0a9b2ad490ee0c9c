"""Process groups that say they are NCCL's, and the GPUs on which their ranks communicate."""

from __future__ import annotations

import atexit
import functools
import gc
import os
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist

from ..faults import Fault
from ..machine import machine

NO_BACKEND = "No backend type associated with device type cpu"
_NCCL_RELEASE = (2, 27, 5)
_NCCL_TIMEOUT = timedelta(minutes=10)
_SECONDS_TO_FINISH = 0.05
_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
# By release, what a group's constructor is given for NCCL alone.
_FOR_NCCL = ("backend_options", "pg_options", "device_id")


@dataclass
class Nccl:
    """A group whose backend for GPUs is NCCL."""

    store: Any
    # It has another backend for CPU tensors.
    takes_cpu: bool
    # The GPU that `device_id` has bound it to.
    bound: int | None
    # For each rank, the GPU of its first collective.
    gpus: list[str] = field(default_factory=list)


_groups: dict[Any, Nccl] = {}
# Each is told when a rank first communicates on a GPU that is not its current one.
unchosen_listeners: list[Callable[[], None]] = []


def nccl_of(group: Any) -> Nccl | None:
    return _groups.get(group)


def communicate_on(group: Any, place: int, operands: list[Any], operation: str) -> bool:
    """Make the group's communicator for a GPU. False if another rank has that GPU too."""
    nccl, rank = _groups[group], group.rank()
    mine = f"{os.environ.get('GROUP_RANK', 0)}/{machine.physical(place)}"
    if not nccl.gpus:
        if place != machine.current.index and nccl.bound is None:
            for listener in unchosen_listeners:
                listener()
        nccl.store.set(f"devfix/{rank}", mine)
        nccl.gpus = [nccl.store.get(f"devfix/{it}").decode() for it in range(group.size())]
    others = [it for it, gpu in enumerate(nccl.gpus) if gpu == mine and it != rank]
    if others:
        first, second = sorted((rank, others[0]))
        error = dist.DistBackendError(
            f"NCCL error: invalid usage. Duplicate GPU detected : rank {first} and rank {second} "
            f"both on CUDA device {machine.physical(place)}"
        )
        machine.fail(Fault("shared", error, operands, place=place, operation=operation))
    return not others


def _with_gloo_beneath(make: Callable[..., Any]) -> Callable[..., Any]:
    c10d: Any = dist.distributed_c10d

    @functools.wraps(make)
    def make_group(size: int, rank: int, ranks: Any, backend: Any, *args: Any, **named: Any) -> Any:
        if sys.platform != "win32":
            os.environ["GLOO_SOCKET_IFNAME"] = _LOOPBACK
        config = c10d.BackendConfig(backend)
        backends = config.get_device_backend_map()
        if not machine.has_cuda() or backends.get("cuda") not in ("nccl", "gloo"):
            return make(size, rank, ranks, backend, *args, **named)
        device = named.get("device_id")
        if device is not None and (device.index is None or device.type == "cpu"):
            return make(size, rank, ranks, backend, *args, **named)  # which refuses it
        named = {name: value for name, value in named.items() if name not in _FOR_NCCL}
        group, store = make(size, rank, ranks, c10d.Backend("gloo"), *args, **named)
        if store is None or backends["cuda"] != "nccl":
            return group, store
        c10d._world.pg_map[group] = (backend, store)
        c10d._world.pg_backend_config[group] = str(config)
        _groups[group] = Nccl(store, "cpu" in backends, device and device.index)
        if device is not None:
            warnings.filterwarnings("ignore", r"barrier\(\): using the device")
            communicate_on(group, machine.claim(device.index), [], "init_process_group")
        return group, store

    return make_group


def _answer_as_nccl() -> None:
    kind: Any = dist.ProcessGroup
    device_types, backend_for = kind._device_types.fget, kind._get_backend

    def _device_types(group: Any) -> Any:
        nccl = nccl_of(group)
        return [torch.device("cuda")] if nccl and not nccl.takes_cpu else device_types(group)

    def _get_backend(group: Any, device: torch.device) -> Any:
        if (nccl := nccl_of(group)) and not nccl.takes_cpu and device.type == "cpu":
            raise RuntimeError(NO_BACKEND)
        return backend_for(group, device)

    kind._device_types, kind._get_backend = property(_device_types), _get_backend


@atexit.register
def _end_groups_at_exit() -> None:
    """NCCL only warns of a group that is left open, where gloo's threads may abort the process."""
    if not _groups:
        return
    if dist.is_initialized():
        dist.destroy_process_group()
    _groups.clear()
    # They also abort it if they free a tensor while Python shuts down. A freed group joins them,
    # and the threads of one that the program still holds get the time to finish.
    gc.collect()
    time.sleep(_SECONDS_TO_FINISH)


def install() -> None:
    c10d: Any = dist.distributed_c10d
    c10d._new_process_group_helper = _with_gloo_beneath(c10d._new_process_group_helper)
    c10d.default_pg_nccl_timeout = _NCCL_TIMEOUT
    _answer_as_nccl()
    dist.is_nccl_available = lambda: torch.version.cuda is not None
    torch.cuda.nccl.version = lambda: _NCCL_RELEASE

    def options(**named: Any) -> Any:
        return SimpleNamespace(config=SimpleNamespace(), **named)

    vars(dist).setdefault("ProcessGroupNCCL", type("ProcessGroupNCCL", (), {"Options": options}))
