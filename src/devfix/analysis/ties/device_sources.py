"""What a function has in scope that can say where a device is."""

from __future__ import annotations

import ast

from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import Module, Opaque, Tensor
from devfix.analysis.devices.views import describe
from devfix.analysis.python.values import Instance
from devfix.analysis.ties.graph import DeviceSource
from devfix.analysis.ties.origins import Origins, is_in_constructor
from devfix.data.known import device_expression

_MOST = 48


def device_sources(run: Run, origins: Origins, node: ast.expr) -> list[DeviceSource]:
    frame, is_building = run.frame, is_in_constructor(run.site(node))
    named = [(name, value) for name, value in frame.cells.items() if isinstance(name, str)]
    if isinstance(frame.receiver, Instance) and frame.cells.get("self") is frame.receiver:
        own = frame.receiver.cells.items()
        named += [(f"self.{name}", value) for name, value in own if str(name).isidentifier()]
    found = []
    for name, value in named[:_MOST]:
        # While a module is built, only its own weights are sure to go where it will go.
        is_fit = isinstance(value, Module) or not is_building
        origin = origins.of(value) if isinstance(value, (Module, Tensor, Opaque)) else None
        if is_fit and origin and (spelt := device_expression(name, describe(value, run.clock))):
            found.append(DeviceSource(name, *spelt, origin))
    return found
