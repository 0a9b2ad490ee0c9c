"""Objects that put a program on a device for it, and call its hooks: trainers and accelerators."""

from __future__ import annotations

import ast
from dataclasses import replace
from fnmatch import filter as filter_names

from devfix.analysis.devices.device_expressions import gpu, request_device
from devfix.analysis.devices.effects import EFFECTS, apply_effect
from devfix.analysis.devices.modules import relocate
from devfix.analysis.devices.moves import Destination, move_opaque, place_after_move
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import unknown_call
from devfix.analysis.devices.values import (
    HOME,
    At,
    Device,
    Framework,
    Loader,
    Module,
    Opaque,
    Tensor,
    home,
)
from devfix.analysis.python.attributes import own_attribute
from devfix.analysis.python.classes import find_member, lineage, members_of
from devfix.analysis.python.interpreter import ATTRIBUTES, METHODS
from devfix.analysis.python.store import Cells
from devfix.analysis.python.unions import mapped
from devfix.analysis.python.values import (
    NONE,
    NUMBER,
    UNKNOWN,
    Call,
    Function,
    Instance,
    Map,
    Method,
    Seq,
    Union,
    Value,
)
from devfix.data.known import Place
from devfix.libraries import effects


@EFFECTS.on(effects.Driver)
def _build(run: Run, driver: effects.Driver, name: str, call: Call) -> Value:
    framework = Framework(None, Cells(run.clock), driver=driver)
    _set_up(run, framework, driver, call)
    return framework


def _set_up(run: Run, framework: Framework, driver: effects.Driver, call: Call) -> None:
    switches = [call.keywords[name].value for name in driver.switches & call.keywords.keys()]
    at: At | None = At(Place("cpu", None, run.tick()))
    settings = [getattr(value, "value", None) for value in switches]
    if run.machine.gpus or any(it in driver.demanding_values for it in settings):
        at = replace(gpu(run, None), backend=None)  # of whichever kind the machine has
    is_switched = not all(it in driver.gpu_values for it in settings)
    if run.machine.gpus and (is_switched or _is_switched_in_settings(run, driver)):
        at = None
    run.store(framework.cells, HOME, request_device(run, at, call.node) or UNKNOWN)
    if driver.keeps and (kept := call.get(0, driver.keeps)):
        run.store(framework.cells, driver.keeps, _moved(run, framework, kept.whole, call))
    if driver.members.get("device") == effects.Device():
        run.store(framework.cells, "device", Device(home(framework.cells)))


def _is_switched_in_settings(run: Run, driver: effects.Driver) -> bool:
    names = driver.settings_switches
    files = (file for file in (run.frame.file, run.reading.file) if file.may_mention(*names))
    keywords = (it for file in files for call in file.whole.calls for it in call.keywords)
    return any(it.arg in names and getattr(it.value, "value", None) is not False for it in keywords)


@ATTRIBUTES.on(Framework)
def _attribute(run: Run, framework: Framework, name: str, node: ast.expr | None) -> Value:
    if found := own_attribute(run, framework, name, node):
        return found
    if framework.driver is not None and name in framework.driver.members:
        return Method(framework, name, getattr(node, "value", None))
    return framework.cells.setdefault(name, run.opaque())


@METHODS.on(Framework)
def _method(run: Run, framework: Framework, method: Method, call: Call) -> Value:
    assert framework.driver is not None
    if method.name == "__init__":
        _set_up(run, framework, framework.driver, call)
        return NONE
    effect = framework.driver.members.get(method.name)
    if isinstance(effect, effects.Moves) and not call.spread and not call.keywords:
        moved = [_moved(run, framework, argument.whole, call) for argument in call.arguments]
        return moved[0] if len(moved) == 1 else run.sequence("tuple", moved)
    if isinstance(effect, effects.Runs):
        _run_hooks(run, framework, effect, call)
        return run.opaque()
    return apply_effect(run, effect or effects.Unreadable(), method.name, call)


def _moved(run: Run, framework: Framework, value: Value, call: Call, depth: int = 0) -> Value:
    """The value, or its copy, on the framework's device."""
    target = home(framework.cells)
    if type(value) is Union:
        return mapped(value, lambda option: _moved(run, framework, option, call, depth))
    if isinstance(value, Module):
        relocate(run, value, place_after_move(run, value.at, target, call))
        return value
    if isinstance(value, Tensor):
        return Tensor(place_after_move(run, value.at, target, call), value.rank, value.dtype)
    if isinstance(value, Opaque):
        moved = move_opaque(run, value, Destination(target), call)
        moved.evidence, moved.prepared = value.evidence if depth else 0, True
        return moved
    if isinstance(value, Loader):
        return Loader(value.site, _moved(run, framework, value.batch, call, 1), value.dataset)
    if isinstance(value, Seq) and depth < 4:
        held = [_moved(run, framework, item, call, depth + 1) for item in value.items.members]
        return run.sequence(value.kind, held, value.items.exact)
    if isinstance(value, Map) and depth < 4:
        items = [(k, _moved(run, framework, v, call, depth + 1)) for k, v in value.cells.items()]
        return type(value)(run.mapping(items).cells)
    run.escape(value)
    return value


def _run_hooks(run: Run, framework: Framework, effect: effects.Runs, call: Call) -> None:
    kept = framework.cells.get(getattr(framework.driver, "keeps", None))
    model = call.value(0, "model") if effect.on_argument else kept
    owner = model if effect.on_argument else framework
    if model is None or not isinstance(owner, Instance):
        unknown_call(run, call)
        return
    _moved(run, framework, model, call)
    loader = next((each.value for each in call if isinstance(each.value, Loader)), None)
    defined = (
        [name for cls in lineage(run, owner.cls).classes for name in members_of(cls)]
        if owner.cls
        else []
    )
    hooks = {
        name: kinds for key, kinds in effect.hooks.items() for name in filter_names(defined, key)
    }
    for name, kinds in hooks.items():
        if isinstance(hook := find_member(run, owner, name), Function):
            batch = _moved(run, framework, loader.batch if loader else run.opaque(), call, 1)
            values = {"model": model, "batch": batch, "number": NUMBER}
            if isinstance(batch, Opaque):
                batch.moved, batch.looped, batch.evidence = False, True, 0
            run.call(hook, Call(call.node, [run.offer(values[kind]) for kind in kinds], {}))
    if effect.on_argument and isinstance(model, Module):
        relocate(run, model, None)  # some releases send it back to the CPU
