"""A call that repeats an earlier one, with like values in a like state, is not read again."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from devfix.analysis.devices.run import RememberedCall, Run
from devfix.analysis.devices.trails import on_cpu
from devfix.analysis.devices.values import Array, At, Device, Opaque, Shape, Tensor
from devfix.analysis.python.unions import mapped
from devfix.analysis.python.values import (
    NONE,
    NUMBER,
    UNKNOWN,
    Call,
    Const,
    Function,
    Items,
    Map,
    Seq,
    Text,
    Union,
    Value,
    alternatives,
    held_by,
)
from devfix.data.machine import ONE_GPU


def likeness(value: Value, depth: int = 0) -> Hashable:
    """Equal for two values that a function would treat alike. CPU values differ in their trails."""
    if isinstance(value, (Tensor, Opaque, Device)):
        at = value.at
        if isinstance(value, Opaque) and (
            value.checkpoint or value.device or _holds_something(value)
        ):
            return value
        if at is None or (isinstance(value, Device) and at.trail is None):
            return type(value).__name__, at and (at.place.kind, at.place.source)
        if at.place.kind == "cpu":
            return value
        return (
            type(value).__name__,
            at.place,
            at.place.source,
            at.is_conditional,
            getattr(value, "rank", 0) == 0,
        )
    if isinstance(value, Const):
        return value if value.site else (type(value.value), value.value)
    if type(value) is Union:
        return frozenset(likeness(each, depth) for each in alternatives(value))
    if isinstance(value, Seq) and depth < 2:
        return value.kind, tuple(likeness(each, depth + 1) for each in value.items.members)
    if isinstance(value, Map) and depth < 2:
        return tuple((key, likeness(each, depth + 1)) for key, each in value.cells.items())
    if isinstance(value, At):
        return value.place, value.place.source
    if isinstance(value, Items):
        return frozenset(likeness(each, depth + 1) for each in value.members)
    return Text if isinstance(value, Text) else value


def _holds_something(value: Opaque) -> bool:
    return any(not isinstance(it, Opaque) or it.device for it in (value._cells or {}).values())


def key_of(run: Run, function: Function, call: Call) -> Hashable:
    given = tuple(likeness(argument.whole) for argument in call)
    state = run.epoch, run.world.current_gpu, bool(run.muted), call.spread
    return function.node, function.closure, function.receiver, given, tuple(call.keywords), state


def remember(run: Run, key: Hashable, call: Call, result: Value) -> None:
    if _is_plain(result):
        run.entry.outcomes[key] = RememberedCall(
            result, tuple(getattr(a.value, "evidence", 0) for a in call), call.node
        )


def recall(run: Run, key: Hashable, call: Call) -> Value | None:
    outcome = run.entry.outcomes.get(key)
    if outcome is None:
        return None
    for argument, evidence in zip(call, outcome.evidence, strict=True):
        if isinstance(argument.value, Opaque):
            argument.value.evidence = max(argument.value.evidence, evidence)
    if run.machine == ONE_GPU:
        for through in tuple(run.demands.inside[outcome.call]):
            run.demands.inside[call.node].add(through)
            run.may_differ(through=through)
        run.demands.builds.update([call.node] if outcome.call in run.demands.builds else ())
    return _renewed(run, outcome.result)


def _is_plain(value: Value, depth: int = 0) -> bool:
    """Whether a second call could give a copy of it: it is no object, and has no trail to keep."""
    if isinstance(value, (Tensor, Opaque)):
        is_bare = not isinstance(value, Opaque) or not (value.checkpoint or _holds_something(value))
        return is_bare and not on_cpu(value.at)
    if isinstance(value, (Seq, Map, Union)):
        return depth < 3 and all(_is_plain(each, depth + 1) for each in held_by(value))
    return (
        value is NUMBER
        or isinstance(value, (Const, Text, Device, Array, Shape))
        or value is UNKNOWN
    )


def is_data(value: Value, depth: int = 0) -> bool:
    """Whether it is only tensors and numbers, as opposed to an object or a setting."""
    if isinstance(value, (Seq, Map, Union)):
        return depth < 3 and all(is_data(each, depth + 1) for each in held_by(value))
    if isinstance(value, Opaque):
        return not (value.checkpoint or value.is_option or _holds_something(value))
    return value is NONE or value is NUMBER or isinstance(value, (Tensor, Array, Shape))


def _renewed(run: Run, value: Value) -> Value:
    if isinstance(value, Opaque):
        return replace(value, born=run.clock, _cells=None)
    if isinstance(value, Seq):
        held = [_renewed(run, each) for each in value.items.members]
        return run.sequence(value.kind, held, value.items.exact)
    if isinstance(value, Map):
        return type(value)(run.mapping((k, _renewed(run, v)) for k, v in value.cells.items()).cells)
    return mapped(value, lambda each: _renewed(run, each)) if type(value) is Union else value
