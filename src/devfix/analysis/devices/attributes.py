"""Reading and assigning attributes."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix import libraries
from devfix.analysis import guesses
from devfix.analysis.devices.device_expressions import is_on_cuda, place_only
from devfix.analysis.devices.guards import is_about_devices
from devfix.analysis.devices.indexing import part_of
from devfix.analysis.devices.loaders import moved_sample
from devfix.analysis.devices.meetings import dimensions, used_as_tensor, whereabouts
from devfix.analysis.devices.modules import (
    WRAPPERS,
    attach,
    is_weight_name,
    module_attribute,
    replace_weight,
)
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.signs import is_all_torch
from devfix.analysis.devices.trails import extend, made_on_cpu, on_cpu, pin
from devfix.analysis.devices.values import (
    ARRAY,
    CAST,
    HOME,
    LIKELY,
    SHAPE,
    STATE,
    Array,
    Dataset,
    Device,
    Loader,
    Module,
    Opaque,
    Optimizer,
    Tensor,
    Weight,
    home,
)
from devfix.analysis.python.attributes import is_intercepted, own_attribute, set_own_attribute
from devfix.analysis.python.interpreter import ATTRIBUTES, SET_ATTRIBUTES
from devfix.analysis.python.names import bind, ref
from devfix.analysis.python.values import NUMBER, UNKNOWN, Argument, Instance, Ref, Value
from devfix.data.facts import NonLeaf
from devfix.data.sites import AFTER_MOVE
from devfix.libraries import pytorch


@ATTRIBUTES.on(Array)
def _array_attribute(run: Run, value: Array, name: str, node: ast.expr | None) -> Value:
    return SHAPE if name == "shape" else ARRAY if name == "T" else run.opaque()


@ATTRIBUTES.on(Ref)
def _library_attribute(run: Run, value: Ref, name: str, node: ast.expr | None) -> Value:
    found = ref(f"{value.name}.{name}")
    if found.name in pytorch.ANY_AVAILABILITY and node is not None:
        return Ref(found.name, run.site(node))  # it may be tested without being called
    return NUMBER if found.name in libraries.NUMBER_CONSTANTS else found


@ATTRIBUTES.on(Tensor, Weight)
def _tensor_attribute(run: Run, value: Tensor | Weight, name: str, node: ast.expr | None) -> Value:
    if name == "shape":
        return SHAPE
    if name == "device":
        return Device(place_only(value.at))
    if name in pytorch.TENSOR_ATTRIBUTES:
        return Tensor(whereabouts(value), value.rank)
    if name == "is_cuda":
        return is_on_cuda(run, value.at)
    if name in ("values", "indices"):
        return Tensor(whereabouts(value))
    return dimensions(value) if name == "ndim" else UNKNOWN


@ATTRIBUTES.on(Opaque)
def _opaque_attribute(run: Run, value: Opaque, name: str, node: ast.expr | None) -> Value:
    if value._cells and name in value._cells:
        return value._cells[name]
    value.measured |= name in ("shape", "ndim", "device")
    if name in ("shape", "ndim"):
        if run.frame.in_module or is_all_torch(run.frame.file, run.frame.function):
            used_as_tensor(value)
        return SHAPE if name == "shape" else NUMBER
    if name in pytorch.PLAIN_ATTRIBUTES:
        return UNKNOWN
    if name == "device":
        return _device_of(run, value, node)
    if name == "is_cuda":
        used_as_tensor(value)
        return is_on_cuda(run, value.at)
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
    if at is None or guesses.SETTINGS_NAME.fullmatch(owner):
        return part_of(run, value, "device")
    if value.is_received and value.parent is None and not value.not_tensor:
        value.evidence = value.evidence or LIKELY
    return Device(place_only(at))


@ATTRIBUTES.on(Module)
def _module_attribute(run: Run, value: Module, name: str, node: ast.expr | None) -> Value:
    if value.layer in WRAPPERS or name == "module":
        run.may_differ()
    return own_attribute(run, value, name, node) or module_attribute(run, value, name, node)


@ATTRIBUTES.on(Optimizer)
def _optimizer_attribute(run: Run, value: Optimizer, name: str, node: ast.expr | None) -> Value:
    if name == "state":
        run.store(value.cells, STATE, UNKNOWN)  # the program looks after the state itself
    return run.opaque()


@ATTRIBUTES.on(Loader)
def _loader_attribute(run: Run, value: Loader, name: str, node: ast.expr | None) -> Value:
    return value.dataset if name == "dataset" else run.opaque()


@SET_ATTRIBUTES.on(Tensor, Weight)
def _set_on_tensor(
    run: Run, owner: Tensor | Weight, name: str, node: ast.expr | None, argument: Argument
) -> None:
    if name == "data":
        _replace_data(run, owner, node, argument)
    else:
        run.escape(argument.whole)


@SET_ATTRIBUTES.on(Opaque)
def _set_on_opaque(
    run: Run, owner: Opaque, name: str, node: ast.expr | None, argument: Argument
) -> None:
    value = argument.value
    if name == "data" or is_weight_name(name):
        replace_weight(run, owner.owning_layer, value)
    if name == "data":
        _replace_data(run, owner, node, argument)
        return
    run.escape(argument.whole)  # an unknown owner may be moved with what it holds
    is_lost = isinstance(value, Tensor) and on_cpu(value.at)
    set_own_attribute(run, owner, name, node, Argument(UNKNOWN, None) if is_lost else argument)


@SET_ATTRIBUTES.on(Module)
def _set_on_module(
    run: Run, owner: Module, name: str, node: ast.expr | None, argument: Argument
) -> None:
    value = argument.value
    if is_intercepted(run, owner, name):
        run.escape(argument.whole)
        return
    if isinstance(value, Tensor) and value.copied and value.at and argument.node is not None:
        _report_non_leaf(run, value, argument.node)
    is_followed = name == "weight" and isinstance(value, Weight)
    may_replace_part = owner.layer in pytorch.COMPOSITE_LAYERS and owner.cls is None
    if not is_followed and (not name or is_weight_name(name) or may_replace_part):
        replace_weight(run, owner, value)
    attach(run, owner, name or None, argument)


@SET_ATTRIBUTES.on(Dataset)
def _set_on_dataset(
    run: Run, owner: Dataset, name: str, node: ast.expr | None, argument: Argument
) -> None:
    run.escape(argument.whole)
    if not is_about_devices(argument.node) and not getattr(argument.value, "moved", False):
        return
    owner.sample = moved_sample(run)
    for loader in run.world.loaders:
        if loader.dataset is owner:
            _set_on_loader(run, loader, name, node, argument)


@SET_ATTRIBUTES.on(Loader)
def _set_on_loader(
    run: Run, owner: Loader, name: str, node: ast.expr | None, argument: Argument
) -> None:
    run.escape(argument.whole)
    owner.batch = run.opaque()


def _report_non_leaf(run: Run, value: Tensor, node: ast.expr) -> None:
    assert value.copied is not None and value.at is not None
    # A copy of a parameter that is kept elsewhere is legal; one made in this statement is lost.
    if value.copied.statement is run.frame.statement and value.trainable and run.machine.gpus:
        run.report(
            NonLeaf(run.site(node), run.machine.gpus, value.copied, "attribute", value.at.place),
            value.at.basis,
        )


def _replace_data(
    run: Run, owner: Tensor | Weight | Opaque, node: ast.expr | None, argument: Argument
) -> None:
    at = getattr(argument.value, "at", None)
    if run.machine.is_mac and not isinstance(owner, Opaque):
        owner.dtype = None  # this is a way to cast it in place
        if isinstance(owner, Weight) and owner.parent is not None:
            run.store(owner.parent.cells, CAST, UNKNOWN)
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
            run.escape(owner.parent)
        run.store(owner.cells, HOME, UNKNOWN)
    elif isinstance(owner, Opaque):
        owner.at = None
    elif isinstance(node, ast.Name):
        bind(run, node.id, replace(owner, at=None))
    elif isinstance(node, ast.Attribute):
        holder = run.seen(node.value)
        if isinstance(holder, Instance):
            run.store(holder.cells, node.attr, replace(owner, at=None))
