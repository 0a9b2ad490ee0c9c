"""Options of `argparse` for a device. A user with a Mac takes MPS, or lets the program choose."""

from __future__ import annotations

import ast

from devfix.analysis import guesses
from devfix.analysis.devices.device_expressions import as_device
from devfix.analysis.devices.library_use import LibraryUse
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import Device, Opaque
from devfix.analysis.index.options import option_name
from devfix.analysis.python.values import NONE, Const, Value, is_none, members
from devfix.libraries import stdlib

_CHANGES_DEFAULT = ("required", "action")


def note(run: Run, use: LibraryUse, chosen: dict[str, Value]) -> None:
    if use.name != "add_argument" or "nargs" in use.call.keywords:
        return
    default, choices, kind = (use.call.value(None, it) for it in ("default", "choices", "type"))
    name = option_name(use.call.node) if isinstance(use.call.node, ast.Call) else None
    convert = getattr(kind, "name", "") if kind else "builtins.str"
    for value in (default or NONE, *members(choices or NONE)):
        device = as_device(run, value)
        if name and device and device.at and device.at.backend == "mps":
            if convert == "torch.device":
                chosen[name] = Device(device.at, is_object=True)
            elif convert == "builtins.str":
                chosen[name] = value
            return
    is_open = default is None or (isinstance(default, Const) and not as_device(run, default))
    is_plain = convert == "builtins.str" and use.call.keywords.keys().isdisjoint(_CHANGES_DEFAULT)
    is_text = is_none(default) or isinstance(getattr(default, "value", None), str)
    if name and guesses.DEVICE_TYPE_OPTION.fullmatch(name) and is_open and is_plain and is_text:
        chosen[name] = default or NONE  # such as "auto"


def fill(run: Run, use: LibraryUse, result: Value, chosen: dict[str, Value]) -> None:
    if use.name in stdlib.PARSING_METHODS:
        options = next(iter(members(result)), result)
        if isinstance(options, Opaque):
            for name, value in chosen.items():
                run.store(options.cells, name, value)
