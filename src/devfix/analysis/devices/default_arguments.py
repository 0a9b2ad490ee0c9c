"""A parameter whose default names a GPU, in a call that could have given it the right device."""

from __future__ import annotations

from devfix.analysis import guesses
from devfix.analysis.devices.device_expressions import as_device
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import Device, Opaque
from devfix.analysis.index.syntax import parameters
from devfix.analysis.python.interpreter import Frame
from devfix.data.facts import DeviceLeftOut


def check_default_device(run: Run, frame: Frame) -> None:
    assert frame.function is not None and frame.caller is not None
    for parameter, default in parameters(frame.function):
        name = parameter.arg
        if default is None or not guesses.DEVICE_NAME.fullmatch(name):
            continue
        device = as_device(run, frame.arguments[name])
        literal = device.at.literal if device and device.at else None
        if literal is None or literal.code is not frame.file.code:
            continue
        is_default = literal.code.span(default).contains(literal.span)
        is_plain = not frame.file.contents(default).mentions("is_available")
        is_used = name in frame.file.contents(frame.function).names
        if is_default and is_plain and is_used and _has_own_device(frame, name):
            run.report(DeviceLeftOut(frame.caller, 0, name, literal), guesses.CALLERS_DEVICE)


def _has_own_device(frame: Frame, name: str) -> bool:
    """Whether the caller has a variable of that name, which no literal ties to a GPU."""
    outer = getattr(frame.caller and frame.caller.view, "frame", None)
    own = outer.cells.get(name) if isinstance(outer, Frame) else None
    return isinstance(own, Opaque) or (isinstance(own, Device) and not (own.at and own.at.literal))
