"""What is known where paths meet."""

from __future__ import annotations

from collections.abc import Iterable

from devfix.flow.devices import as_device
from devfix.flow.guards import is_about_devices, tests_type
from devfix.flow.run import Run
from devfix.flow.state import Changes
from devfix.flow.trails import escape, made_on_cpu, pin
from devfix.flow.values import (
    CERTAIN,
    NUMBER,
    REST,
    UNKNOWN,
    At,
    Const,
    Dataset,
    Device,
    Guard,
    Instance,
    Items,
    Loader,
    Map,
    Module,
    Opaque,
    Optimizer,
    OptimizerState,
    Ref,
    Seq,
    StateDict,
    Tensor,
    Text,
    Value,
    Weight,
    is_none,
)
from devfix.pytorch import DATA_PARALLEL, DISTRIBUTED, SOME

MOST_MEMBERS = 16

# The conditions under which each of two values arose.
Sides = tuple[tuple[Guard, ...], tuple[Guard, ...]]


def merge(run: Run, first: Changes, second: Changes, test: Guard | None) -> None:
    """Join two branches. `test` leads to the first; without one, neither is preferred."""
    yes = (test,) if test else ()
    no = (Guard(test.test, not test.outcome),) if test else ()
    for slot in {**first, **second}:
        cells, key, _ = first.get(slot) or second[slot]
        a = first[slot][2] if slot in first else cells.get(key)
        b = second[slot][2] if slot in second else cells.get(key)
        if a is None or b is None:
            value = a or b
        else:
            value = join(run, a, b, (yes, no), (slot in first, slot in second))
        if value is not None and (is_none(a) or is_none(b)):
            run.survey.unsure[slot] = (value, run.clock)
        run.store(cells, key, value)


def join_all(run: Run, values: Iterable[Value]) -> Value:
    result: Value | None = None
    for value in values:
        result = value if result is None else join(run, result, value)
    return result or UNKNOWN


def join(
    run: Run,
    a: Value,
    b: Value,
    guards: Sides = ((), ()),
    fresh: tuple[bool, bool] = (False, False),
    depth: int = 0,
) -> Value:
    """One value for two. `guards` lead to each; a `fresh` one was set on its own branch."""
    if a is b:
        return a
    if isinstance(a, (Const, Text, Device)) and isinstance(b, (Const, Text, Device)):
        return _join_constants(run, a, b, guards)
    if isinstance(a, OptimizerState) and isinstance(b, OptimizerState):
        return a if a.move else b
    for one, other, given in ((a, b, guards[0]), (b, a, guards[1])):
        if isinstance(one, OptimizerState):
            return one if other is not UNKNOWN else UNKNOWN
        # Follow the path on which there is a value. Tests for None then agree with that choice.
        if is_none(other) or (_is_number(other) and isinstance(one, Tensor)):
            if isinstance(one, Tensor) and one.at and given:
                return Tensor(one.at.given(given), one.rank, one.dtype)
            return one
    if isinstance(a, At) and isinstance(b, At):
        return _join_places(run, a, b, guards, (False, False)) or UNKNOWN
    if isinstance(a, (Tensor, Opaque, Weight)) and isinstance(b, (Tensor, Opaque, Weight)):
        return _join_tensors(run, a, b, guards, fresh)
    if _is_number(a) and _is_number(b):
        return NUMBER
    if type(a) is type(b) and depth < 4:
        return _join_alike(run, a, b, guards, fresh, depth + 1)
    escape(run, a)
    escape(run, b)
    return UNKNOWN


def _is_number(value: Value) -> bool:
    return value is NUMBER or (isinstance(value, Const) and type(value.value) in (int, float))


def _join_constants(run: Run, a: Value, b: Value, guards: Sides) -> Value:
    if isinstance(a, Const) and isinstance(b, Const) and a.value == b.value:
        return a
    if _is_number(a) and _is_number(b):
        return NUMBER
    devices = [as_device(run, value) for value in (a, b)]
    first, second = (device and device.at for device in devices)
    if first and second and guards[0]:
        if first.place == second.place:
            return Device(first)
        if (first.place.kind == "cpu") != (second.place.kind == "cpu"):
            # The program lets its user choose, and a user picks what the machine has.
            pick = (first.place.kind == "cpu") == bool(run.machine)
            chosen = second if pick else first
            return Device(At(chosen.place, None, guards[pick], floating=chosen.floating))
    if any(isinstance(value, Device) for value in (a, b)):
        return Device(None)
    for one, other in ((a, b), (b, a)):
        if is_none(other) and not isinstance(getattr(one, "value", ""), (bool, int, float)):
            return Text(str(one.value)) if isinstance(one, Const) else one
    return UNKNOWN


def _descends(later: At, earlier: At) -> bool:
    """Whether `later` is `earlier` after a move."""
    step = later.trail
    if step is None or later.place == earlier.place:
        return False
    for _ in range(8):
        if step is None:
            break
        if step.event == "moved" and step.previous is earlier.trail:
            return True
        step = step.previous
    return False


def _join_places(
    run: Run,
    a: At | None,
    b: At | None,
    guards: Sides,
    fresh: tuple[bool, bool],
) -> At | None:
    if a is b:
        return a
    if a and b and a.place == b.place:
        if a.place.kind == "cpu" and _origin(a) is not _origin(b):
            # A fix at either cause would leave the other behind.
            pin(run, a)
            pin(run, b)
        if a.place.kind == "cpu" and b.trail and b.trail.event == "dropped":
            return b
        return b if b.presumed else a
    for one, other, given, is_fresh in ((a, b, guards[0], fresh[0]), (b, a, guards[1], fresh[1])):
        if one is None or not given:
            continue
        if other and _descends(one, other):
            # Follow a move to the GPU; where one back is optional, either place may be meant.
            return one.given(given) if run.machine and one.place.kind != "cpu" else None
        if (
            is_fresh
            and made_on_cpu(one)
            and not (other and (other.place.kind == "gpu" or _descends(other, one)))
            and not any(is_about_devices(g.test) or tests_type(g.test) for g in given)
        ):
            return one.given(given)
    pin(run, a)
    pin(run, b)
    return None


def _origin(at: At) -> object:
    return at.trail and at.trail.history()[0]


def _join_tensors(
    run: Run,
    a: Tensor | Opaque | Weight,
    b: Tensor | Opaque | Weight,
    guards: Sides,
    fresh: tuple[bool, bool],
) -> Value:
    if isinstance(a, Weight) and isinstance(b, Weight) and a.parent is b.parent:
        return a if fresh[0] else b
    if isinstance(a, Weight) != isinstance(b, Weight) and not (a.at and a.at.place.kind != "cpu"):
        escape(run, a)  # only one of the two would follow a move
        escape(run, b)
        return run.opaque()
    at = _join_places(run, a.at, b.at, guards, fresh)
    if not isinstance(a, Opaque) and not isinstance(b, Opaque):
        if at and at.guards and a.at and b.at and a.at.place != b.at.place:
            return Tensor(at, a.rank if at.place == a.at.place else b.rank)
        return Tensor(at, _join_ranks(a.rank, b.rank), a.dtype if a.dtype == b.dtype else None)
    for one in (a, b):
        if isinstance(one, Tensor) and at and one.at and at.trail is one.at.trail and at.guards:
            return Tensor(at, one.rank, one.dtype)
    joined = run.opaque(at)
    levels = [v.tensor_level() if isinstance(v, Opaque) else CERTAIN for v in (a, b)]
    joined.evidence = min(levels)
    if isinstance(a, Opaque) and isinstance(b, Opaque):
        joined.foreign = a.foreign or b.foreign
        joined.checkpoint = a.checkpoint or b.checkpoint
        if a._cells is b._cells:
            joined._cells = a._cells
        else:
            escape(run, a)
            escape(run, b)
    return joined


def _join_ranks(a: int | None, b: int | None) -> int | None:
    return a if a == b else SOME if a and b else None


def _join_alike(
    run: Run,
    a: Value,
    b: Value,
    guards: Sides,
    fresh: tuple[bool, bool],
    depth: int,
) -> Value:
    if isinstance(a, Items) and isinstance(b, Items):
        if a.exact and b.exact and len(a.members) == len(b.members):
            pairs = zip(a.members, b.members, strict=True)
            return Items(tuple(join(run, x, y, guards, fresh, depth) for x, y in pairs), True)
        return Items(bounded(run, dict.fromkeys(a.members + b.members)), False)
    if isinstance(a, Seq) and isinstance(b, Seq):
        items = _join_alike(run, a.items, b.items, guards, fresh, depth)
        assert isinstance(items, Items)
        return run.sequence(a.kind if a.kind == b.kind else "iterator", items.members, items.exact)
    if isinstance(a, Map) and isinstance(b, Map):
        joined = run.mapping({**a.cells, **b.cells}.items())
        for key in a.cells.keys() & b.cells.keys():
            joined.cells[key] = join(run, a.cells[key], b.cells[key], guards, fresh, depth)
        if a.cells.keys() != b.cells.keys():
            joined.cells.setdefault(REST, UNKNOWN)
        joined.movable = a.movable or b.movable
        return joined
    if isinstance(a, Ref) and isinstance(b, Ref) and a.name == b.name:
        return a
    if isinstance(a, StateDict) and isinstance(b, StateDict):
        return StateDict(a.at, a.prefixed if a.prefixed == b.prefixed else None, a.checkpoint)
    if isinstance(a, Module) and isinstance(b, Module):
        for wrapper, inner in ((a, b), (b, a)):
            if wrapper.layer in (DATA_PARALLEL, DISTRIBUTED) and wrapper.cells["module"] is inner:
                if not _wraps_under(wrapper, guards):
                    return inner  # the branch takes the wrapper off where there is one
                wrapper.settings["conditional"] = True
                return wrapper
    # Follow the first of two like objects. A move would then miss the second, so forget that one.
    escape(run, b)
    if isinstance(a, (Instance, Optimizer, Loader, Dataset)) and not _differ(a, b):
        return a
    escape(run, a)
    return UNKNOWN


def _wraps_under(wrapper: Module, guards: Sides) -> bool:
    """Whether the wrapper was made in the branch that is being joined."""
    site = wrapper.assigned.get("module")
    tests = [guard.test for side in guards for guard in side if guard.test is not None]
    return site is not None and any(
        test in site.view.values() and test.lineno <= (site.statement.end_lineno or 0)
        for test in tests
    )


def _differ(a: Value, b: Value) -> bool:
    if isinstance(a, Module) and isinstance(b, Module):
        return "module" in a.cells.keys() ^ b.cells
    return isinstance(a, Instance) and isinstance(b, Instance) and a.cls is not b.cls


def bounded(run: Run, values: Iterable[Value]) -> tuple[Value, ...]:
    """At most `MOST_MEMBERS` values that stand for all of them."""
    kept = tuple(values)
    if len(kept) <= MOST_MEMBERS:
        return kept
    half = MOST_MEMBERS // 2
    return (*kept[:half], join_all(run, kept[half:]))
