"""What torch's values answer when a program asks for their types and attributes."""

from __future__ import annotations

from devfix.analysis.devices.modules import WRAPPERS, has_unreadable_base
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import (
    CONDITIONAL,
    PART,
    UNPICKLED,
    Array,
    Batch,
    Module,
    Tensor,
    Weight,
)
from devfix.analysis.python.conditions import boolean
from devfix.analysis.python.interpreter import CLASS_NAMES, LIBRARY
from devfix.analysis.python.introspection import ask_type
from devfix.analysis.python.values import Call, Ref, Value
from devfix.libraries import pytorch


def has_attribute(run: Run, owner: Value, name: str) -> bool | None:
    if isinstance(owner, (Tensor, Batch)) and name in (*pytorch.MOVE_METHODS, "device"):
        return True
    if not isinstance(owner, Module) or owner.symbolic or name != "module":
        return None
    if owner.layer in WRAPPERS:
        return None if owner.settings.get(CONDITIONAL) else True
    return None if name in owner.cells or owner.layer in (PART, UNPICKLED) else False


@LIBRARY.on("torch.is_tensor")
def _is_tensor(run: Run, name: str, call: Call) -> Value:
    argument = call.get(0, "obj")
    return boolean(
        ask_type(run, call.node, argument.whole, Ref("torch.Tensor")) if argument else None
    )


@CLASS_NAMES.on(Tensor, Weight)
def _of_tensor(run: Run, value: Tensor | Weight) -> list[str] | None:
    return ["torch.Tensor"]


@CLASS_NAMES.on(Array)
def _of_array(run: Run, value: Array) -> list[str] | None:
    return ["numpy.ndarray"] if value.is_sized else None


@CLASS_NAMES.on(Module)
def _of_module(run: Run, value: Module) -> list[str] | None:
    unsure = value.settings.get(CONDITIONAL) or (value.cls and has_unreadable_base(run, value.cls))
    known = value.layer.startswith(pytorch.NN) and not unsure
    return [value.layer, pytorch.NN + "Module"] if known else None
