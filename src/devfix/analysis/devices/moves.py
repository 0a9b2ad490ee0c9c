"""`.to`, `.cuda`, `.cpu` and `.type`: where they send a tensor, or a thing of unknown type."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from devfix.analysis import guesses
from devfix.analysis.devices.device_expressions import (
    as_device,
    gpu,
    is_absent,
    place_only,
    read_device,
    request_device,
)
from devfix.analysis.devices.meetings import used_as_tensor, whereabouts
from devfix.analysis.devices.optimizers import note_state_left_behind
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import on_cpu, pin
from devfix.analysis.devices.values import HOME, LIKELY, At, Device, Opaque, Tensor, Weight, home
from devfix.analysis.index.syntax import last_name
from devfix.analysis.python.values import UNKNOWN, Argument, Call, Const, Ref, Text, Value, is_none
from devfix.data.facts import BadDevice
from devfix.data.known import CPU
from devfix.libraries import pytorch


@dataclass(slots=True)
class Destination:
    """`at` is None where the device is not known; `stays` is for a change of dtype alone."""

    at: At | None = None
    stays: bool = False
    casts: bool = False
    dtype: str | None = None


def dtype_name(value: Value | None) -> str | None:
    if isinstance(value, Ref) and value.name in pytorch.DTYPES:
        name = value.name.removeprefix("torch.")
        return pytorch.CAST_METHODS.get(name, name)
    return None


def _is_dtype(argument: Argument) -> bool:
    named = guesses.DTYPE_NAME.fullmatch(last_name(argument.node))
    return bool(named or dtype_name(argument.value))


def destination(run: Run, name: str, call: Call, is_torch: bool = True) -> Destination:
    """Where a call of the move method `name` sends its receiver."""
    argument = call.get(0, "device")
    if name == "cpu":
        return Destination(At(CPU))
    if name == "xpu":
        return Destination(None if run.machine.is_mac else gpu(run, None))
    if name == "cuda":
        return Destination(request_device(run, _named_gpu(run, argument, call), call.node))
    dtype = call.get(1, "dtype")
    if argument is not None and call.arguments and _is_dtype(argument):
        argument, dtype = call.keywords.get("device"), argument
    found = Destination(casts=dtype is not None, dtype=dtype_name(dtype.value if dtype else None))
    if argument is None or is_none(argument.value):
        found.stays = not call.spread
    elif is_torch or not isinstance(argument.value, Const) or as_device(run, argument.value):
        found.casts |= isinstance(argument.value, (Tensor, Weight))
        found.at = request_device(run, read_device(run, argument).at, call.node)
    return found


def _named_gpu(run: Run, argument: Argument | None, call: Call) -> At:
    if argument is None or is_none(argument.value):
        return gpu(run, run.world.current_gpu, call.node)
    if isinstance(argument.node, ast.Constant) and isinstance(argument.node.value, bool):
        run.report(BadDevice(run.site(argument.node), run.machine.gpus, "flag"))
    at = read_device(run, argument).at
    if at is None or at.place.kind != "gpu" or (run.machine.is_mac and not is_absent(run, at)):
        return gpu(run, None, call.node)
    return at


def place_after_move(run: Run, origin: At | None, target: At | None, call: Call) -> At | None:
    """The place after a move, with the move in its trail."""
    run.may_differ(through=call.node)
    if origin is not None and (target is None or target.place.kind != "cpu"):
        if origin.presumed is run.uses.batches and target is not None:
            run.uses.batches.supported = True
        if origin.place.kind == "caller" and not (
            target and target.place.source == origin.place.source
        ):
            run.entry.kept_on_cpu.add(origin.place.source)  # it is moved, so it may be anywhere
    if origin is not None and origin.place.kind == "cpu":
        pin(run, origin)  # what is moved piece by piece is kept on the CPU on purpose
    if target is None or (target.place.kind == "cpu" and target.trail):
        return target
    step = run.step("moved", call.node, origin.trail if origin else None)
    return At(target.place, step, target.guards, target.literal, basis=target.basis)


def move_tensor(run: Run, tensor: Tensor | Weight, target: Destination, call: Call) -> Tensor:
    origin = whereabouts(tensor)
    dtype = target.dtype if target.casts else tensor.dtype
    if target.stays:
        return Tensor(origin, tensor.rank, dtype)
    moved = Tensor(place_after_move(run, origin, target.at, call), tensor.rank, dtype)
    if tensor.trainable and on_cpu(origin) and moved.at and not on_cpu(moved.at):
        moved.trainable, moved.copied = True, run.site(call.node)
    return moved


def move_opaque(run: Run, value: Opaque, target: Destination, call: Call) -> Opaque:
    """Move both ways: in place, should it be a module or a batch, and as a copy."""
    moved = run.opaque(value.at, value)
    moved.evidence, moved.rank, moved.foreign = LIKELY, value.rank, value.foreign
    moved.unpacked, moved.constructed = value.unpacked, value.constructed
    moved.checkpoint = value.checkpoint
    if target.stays:
        moved._cells = value._cells
        return moved
    moved.at = place_after_move(run, value.at, target.at, call)
    for key, part in list(value.cells.items()):
        if isinstance(part, Tensor) or (isinstance(part, Opaque) and part.device is None):
            run.store(value.cells, key, None)
    value.moved = True
    old = home(value.cells)
    step = run.step("moved", call.node, old.trail if old else None)
    at = moved.at and At(moved.at.place, step, moved.at.guards, basis=moved.at.basis)
    run.store(value.cells, HOME, at or UNKNOWN)
    moved.cells[HOME] = at or UNKNOWN
    note_state_left_behind(run, value, call.node)
    return moved


def retype(run: Run, tensor: Tensor | Weight | Opaque, name: str, call: Call) -> Value:
    """`.type(...)` and `.type_as(...)`, which move as well as cast."""
    origin = whereabouts(tensor)
    argument = call.get(0, "dtype")
    if argument is None:
        return Text("torch.*Tensor", meaning=Device(place_only(origin)))
    kind = argument.value
    if name == "type_as":
        used_as_tensor(kind)
        target = place_only(getattr(kind, "at", None))
        return Tensor(place_after_move(run, origin, target, call), tensor.rank)
    # A variable may hold a tensor type, whatever it is called; a tensor's `.dtype` does not.
    if dtype_name(kind) or (kind is UNKNOWN and last_name(argument.node) == "dtype"):
        return Tensor(origin, tensor.rank, dtype_name(kind))
    if isinstance(kind, Text) and isinstance(kind.meaning, Device):
        # The name of a tensor's type says "cuda" but not which GPU.
        at = kind.meaning.at
        if at is not None and at.place.kind != "cpu":
            at = gpu(run, run.world.current_gpu, call.node) if run.machine.gpus else None
        return Tensor(place_after_move(run, None, at, call), tensor.rank)
    text = kind.name if isinstance(kind, Ref) else str(getattr(kind, "value", ""))
    prefix, _, legacy = text.rpartition(".")
    dtype = pytorch.LEGACY_TYPES.get(legacy)
    if dtype and prefix == "torch.cuda":
        at = request_device(run, gpu(run, run.world.current_gpu, call.node), call.node)
        return Tensor(place_after_move(run, origin, at, call), tensor.rank, dtype)
    if dtype and prefix == "torch" and legacy != "Tensor":
        if origin is not None and origin.place.kind == "cpu":
            pin(run, origin)  # an earlier move would be undone here
        return Tensor(At(CPU, run.step("made", call.node, None, text)), tensor.rank, dtype)
    return Tensor(None, tensor.rank)
