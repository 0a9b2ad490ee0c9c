"""Following a value from hand to hand, and letting go of it where flow cannot."""

from __future__ import annotations

import ast
import re
from dataclasses import replace

from devfix.facts import SOMETIMES, Step
from devfix.findings import Event
from devfix.flow.run import Run
from devfix.flow.values import (
    HOME,
    ITEMS,
    REST,
    STATE,
    UNKNOWN,
    At,
    Call,
    Const,
    Function,
    Instance,
    Loader,
    Map,
    Method,
    Module,
    Opaque,
    Optimizer,
    Parameters,
    Seq,
    StateDict,
    Tensor,
    Value,
    Weight,
    home,
    members,
)

_LONGEST_TRAIL = 24
_TRAINS = re.compile(r"(?i)train|^fit|epoch")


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


def pin(run: Run, at: At | None) -> None:
    """Note a use that may need the value where it is, so that no fix moves it any earlier."""
    if at is not None and at.trail is not None and run.machine:
        run.survey.pinned.update(step.site.node for step in at.trail.history())


def escape(run: Run, value: Value, depth: int = 0) -> None:
    """Hand a value to code that flow cannot read, which may move it or change what it holds."""
    if isinstance(value, Tensor):
        pin(run, value.at)
    elif isinstance(value, Opaque):
        pin(run, value.at)
        if value.checkpoint:
            value.checkpoint.direct = True
        if value._cells:
            if on_cpu(home(value.cells)):
                run.store(value.cells, HOME, UNKNOWN)
            if STATE in value.cells:
                run.store(value.cells, STATE, UNKNOWN)
    elif isinstance(value, (Weight, Optimizer)):
        if isinstance(value, Optimizer):
            run.store(value.cells, STATE, UNKNOWN)
        elif on_cpu(value.at):
            run.store(value.cells, HOME, UNKNOWN)
    elif isinstance(value, StateDict):
        value.prefixed = None
    elif isinstance(value, Loader):
        value.escaped = True
    elif depth < 6:
        _escape_contents(run, value, depth + 1)


def _escape_contents(run: Run, value: Value, depth: int) -> None:
    if isinstance(value, (Seq, Map)):
        held = members(value)
        for item in held:
            escape(run, item, depth)
        if isinstance(value, Map):
            for key, item in list(value.cells.items()):
                if isinstance(item, (Tensor, Opaque)) and on_cpu(item.at):
                    run.store(value.cells, key, UNKNOWN)
            value.cells.setdefault(REST, UNKNOWN)
        elif value.kind == "list" and not (held and all(isinstance(v, Module) for v in held)):
            run.store(value.cells, ITEMS, UNKNOWN)
    elif isinstance(value, Instance):
        at = home(value.cells)
        if at is not None and at.place.kind != "cpu":
            return  # libraries take a model to the accelerator, and leave one that is there
        for key, item in list(value.cells.items()):
            there = item if isinstance(item, At) else getattr(item, "at", None)
            if not isinstance(item, (Module, Weight)) and (
                isinstance(item, Const) or on_cpu(there)
            ):
                pin(run, there)
                run.store(value.cells, key, UNKNOWN)
            else:
                escape(run, item, depth)
    elif isinstance(value, (Function, Method)) and value.receiver is not None:
        escape(run, value.receiver, depth)
    elif isinstance(value, Parameters):
        escape(run, value.owner, depth)


def unknown_call(run: Run, call: Call, foreign: bool = False) -> Opaque:
    """The result of a call that flow cannot read."""
    name = getattr(getattr(call.node, "func", None), "id", "")
    # A training function steps its optimizer; any other may be there to move its state.
    kept = (Parameters, Optimizer) if _TRAINS.search(name) else Parameters
    for argument in call:
        if not isinstance(argument.value, kept):
            escape(run, argument.value)
    for item in call.extra:
        escape(run, item)
    result = run.opaque()
    result.foreign = foreign
    return result
