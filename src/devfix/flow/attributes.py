"""Reading and assigning attributes."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix import pytorch
from devfix.facts import AFTER_MOVE, NonLeaf
from devfix.flow.classes import decorators, find_member, lineage, members_of
from devfix.flow.devices import is_on_gpu, place_only
from devfix.flow.indexing import part_of
from devfix.flow.meetings import used_as_tensor, whereabouts
from devfix.flow.modules import attach, module_attribute
from devfix.flow.names import bind, ref
from devfix.flow.run import ATTRIBUTES, EXPRESSIONS, Run
from devfix.flow.trails import escape, extend, follow, made_on_cpu, on_cpu, pin
from devfix.flow.values import (
    ARRAY,
    HOME,
    LIKELY,
    NUMBER,
    REST,
    SHAPE,
    STATE,
    UNKNOWN,
    Argument,
    Class,
    Const,
    Device,
    Instance,
    Loader,
    Map,
    Method,
    Module,
    Opaque,
    Optimizer,
    Ref,
    Seq,
    Super,
    Tensor,
    Text,
    Value,
    Weight,
    home,
)

_FORGETTABLE = pytorch.AVAILABILITY | pytorch.OTHER_AVAILABILITY


@EXPRESSIONS.on(ast.Attribute)
def _attribute(run: Run, node: ast.Attribute) -> Value:
    return run.attribute(run.eval(node.value), node.attr, node)


@ATTRIBUTES.on(Value)
def _plain_attribute(run: Run, value: Value, name: str, node: ast.expr | None) -> Value:
    if value is ARRAY and name in ("shape", "T"):
        return SHAPE if name == "shape" else ARRAY
    return run.opaque()


@ATTRIBUTES.on(Ref)
def _library_attribute(run: Run, value: Ref, name: str, node: ast.expr | None) -> Value:
    found = ref(f"{value.name}.{name}")
    if found.name in _FORGETTABLE and node is not None:
        return Ref(found.name, run.site(node))
    return NUMBER if found.name in ("math.pi", "numpy.pi", "torch.pi", "math.inf") else found


@ATTRIBUTES.on(Tensor, Weight)
def _tensor_attribute(run: Run, value: Tensor | Weight, name: str, node: ast.expr | None) -> Value:
    if name == "shape":
        return SHAPE
    if name == "device":
        return Device(place_only(value.at))
    if name in pytorch.TENSOR_ATTRIBUTES:
        return Tensor(whereabouts(value), value.rank)
    if name == "is_cuda":
        return is_on_gpu(run, value.at)
    if name in ("values", "indices"):
        return Tensor(whereabouts(value))
    return NUMBER if name == "ndim" else UNKNOWN


@ATTRIBUTES.on(Opaque)
def _opaque_attribute(run: Run, value: Opaque, name: str, node: ast.expr | None) -> Value:
    if value._cells and name in value._cells:
        return value._cells[name]
    value.measured |= name in ("shape", "ndim", "device")
    if name in ("shape", "ndim"):
        if run.frame.in_module or run.frame.source.is_all_torch(run.frame.function):
            used_as_tensor(value)
        return SHAPE if name == "shape" else NUMBER
    if name in pytorch.PLAIN_ATTRIBUTES:
        return UNKNOWN
    if name == "device":
        return _device_of(run, value, node)
    if name == "is_cuda":
        used_as_tensor(value)
        return is_on_gpu(run, value.at)
    if name in pytorch.TENSOR_ATTRIBUTES and value.tensor_level():
        return run.opaque(value.at, value)
    if name == "state" and value._cells:
        run.store(value.cells, STATE, UNKNOWN)
    if name not in pytorch.TENSOR_ATTRIBUTES:
        value.not_tensor = True
    return part_of(run, value, name)


def _device_of(run: Run, value: Opaque, node: ast.expr | None) -> Value:
    at = home(value.cells) if value.not_tensor else value.at
    # `args.device` is an option, not the place of `args`.
    owner = getattr(getattr(node, "value", None), "id", "")
    if at is None or pytorch.SETTINGS_NAME.fullmatch(owner):
        return part_of(run, value, "device")
    if at.trail and at.trail.event == "received" and value.parent is None and not value.not_tensor:
        value.evidence = value.evidence or LIKELY
    return Device(place_only(at))


@ATTRIBUTES.on(Instance, Module)
def _instance_attribute(run: Run, value: Instance, name: str, node: ast.expr | None) -> Value:
    found = value.cells.get(name)
    if found is UNKNOWN:
        found = run.opaque()
        run.store(value.cells, name, found)
    if found is not None:
        return found
    if (found := find_member(run, value, name, node)) is not None:
        return found
    if name == "__dict__":
        escape(run, value)
    if name == "__class__":
        return value.cls or UNKNOWN
    if isinstance(value, Module):
        return module_attribute(run, value, name, node)
    found = value.cells[name] = run.opaque()
    return found


@ATTRIBUTES.on(Class)
def _class_attribute(run: Run, value: Class, name: str, node: ast.expr | None) -> Value:
    return find_member(run, value, name) or run.opaque()


@ATTRIBUTES.on(Super)
def _super_attribute(run: Run, value: Super, name: str, node: ast.expr | None) -> Value:
    return find_member(run, value.instance, name, node, value.after) or Method(value, name, None)


@ATTRIBUTES.on(Optimizer)
def _optimizer_attribute(run: Run, value: Optimizer, name: str, node: ast.expr | None) -> Value:
    if name == "state":
        run.store(value.cells, STATE, UNKNOWN)  # the program looks after the state itself
    return run.opaque()


@ATTRIBUTES.on(Seq, Map)
def _container_attribute(run: Run, value: Seq | Map, name: str, node: ast.expr | None) -> Value:
    if isinstance(value, Map):
        return value.cells.get(name) or value.cells.get(REST) or run.opaque()
    held = value.items.members
    return held[0] if held and name in ("values", "indices") else run.opaque()


@ATTRIBUTES.on(Loader)
def _loader_attribute(run: Run, value: Loader, name: str, node: ast.expr | None) -> Value:
    return value.dataset if name == "dataset" else run.opaque()


@ATTRIBUTES.on(Const, Text)
def _text_attribute(run: Run, value: Value, name: str, node: ast.expr | None) -> Value:
    return UNKNOWN


def set_attribute(run: Run, owner: Value, target: ast.Attribute, argument: Argument) -> None:
    value, name = argument.value, target.attr
    if name == "data" and isinstance(owner, (Tensor, Weight, Opaque)):
        _replace_data(run, owner, target.value, argument)
    elif isinstance(owner, (Instance, Opaque)):
        store_attribute(run, owner, name, argument)
    else:
        escape(run, value)
        for loader in run.loaders:
            if loader.dataset is owner:
                escape(run, loader.batch)


def store_attribute(run: Run, owner: Instance | Opaque, name: str, argument: Argument) -> None:
    value = argument.value
    if isinstance(owner, Instance) and owner.cls and _is_intercepted(run, owner.cls, name):
        escape(run, value)
        return
    if isinstance(owner, Module):
        if isinstance(value, Tensor) and value.copied and value.at and argument.node is not None:
            _report_non_leaf(run, value, argument.node)
        attach(run, owner, name, argument)
        return
    if isinstance(owner, Opaque):
        escape(run, value)  # an unknown owner may be moved with what it holds
        value = UNKNOWN if isinstance(value, Tensor) and on_cpu(value.at) else value
    value = run.opaque() if value is UNKNOWN else follow(run, value, "stored", argument.node, name)
    run.store(owner.cells, name, value)


def _is_intercepted(run: Run, cls: Class, name: str) -> bool:
    """Whether a property's setter gets the value, and may store another."""
    members = (members_of(owner).get(name) for owner in lineage(run, cls).classes)
    return any(member is not None and "property" in decorators(member) for member in members)


def _report_non_leaf(run: Run, value: Tensor, node: ast.expr) -> None:
    assert value.copied is not None and value.at is not None
    # A copy of a parameter that is kept elsewhere is legal; one made in this statement is lost.
    if value.copied.statement is run.frame.statement and value.trainable and run.machine:
        run.report(NonLeaf(run.site(node), run.machine, value.copied, "attribute", value.at.place))


def _replace_data(
    run: Run, owner: Tensor | Weight | Opaque, node: ast.expr, argument: Argument
) -> None:
    at = getattr(argument.value, "at", None)
    if at and owner.at and at.place == owner.at.place:
        return
    was_moved = owner.at is not None and owner.at.place.kind == "gpu" and not run.loops
    if isinstance(owner, Weight) and was_moved and at and made_on_cpu(at) and argument.node:
        trail = extend(run, at.trail, "stored", argument.node, AFTER_MOVE)
        run.store(owner.cells, HOME, at.then(trail))
        return
    pin(run, at)
    if isinstance(owner, Weight):
        if owner.parent is not None:
            escape(run, owner.parent)
        run.store(owner.cells, HOME, UNKNOWN)
    elif isinstance(owner, Opaque):
        owner.at = None
    elif isinstance(node, ast.Name):
        bind(run, node.id, replace(owner, at=None))
    elif isinstance(node, ast.Attribute):
        holder = run.frame.seen.get(node.value)
        if isinstance(holder, Instance):
            run.store(holder.cells, node.attr, replace(owner, at=None))
