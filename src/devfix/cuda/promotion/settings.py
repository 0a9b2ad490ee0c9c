"""What a call into the library was told about the device, which promotion cannot change."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Literal

import torch
from torch import nn

from ..backends import CPU
from ..trace.describing import attributes, is_a

# "elsewhere": not the GPU that the test's tensors are on. "unset": None, so the library chooses.
Setting = Literal["elsewhere", "unset"] | None

_DEVICES = re.compile(r"_?(\w+_)?device|dev|map_location|accelerator")
_SWITCHES = re.compile(r"_?(use_|is_|on_)?(cuda|gpu)")
_NAMED_PLACE = re.compile(r"cpu(:0)?|cuda(?::(\d+))?")


@cache
def _kind_of(name: object) -> str:
    text = name if isinstance(name, str) else ""
    return "device" if _DEVICES.fullmatch(text) else "switch" if _SWITCHES.fullmatch(text) else ""


def place_named(value: Any) -> int | None:
    """The place that a device, or a device's name, stands for."""
    named = _NAMED_PLACE.fullmatch(str(value)) if is_a(value, (str, torch.device)) else None
    return named and (CPU if named[0].startswith("cpu") else int(named[2] or 0))


def setting_in(named: Mapping[Any, Any], target: int) -> Setting:
    found: Setting = None
    for name in filter(_kind_of, list(named)):
        value = named[name]
        if _kind_of(name) == "switch":
            if value is False or (value is True and target):
                return "elsewhere"
        elif value is None:
            found = "unset"
        elif place_named(value) not in (None, target):
            return "elsewhere"
    return found


def stored_setting(value: Any, target: int) -> Setting:
    """Of an object or a dict: a `device` that it keeps, or that its configuration does."""
    settings = {setting_in(held, target) for held in _namespaces(value)}
    return "elsewhere" if "elsewhere" in settings else "unset" if "unset" in settings else None


def _namespaces(value: Any) -> Iterator[Mapping[Any, Any]]:
    if is_a(value, dict):
        yield dict(dict.items(value)) if dict.__len__(value) < 100 else {}
        return
    if is_a(value, (torch.Tensor, type, type(inspect))):
        return
    held = vars(value) if is_a(value, nn.Module) else attributes(value)
    # A module's stale `self.device` is a bug, unless its user is the one to choose it.
    kind: type = type(value)
    if not is_a(value, nn.Module) or _is_told_its_device(kind):
        yield held
    for name in ("config", "cfg", "args", "hparams", "options", "opt"):
        if name in held:
            yield held[name] if is_a(held[name], dict) else attributes(held[name])


@cache
def _is_told_its_device(kind: type) -> bool:
    owners = [it for it in kind.__mro__ if not it.__module__.startswith("torch.")]
    constructors = (inspect.unwrap(vars(it)["__init__"]) for it in owners if "__init__" in vars(it))
    codes = (it.__code__ for it in constructors if inspect.isfunction(it))
    taken = (c.co_varnames[: c.co_argcount + c.co_kwonlyargcount] for c in codes)
    keeps_it_itself = any("_apply" in vars(it) or "to" in vars(it) for it in owners)
    return keeps_it_itself or any(_kind_of(name) for names in taken for name in names)
