"""Puts the parts in place, in this process and in the threads and processes that it starts."""

from __future__ import annotations

import multiprocessing.spawn
import os
import runpy
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from . import tags, versions
from .autograd import backward_pass, custom_functions
from .backends import CUDA, MPS
from .dispatch import function_mode
from .machine import machine
from .mps import api as mps_api
from .patches import (
    cuda_api,
    data_parallel,
    dlpack,
    generators,
    legacy_types,
    not_emulated,
    optimizers,
    storages,
    streams,
    torch_compile,
    torchscript,
    without_cuda,
    wrapper_subclasses,
)
from .paths import BOOT
from .precision import half_faults
from .ranks import collectives, groups, replicas

# In the order of their installing: `without_cuda` wraps what `cuda_api` has put in place.
_PARTS = (
    tags,
    cuda_api,
    torch_compile,
    optimizers,
    dlpack,
    custom_functions,
    generators,
    backward_pass,
    legacy_types,
    not_emulated,
    data_parallel,
    torchscript,
    storages,
    streams,
    wrapper_subclasses,
    versions,
    without_cuda,
    half_faults,
    mps_api,
)
_PARTS_FOR_RANKS = (groups, collectives, replicas)


def start(gpus: int, mps: bool = False) -> None:
    _install()
    function_mode.switch_on()
    torch.set_default_device(None)
    machine.reset(gpus, MPS if mps else CUDA)
    generators.reset(gpus)
    cuda_api.reset()
    mps_api.reset()
    versions.forget_device_module()


class CallInChild:
    """Unpickled in a spawned process, it calls `function` of this package's `module` there."""

    def __init__(self, module: str, function: str, *arguments: object) -> None:
        self.call = (__package__, module, function, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return runpy.run_path, (BOOT, {"CALL": self.call})


# What each spawned process does, after it has started emulation and before it loads the program.
# It is given that process's name.
calls_in_children: list[Callable[[str], CallInChild]] = []


@cache
def _install() -> None:
    for part in (*_PARTS, *(_PARTS_FOR_RANKS if torch.distributed.is_available() else ())):
        part.install()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=machine.forked)

    bootstrap = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def bootstrap_thread(thread: threading.Thread) -> None:
        with function_mode.emulating():  # each thread has its own stack of modes
            bootstrap(thread)

    threading.Thread._bootstrap_inner = bootstrap_thread  # type: ignore[attr-defined]

    prepare = multiprocessing.spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        steps = [CallInChild("install", "start", machine.count(), machine.is_mac)]
        steps += [step(name) for step in calls_in_children]
        return {**prepare(name), "devfix": steps}

    multiprocessing.spawn.get_preparation_data = get_preparation_data
