"""Instances of the user's classes that are modules, or that extend a library's trainer."""

from __future__ import annotations

import ast

from devfix.analysis import guesses
from devfix.analysis.devices.layers import initialise_layer
from devfix.analysis.devices.modules import WRAPPERS, has_unreadable_base, module_base, new_module
from devfix.analysis.devices.plain import leave_unbuilt
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.signs import makes_weights
from devfix.analysis.devices.trails import unknown_call
from devfix.analysis.devices.values import HOME, Device, Framework, Module
from devfix.analysis.index.syntax import last_name
from devfix.analysis.python.classes import lineage
from devfix.analysis.python.instances import initialise
from devfix.analysis.python.interpreter import METHODS
from devfix.analysis.python.store import Cells
from devfix.analysis.python.values import (
    NONE,
    UNKNOWN,
    Argument,
    Call,
    Class,
    Instance,
    Method,
    Super,
    Value,
)
from devfix.libraries import effect_of
from devfix.libraries.effects import Driver


def instantiate(run: Run, cls: Class, call: Call) -> Instance | None:
    instance = blank_instance(run, cls, call.node)
    if run.entry.constructing and isinstance(instance, Module):
        # Its class is read in its own turn; here only its place matters.
        instance.symbolic = True
        instance.weighted = makes_weights(cls.file, cls.node)
        placed = any(_is_placing(argument) for argument in call) or call.spread_keywords
        unknown_call(run, call)
        if placed:
            run.store(instance.cells, HOME, UNKNOWN)
    elif not isinstance(instance, Module) or not leave_unbuilt(run, instance, cls, call):
        initialise(run, instance, cls, call)
    return instance


def _is_placing(argument: Argument) -> bool:
    named = guesses.DEVICE_NAME.fullmatch(last_name(argument.node))
    return bool(named) or isinstance(argument.value, Device)


def blank_instance(run: Run, cls: Class, node: ast.expr) -> Instance:
    for effect in map(effect_of, lineage(run, cls).foreign):
        if isinstance(effect, Driver):
            return Framework(cls, Cells(run.clock), driver=effect)
    base = module_base(run, cls)
    if base is None:
        return Instance(cls, Cells(run.clock))
    return new_module(run, node, "" if base in WRAPPERS else base, cls)


@METHODS.on(Super)
def _inherited(run: Run, receiver: Super, method: Method, call: Call) -> Value:
    instance = receiver.instance
    if isinstance(instance, Framework):
        return run.call(Method(instance, method.name, None), call)
    if isinstance(instance, Module):
        if method.name == "__init__" and instance.layer:
            initialise_layer(run, instance, call)
            return NONE
        if method.name != "__init__" and not (
            instance.cls and has_unreadable_base(run, instance.cls)
        ):
            return run.call(Method(instance, method.name, None), call)
    return unknown_call(run, call, foreign=True)
