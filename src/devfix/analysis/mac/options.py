"""Options of `argparse` that name MPS by default, or offer it. A user with a Mac takes that."""

from __future__ import annotations

from devfix.analysis.devices.devices import as_device
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import Device, Opaque
from devfix.analysis.mac.uses import Use
from devfix.analysis.python.values import NONE, Const, Value, members


def _destination(use: Use) -> str | None:
    given = (each.value for each in use.call.arguments)
    flags = [str(each.value) for each in given if isinstance(each, Const)]
    flag = next((it for it in flags if it.startswith("--")), next(iter(flags), ""))
    named = use.call.value(None, "dest") or Const(flag.lstrip("-").replace("-", "_"))
    return str(named.value) if isinstance(named, Const) else None


def note(run: Run, use: Use, chosen: dict[str, Value]) -> None:
    if use.name != "add_argument" or "nargs" in use.call.keywords:
        return
    default, choices, kind = (use.call.value(None, it) for it in ("default", "choices", "type"))
    convert = getattr(kind, "name", "") if kind else "builtins.str"
    for value in (default or NONE, *members(choices or NONE)):
        device, name = as_device(run, value), _destination(use)
        if name and device and device.at and device.at.backend == "mps":
            if convert == "torch.device":
                chosen[name] = Device(device.at, is_object=True)
            elif convert == "builtins.str":
                chosen[name] = value
            return


def fill(run: Run, use: Use, result: Value, chosen: dict[str, Value]) -> None:
    if use.name in ("parse_args", "parse_known_args"):
        options = next(iter(members(result)), result)
        for name, value in chosen.items() if isinstance(options, Opaque) else ():
            assert isinstance(options, Opaque)
            run.store(options.cells, name, value)
