"""A program's questions about types and attributes, answered where flow is sure."""

from __future__ import annotations

from devfix import pytorch
from devfix.flow.attributes import store_attribute
from devfix.flow.classes import defines, is_open, lineage
from devfix.flow.conditions import boolean
from devfix.flow.modules import PART, WRAPPERS, attach
from devfix.flow.run import LIBRARY, Run
from devfix.flow.trails import escape, unknown_call
from devfix.flow.values import (
    ARRAY,
    NONE,
    UNKNOWN,
    Call,
    Class,
    Const,
    Instance,
    Map,
    Module,
    Opaque,
    Ref,
    Seq,
    Tensor,
    Value,
    Weight,
)


@LIBRARY.on("builtins.getattr")
def _getattr(run: Run, name: str, call: Call) -> Value:
    owner, attribute = call.value(0) or UNKNOWN, call.value(1)
    if not isinstance(attribute, Const):
        if isinstance(owner, Ref) and owner.name == "torchvision.models":
            return Ref("torchvision.models.model")
        if isinstance(owner, Instance) and not owner.symbolic:
            escape(run, owner)
        return run.opaque()
    present = _has(run, owner, str(attribute.value))
    if len(call.arguments) < 3 or present:
        return run.attribute(owner, str(attribute.value))
    return call.arguments[2].value if present is False else run.opaque()


@LIBRARY.on("builtins.setattr")
def _setattr(run: Run, name: str, call: Call) -> Value:
    if len(call.arguments) == 3:
        owner, attribute = call.arguments[0].value, call.arguments[1].value
        if isinstance(attribute, Const) and isinstance(owner, (Instance, Opaque)):
            store_attribute(run, owner, str(attribute.value), call.arguments[2])
            return NONE
        if isinstance(owner, Module):
            attach(run, owner, None, call.arguments[2])
            return NONE
    return unknown_call(run, call)


@LIBRARY.on("builtins.hasattr")
def _hasattr(run: Run, name: str, call: Call) -> Value:
    attribute = call.value(1)
    if not isinstance(attribute, Const):
        return UNKNOWN
    return boolean(_has(run, call.value(0) or UNKNOWN, str(attribute.value)))


def _has(run: Run, owner: Value, name: str) -> bool | None:
    if isinstance(owner, (Tensor, Seq, Map)) and name in (*pytorch.MOVE_METHODS, "device"):
        return isinstance(owner, Tensor) or getattr(owner, "movable", False)
    if not isinstance(owner, Instance) or owner.symbolic:
        return None
    if isinstance(owner, Module) and owner.layer in WRAPPERS:
        return None if owner.settings.get("conditional") or name != "module" else True
    if isinstance(owner, Module) and name == "module" and name not in owner.cells:
        return None if owner.layer in (PART, "loaded") else False
    held = owner.cells.get(name)
    if (held is not None and not isinstance(held, Opaque)) or (
        owner.cls and defines(run, owner.cls, name)
    ):
        return None if (id(owner.cells), name) in run.survey.unsure else True
    return None


@LIBRARY.on("torch.is_tensor")
def _is_tensor(run: Run, name: str, call: Call) -> Value:
    return boolean(_is_instance(run, call.value(0, "obj") or UNKNOWN, Ref("torch.Tensor")))


@LIBRARY.on("builtins.isinstance")
def _isinstance(run: Run, name: str, call: Call) -> Value:
    value, kinds = call.value(0) or UNKNOWN, call.value(1) or UNKNOWN
    options = kinds.items.members if isinstance(kinds, Seq) else (kinds,)
    answers = [_is_instance(run, value, kind) for kind in options]
    return boolean(True if True in answers else None if None in answers else False)


def _type_names(run: Run, value: Value) -> set[str] | None:
    """The library classes that a value is an instance of; None where they are not all known."""
    if isinstance(value, (Tensor, Weight)):
        return {"torch.Tensor"}
    if isinstance(value, Seq) and value.kind != "iterator":
        return {f"builtins.{value.kind}"}
    if isinstance(value, Map) and not value.movable:
        return {"builtins.dict"}
    if isinstance(value, Const):
        return {f"builtins.{kind.__name__}" for kind in type(value.value).__mro__}
    if isinstance(value, Module) and value.layer.startswith(pytorch.NN):
        unsure = value.settings.get("conditional") or (value.cls and is_open(run, value.cls))
        return None if unsure else {value.layer, pytorch.NN + "Module"}
    return {"numpy.ndarray"} if value is ARRAY else None


def _is_instance(run: Run, value: Value, kind: Value) -> bool | None:
    if isinstance(kind, Class):
        if isinstance(value, Instance) and value.cls is not None and not value.symbolic:
            return any(cls.node is kind.node for cls in lineage(run, value.cls).classes)
        return False if isinstance(value, (Const, Seq)) else None
    names = _type_names(run, value)
    if not isinstance(kind, Ref) or names is None:
        return None
    if kind.name in names:
        return True
    concrete = kind.name.startswith("builtins.") or kind.name in _CONCRETE_CLASSES
    return False if concrete else None


_CONCRETE_CLASSES = (
    pytorch.WEIGHTED_LAYERS
    | pytorch.PLAIN_LAYERS
    | {*WRAPPERS, "torch.Tensor", "numpy.ndarray", pytorch.NN + "Module"}
)
