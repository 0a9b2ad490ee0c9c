"""Where paths meet: one tensor, device or place for two, and what a union is taken for."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from devfix.analysis.devices.device_expressions import as_device, is_absent
from devfix.analysis.devices.guards import is_about_devices, tests_type
from devfix.analysis.devices.modules import WRAPPERS
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import made_on_cpu, pin
from devfix.analysis.devices.values import (
    ARRAY,
    CERTAIN,
    CONDITIONAL,
    TENSOR_LIKE,
    Array,
    At,
    Dataset,
    Device,
    Loader,
    Module,
    Opaque,
    Optimizer,
    OptimizerState,
    StateDict,
    Tensor,
    Weight,
    array_of,
)
from devfix.analysis.python.interpreter import Fresh, Sides
from devfix.analysis.python.values import (
    NUMBER,
    UNKNOWN,
    Const,
    Guard,
    Seq,
    Text,
    Union,
    Value,
    is_none,
    is_number,
    members,
)
from devfix.libraries.pytorch import SOME


def blend(run: Run, a: Value, b: Value, sides: Sides, fresh: Fresh) -> Value | None:
    if isinstance(a, TENSOR_LIKE) and isinstance(b, TENSOR_LIKE):
        return _join_tensors(run, a, b, sides, fresh)
    if isinstance(a, (Const, Text, Device)) and isinstance(b, (Const, Text, Device)):
        return _join_devices(run, a, b, sides)
    if isinstance(a, Array) and isinstance(b, Array):
        is_sized = a.is_sized and b.is_sized
        if a.dtype and a.dtype == b.dtype:
            return array_of(a.dtype, is_sized)
        return ARRAY if is_sized else UNKNOWN
    if isinstance(a, At) and isinstance(b, At):
        return _join_places(run, a, b, sides, (False, False)) or UNKNOWN
    if isinstance(a, OptimizerState) and isinstance(b, OptimizerState):
        return a if a.move else b
    for one, other in ((a, b), (b, a)):
        if isinstance(one, OptimizerState):
            return one if other is not UNKNOWN else UNKNOWN
        is_wrapper = isinstance(one, Module) and one.layer in WRAPPERS
        if isinstance(one, Module) and is_wrapper and one.cells["module"] is other:
            return _join_wrapper(one, other, sides)
    if isinstance(a, StateDict) and isinstance(b, StateDict):
        prefixed = a.prefixed if a.prefixed == b.prefixed else None
        compiled = a.compiled if a.compiled == b.compiled else None
        return StateDict(a.at, prefixed, a.checkpoint, compiled)
    if isinstance(a, (Optimizer, Loader, Dataset)) and type(a) is type(b):
        run.escape(b)  # the first stands for both, so what is done to it misses the second
        return a
    return None


def principal(run: Run, union: Union) -> Value:
    """None would make an operation fail, and a number has no device, so neither matters."""
    if union.principal is None:
        union.principal = _principal(run, union)
    return union.principal


def _principal(run: Run, union: Union) -> Value:
    options = [option for option in union.options if not is_none(option.value)]
    if all(isinstance(option.value, (Const, Text)) or option.value is NUMBER for option in options):
        only = options[0].value if len(options) == 1 else UNKNOWN
        is_text = isinstance(only, Const) and isinstance(only.value, str)
        if isinstance(only, Const) and is_text:
            return Text(str(only.value))
        return NUMBER if is_number(only) else only if isinstance(only, Text) else UNKNOWN
    if any(isinstance(option.value, Tensor) for option in options):
        options = [option for option in options if not is_number(option.value)]
    if len(options) > 1:
        for option in options:
            if isinstance(option.value, TENSOR_LIKE):
                pin(run, option.value.at)  # not every use of the union is followed
        return union
    value, guards, _ = options[0]
    if isinstance(value, Tensor) and value.at and guards:
        return Tensor(value.at.given(guards), value.rank, value.dtype)
    return value


def outline(run: Run, value: Value) -> Hashable:
    at = value if isinstance(value, At) else value.at if isinstance(value, TENSOR_LIKE) else None
    if at is not None:
        return (
            at.place.kind
            if at.place.kind == "cpu" or not run.is_saving or isinstance(value, At)
            else None
        )
    if isinstance(value, Seq) and value.kind == "tuple":
        return frozenset(outline(run, member) for member in members(value)) - {None} or None
    return "tensor" if isinstance(value, Tensor) and not run.is_saving else None


def on_first_turn(run: Run, value: Value) -> Value:
    if isinstance(value, Tensor) and value.at and not value.at.guards:
        return replace(value, at=value.at.given((Guard(None, len(run.path)),)))
    return value


def _join_devices(run: Run, a: Value, b: Value, sides: Sides) -> Value | None:
    devices = [as_device(run, value) for value in (a, b)]
    first, second = (device and device.at for device in devices)
    if first and second and sides[0]:
        if run.machine.is_mac and (on_mac := _chosen_on_mac(run, first, second, sides)):
            return on_mac
        if first.place == second.place:
            return Device(first)
        if (first.place.kind == "cpu") != (second.place.kind == "cpu"):
            # The program lets its user choose, and a user picks what the machine has.
            pick = (first.place.kind == "cpu") == bool(run.machine.gpus)
            chosen = second if pick else first
            return Device(
                At(
                    chosen.place,
                    None,
                    sides[pick],
                    floating=chosen.floating,
                    backend=chosen.backend,
                )
            )
    return Device(None) if any(isinstance(value, Device) for value in (a, b)) else None


def _chosen_on_mac(run: Run, first: At, second: At, sides: Sides) -> Device | None:
    """A user with a Mac picks MPS before the CPU, and the CPU before a GPU that is not there."""
    merits = [-1 if is_absent(run, at) else at.place.kind == "gpu" for at in (first, second)]
    if merits[0] == merits[1] or "caller" in (first.place.kind, second.place.kind):
        return None
    pick = merits[1] > merits[0]
    chosen = second if pick else first
    return Device(At(chosen.place, None, sides[pick], backend=chosen.backend))


def _join_wrapper(wrapper: Module, inner: Value, sides: Sides) -> Value:
    site = wrapper.assigned.get("module")
    tests = [guard.test for side in sides for guard in side if guard.test is not None]
    wraps_here = site is not None and any(
        test in site.view.values() and test.lineno <= (site.statement.end_lineno or 0)
        for test in tests
    )
    if not wraps_here:
        return inner  # the branch takes the wrapper off where there is one
    wrapper.settings[CONDITIONAL] = True
    return wrapper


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
    fresh: Fresh,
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
            return one.given(given) if run.machine.gpus and one.place.kind != "cpu" else None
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
    fresh: Fresh,
) -> Value:
    if isinstance(a, Weight) and isinstance(b, Weight) and a.parent is b.parent:
        return a if fresh[0] else b
    if isinstance(a, Weight) != isinstance(b, Weight) and not (a.at and a.at.place.kind != "cpu"):
        run.escape(a)  # only one of the two would follow a move
        run.escape(b)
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
            run.escape(a)
            run.escape(b)
    return joined


def _join_ranks(a: int | None, b: int | None) -> int | None:
    return a if a == b else SOME if a and b else None
