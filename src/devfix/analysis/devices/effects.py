"""Carrying out the effects that `devfix.libraries` lists."""

from __future__ import annotations

from dataclasses import replace

from devfix import libraries
from devfix.analysis.devices import layers, loaders
from devfix.analysis.devices.guards import is_about_devices
from devfix.analysis.devices.meetings import require_cpu, whereabouts
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import on_cpu, unknown_call
from devfix.analysis.devices.values import ARRAY, HOME, At, LibraryFunction, Opaque, Tensor, Weight
from devfix.analysis.index.contents import words_of
from devfix.analysis.python.builtins import collection
from devfix.analysis.python.interpreter import CALLS, Table
from devfix.analysis.python.values import (
    NUMBER,
    UNKNOWN,
    Call,
    Function,
    Items,
    Ref,
    Seq,
    Value,
    is_number_or_constant,
    members,
)
from devfix.data.known import CPU
from devfix.libraries import effects
from devfix.libraries.pytorch import SOME

EFFECTS = Table()  # (run, effect, name, call) -> Value


def apply_effect(run: Run, effect: effects.Effect, name: str, call: Call) -> Value:
    handler = EFFECTS.get(type(effect))
    return handler(run, effect, name, call) if handler else unknown_call(run, call, foreign=True)


@CALLS.on(LibraryFunction)
def _applied(run: Run, function: LibraryFunction, call: Call) -> Value:
    return apply_effect(run, function.effect, "a transform", call)


@EFFECTS.on(effects.Harmless)
def _harmless(run: Run, effect: effects.Harmless, name: str, call: Call) -> Value:
    return run.opaque()


@EFFECTS.on(effects.Makes)
def _makes(run: Run, effect: effects.Makes, name: str, call: Call) -> Value:
    if effect.kind != "tensor":
        return ARRAY if effect.kind == "array" else NUMBER
    rank = 0 if call.value(0) is NUMBER else SOME
    return Tensor(At(CPU, run.step("made", call.node, None, name)), rank)


@EFFECTS.on(effects.Follows)
def _follows(run: Run, effect: effects.Follows, name: str, call: Call) -> Value:
    value = call.value(0) or UNKNOWN
    held = members(value) if isinstance(value, Seq) else (value,)
    if len(held) == 1 and isinstance(held[0], (Tensor, Weight)):
        return Tensor(whereabouts(held[0]), SOME)
    if len(held) == 1 and isinstance(held[0], Opaque):
        return run.opaque(held[0].at, held[0])
    return unknown_call(run, call)


@EFFECTS.on(effects.Returns)
def _returns(run: Run, effect: effects.Returns, name: str, call: Call) -> Value:
    value = call.value(0) or run.opaque()
    wanted = getattr(call.value(None, "requires_grad"), "value", None)
    return replace(value, trainable=True) if isinstance(value, Tensor) and wanted is True else value


@EFFECTS.on(effects.Iterates)
def _iterates(run: Run, effect: effects.Iterates, name: str, call: Call) -> Value:
    if call.get(0, "iterable") is None:
        return run.opaque()
    return collection(run, "builtins.iter" if effect.in_order else "builtins.set", call)


@EFFECTS.on(effects.Starts)
def _starts(run: Run, effect: effects.Starts, name: str, call: Call) -> Value:
    function, given = call.value(0, effect.parameter), call.value(1, "args")
    if not isinstance(function, Function) or not (given is None or isinstance(given, Seq)):
        return unknown_call(run, call)
    items = given.items if given else Items((), True)
    held = (*[run.process_number] * effect.numbered, *(items.members if items.exact else ()))
    run.call(function, Call(call.node, [run.offer(value) for value in held], {}, not items.exact))
    return run.opaque()


@EFFECTS.on(effects.Counts)
def _counts(run: Run, effect: effects.Counts, name: str, call: Call) -> Value:
    return run.call(Ref("builtins.range"), call)


@EFFECTS.on(effects.NeedsCpu)
def _needs_cpu(run: Run, effect: effects.NeedsCpu, name: str, call: Call) -> Value:
    shown = libraries.as_written(name)
    for argument in call.arguments:
        if isinstance(argument.value, Seq):
            for item in argument.value.items.members:
                require_cpu(run, call.node, argument, run.offer(item).value, shown, "numpy")
        elif not effect.lists_only:
            require_cpu(run, call.node, argument, argument.value, shown, "numpy")
    first = call.value(0)
    is_scalar = is_number_or_constant(first)
    return UNKNOWN if not effect.gives_array else NUMBER if is_scalar else ARRAY


@EFFECTS.on(effects.Model)
def _model(run: Run, effect: effects.Model, name: str, call: Call) -> Value:
    if call.spread_keywords or not effect.placed_by.isdisjoint(call.keywords):
        return unknown_call(run, call, foreign=True)
    model = layers.build(run, name, call)
    if effect.loads_weights and not on_cpu(run.world.default):
        model.cells[HOME] = UNKNOWN
    return model


@EFFECTS.on(effects.Samples)
def _samples(run: Run, effect: effects.Samples, name: str, call: Call) -> Value:
    return loaders.library_data(run, effect, call)


@EFFECTS.on(effects.Transform)
def _transform(run: Run, effect: effects.Transform, name: str, call: Call) -> Value:
    return LibraryFunction(effect.effect)


@EFFECTS.on(effects.Pipeline)
def _pipeline(run: Run, effect: effects.Pipeline, name: str, call: Call) -> Value:
    """Steps of the library's own, one of which makes a tensor, give it on the CPU."""
    steps = members(call.value(0, "transforms") or UNKNOWN)
    makers = [
        s for s in steps if isinstance(s, LibraryFunction) and isinstance(s.effect, effects.Makes)
    ]
    plain = all(isinstance(step, (LibraryFunction, Opaque)) for step in steps)
    if makers and plain and effect.custom_steps.isdisjoint(words_of(call.node)):
        return makers[0]
    pipeline = unknown_call(run, call, foreign=True)
    pipeline.moved = is_about_devices(call.node)
    return pipeline
