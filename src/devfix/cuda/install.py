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

from . import (
    absence,
    api,
    calls,
    compiling,
    exchange,
    functions,
    generators,
    gradients,
    halves,
    legacy,
    limits,
    parallel,
    scripts,
    storages,
    streams,
    subclasses,
    tags,
    versions,
)
from .backends import CUDA, MPS
from .machine import machine
from .mps import api as mps_api
from .ranks import collectives, groups, replicas

_BOOT = os.path.join(os.path.dirname(__file__), "boot.py")
_PARTS = (
    *(tags, api, compiling, exchange, functions, generators, gradients, legacy, limits, parallel),
    *(scripts, storages, streams, subclasses, versions, absence, halves, mps_api),
)


def start(gpus: int, mps: bool = False) -> None:
    _install()
    calls.switch_on()
    torch.set_default_device(None)
    machine.reset(gpus, MPS if mps else CUDA)
    generators.reset(gpus)
    api.reset()
    mps_api.reset()
    versions.forget_device_module()


class Inheritance:
    """Unpickled in a spawned process, it calls `function` of this package's `module` there."""

    def __init__(self, module: str, function: str, *arguments: object) -> None:
        self.call = (__package__, module, function, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return runpy.run_path, (_BOOT, {"CALL": self.call})


# What each spawned process does, after it has started emulation and before it loads the program.
# It is given that process's name.
inherited: list[Callable[[str], Inheritance]] = []


@cache
def _install() -> None:
    for part in (*_PARTS, *(groups, collectives, replicas) * torch.distributed.is_available()):
        part.install()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=machine.forked)

    bootstrap = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def bootstrap_thread(thread: threading.Thread) -> None:
        with calls.emulating():  # each thread has its own stack of modes
            bootstrap(thread)

    threading.Thread._bootstrap_inner = bootstrap_thread  # type: ignore[attr-defined]

    prepare = multiprocessing.spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        steps = [Inheritance("install", "start", machine.count(), machine.is_mac)]
        steps += [step(name) for step in inherited]
        return {**prepare(name), "devfix": steps}

    multiprocessing.spawn.get_preparation_data = get_preparation_data
