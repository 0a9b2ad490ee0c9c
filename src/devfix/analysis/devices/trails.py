"""Following a value from hand to hand."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis import guesses
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import HOME, At, Module, Opaque, Optimizer, Parameters, Tensor
from devfix.analysis.python.containers import IN_LIST
from devfix.analysis.python.unions import mapped
from devfix.analysis.python.values import Call, Seq, Union, Value
from devfix.data.findings import Event
from devfix.data.sites import SOMETIMES, Step

_LONGEST_TRAIL = 24


def on_cpu(at: At | None) -> bool:
    return at is not None and at.place.kind == "cpu"


def made_on_cpu(at: At) -> bool:
    return at.place.kind == "cpu" and at.trail is not None and at.trail.history()[0].event == "made"


def extend(run: Run, trail: Step, event: Event, node: ast.expr, detail: str = "") -> Step:
    # In a long chain only the cause and the latest steps are of use.
    steps = trail.history()
    previous = trail if len(steps) < _LONGEST_TRAIL else steps[_LONGEST_TRAIL // 2]
    return run.step(event, node, previous, detail)


def follow(run: Run, value: Value, event: Event, node: ast.expr | None, detail: str = "") -> Value:
    """The value, with one more step in its trail if it is on the CPU and may have to move."""
    if node is None:
        return value
    if type(value) is Union:
        detail = SOMETIMES if event != "stored" else detail
        return mapped(value, lambda option: follow(run, option, event, node, detail))
    if detail == IN_LIST:
        return _kept_in_list(run, value, node)
    if isinstance(value, Tensor):
        at = value.at
        # Moving a leaf anywhere after its factory would cut it off from its optimizer.
        if at and at.trail and at.place.kind == "cpu" and not value.trainable:
            detail = SOMETIMES if at.is_conditional and event != "stored" else detail
            return replace(value, at=at.then(extend(run, at.trail, event, node, detail)))
    elif isinstance(value, Module) and event != "passed":
        at = value.at
        if at and at.trail and at.place.kind == "cpu" and at.trail.event != "moved":
            run.store(value.cells, HOME, at.then(extend(run, at.trail, event, node, detail)))
    elif isinstance(value, Seq) and value.kind == "tuple" and event != "bound":
        items = value.items
        if any(isinstance(item, Tensor) and on_cpu(item.at) for item in items.members):
            followed = (
                follow(run, item, event, node, detail) if isinstance(item, Tensor) else item
                for item in items.members
            )
            return run.sequence("tuple", followed, items.exact)
    return value


def _kept_in_list(run: Run, value: Value, node: ast.expr) -> Value:
    """A value on the GPU remembers where it was put in."""
    if not isinstance(value, (Tensor, Opaque)) or value.at is None or on_cpu(value.at):
        return follow(run, value, "stored", node)
    at = value.at.then(Step("stored", run.site(node), value.at.trail))
    if isinstance(value, Tensor):
        return Tensor(at, value.rank, value.dtype)
    return value if value.not_tensor or value._cells else run.opaque(at, value)


def pin(run: Run, at: At | None) -> None:
    """Note a use that may need the value where it is, so that no fix moves it any earlier."""
    if at is not None and at.trail is not None and run.machine.gpus:
        run.uses.pinned.update(step.site.node for step in at.trail.history())


def unknown_call(run: Run, call: Call, foreign: bool = False) -> Opaque:
    """The result of a call that cannot be read."""
    name = getattr(call.callee_node, "id", "")
    # A training function steps its optimizer; any other may be there to move its state.
    kept = (Parameters, Optimizer) if guesses.TRAINS.is_in(name) else Parameters
    for argument in call:
        if not isinstance(argument.value, kept):
            run.escape(argument.whole)
    for item in call.extra:
        run.escape(item)
    result = run.opaque()
    result.foreign = foreign
    return result
