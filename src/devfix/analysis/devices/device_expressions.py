"""Device expressions: which place each names, and whether the machine has it."""

from __future__ import annotations

import ast
import re
from dataclasses import replace
from typing import Literal

from devfix.analysis import guesses
from devfix.analysis.devices.guards import is_about_devices, may_guard_gpu, may_rule_out_macs
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import At, Device, Opaque, Tensor, Weight
from devfix.analysis.index.syntax import last_name
from devfix.analysis.python.expressions import pattern_of
from devfix.analysis.python.interpreter import ATTRIBUTES, LIBRARY
from devfix.analysis.python.values import (
    FALSE,
    NUMBER,
    TRUE,
    UNKNOWN,
    Argument,
    Call,
    Const,
    Text,
    Union,
    Value,
    alternatives,
    is_none,
)
from devfix.data.facts import BadDevice, MissingGpu
from devfix.data.grades import PROVED
from devfix.data.known import Place
from devfix.data.machine import NO_GPU, TWO_GPUS
from devfix.libraries import pytorch

_DEVICE_STRING = re.compile(r"([a-z]+)(?::(0|[1-9]\d*|\*))?")
# Strings that are worth remembering the site of: devices, well or badly spelt.
MAYBE_DEVICE = re.compile(r"(?i)\s*(?:cuda|cpu|gpu|mps|xpu)[\s:_]*(?:[\d,]*|\*)\s*")


def device_string(run: Run, value: Const | Text, node: ast.expr) -> Value:
    """Remember where a string that may name a device is written."""
    if MAYBE_DEVICE.fullmatch(pattern_of(value)):
        value.site = run.site(node)
        run.may_differ()
        if not run.machine.cuda_gpus:
            run.demands.unguarded.add(node)
            if any(may_guard_gpu(guard.test) for guard in run.path) or _is_compared(run, node):
                run.demands.guarded.add(node)
    return value


def _is_compared(run: Run, node: ast.expr) -> bool:
    """A loop over the CPU and a GPU is there to compare the two."""
    listed = getattr(getattr(run.frame.statement, "iter", None), "elts", ())
    return node in listed and any(getattr(each, "value", None) == "cpu" for each in listed)


def gpu(run: Run, index: int | None, literal: ast.expr | None = None, backend: str = "cuda") -> At:
    if index:
        run.may_differ(TWO_GPUS)
        run.demands.names_others = True
    site = run.site(literal) if literal is not None else None
    return At(Place("gpu", index, run.tick()), literal=site, backend=backend)


def is_absent(run: Run, at: At) -> bool:
    """Whether a device names a kind of GPU that a Mac lacks. Elsewhere any kind will do."""
    return run.machine.is_mac and at.backend not in (None, "mps")


def caller_place(run: Run) -> Place:
    return Place("caller", None, run.tick())


def as_device(run: Run, value: Value) -> Device | None:
    """The device that a value surely names, if it is a device or a valid device string."""
    if isinstance(value, Device):
        return value
    if not isinstance(value, (Const, Text)):
        return None
    if value.meaning is None:
        text = value.pattern if isinstance(value, Text) else value.value
        match = _DEVICE_STRING.fullmatch(text) if isinstance(text, str) else None
        if match is None or match[1] not in pytorch.DEVICE_TYPES:
            return None
        at = At(Place("cpu", None, run.tick())) if match[1] == "cpu" else None
        if match[1] in pytorch.ACCELERATORS:
            index = run.world.current_gpu if match[2] is None else None
            index = int(match[2]) if match[2] and match[2] != "*" else index
            at = gpu(run, index, backend=match[1])
            at.literal = value.site if match[1] == "cuda" else None
            at.floating = match[2] is None
        value.meaning = Device(at)
    return value.meaning if isinstance(value.meaning, Device) else None


def read_device(run: Run, argument: Argument) -> Device:
    """The device for an argument that has to be one."""
    value = argument.value
    if device := as_device(run, value):
        return device
    if type(value) is Union:  # a setting that is given from outside, or else has a default
        value = next((it for it in alternatives(value) if isinstance(it, Opaque)), value)
    if isinstance(value, Const):
        if type(value.value) is int and value.value >= 0:
            if run.machine.is_mac:
                return Device(None)  # what a bare number means there depends on the release
            written = isinstance(argument.node, ast.Constant)
            return Device(gpu(run, value.value, argument.node if written else None))
        if value.site is not None and argument.node is not None:
            fault: Literal["spelling", "number"] = "number" if value.value == -1 else "spelling"
            run.report(BadDevice(run.site(argument.node), run.machine.gpus, fault, value.site))
    elif isinstance(value, (Tensor, Weight)):
        return Device(place_only(value.at))
    elif guesses.GPU_INDEX_NAME.fullmatch(last_name(argument.node)):
        return Device(None if run.machine.is_mac else gpu(run, None))
    elif isinstance(value, Opaque):
        if value.device is None and guesses.DEVICE_NAME.fullmatch(last_name(argument.node)):
            basis = PROVED if value.is_option else guesses.NAMED_DEVICE
            value.device = Device(At(caller_place(run), basis=basis))
        if value.device is not None:
            return value.device
        if value.tensor_level():
            return Device(place_only(value.at))
        if value.at and value.is_received and value.parent is None:
            value.device = Device(At(value.at.place, basis=guesses.ANY_DEVICE))
            return value.device
    return Device(None)


def place_only(at: At | None) -> At | None:
    """Where a tensor is, as a device to put another."""
    if at is None or at.presumed:
        return None
    # What follows a CPU tensor is on the CPU for that tensor's reason.
    return at if at.place.kind == "cpu" else At(at.place, None, at.guards, basis=at.basis)


def device_number(run: Run, at: At | None, node: ast.expr) -> Value:
    """What `get_device()` gives, which on the CPU is -1 and no device at all."""
    run.may_differ()
    if at is None or at.presumed or at.place.kind == "caller":
        return NUMBER
    if at.place.kind == "cpu":
        return Const(-1, run.site(node))
    return Text("*", meaning=Device(place_only(at)))


def request_device(run: Run, at: At | None, node: ast.expr) -> At | None:
    """Put something on a device, at `node`. Reports a GPU that the machine lacks."""
    if at is None or at.place.kind == "caller":
        return at
    wants_gpu = at.place.kind == "gpu"
    if run.entry.eager:
        run.demands.by_program.add((run.machine, node))
    if run.entry.eager or (run.machine, node) not in run.demands.by_program:
        requests = run.demands.requests.setdefault(run.machine, {})
        # Of a function's callers, one that asks for a GPU counts.
        earlier = None if run.entry.eager else requests.get(node)
        requests[node] = run.site(node) if wants_gpu else earlier
    if not wants_gpu:
        return at
    if at.backend == "mps":
        run.entry.uses_mps = True
        run.demands.takes_gpu_for_mps |= not run.machine.is_mac
    if at.floating and at.place.index != run.world.current_gpu:
        at = replace(at, place=Place("gpu", run.world.current_gpu, at.place.source))
    index = at.place.index or 0
    is_string = (
        at.literal is not None
        and isinstance(at.literal.node, (ast.Constant, ast.JoinedStr))
        and not index
    )
    if index or (at.literal and not run.gpu_tests):
        run.may_differ(
            *((NO_GPU, TWO_GPUS) if index else (NO_GPU,)),
            through=at.literal.node if at.literal and is_string else None,
        )
    else:
        run.entry.sensitive.add(NO_GPU)
    if run.machine.is_mac and not is_absent(run, at):
        return at
    if index < run.machine.cuda_gpus:
        return at
    flags = [guard.test for guard in run.path if may_guard_gpu(guard.test)]
    is_guarded = at.guards or any(map(is_about_devices, flags))
    is_guarded = is_guarded or (run.machine.is_mac and any(map(may_rule_out_macs, flags)))
    if at.literal and at.literal.node not in run.demands.guarded and not is_guarded:
        if not flags:
            run.demands.required.add(at.literal.node)
        fact = MissingGpu(run.site(node), run.machine.gpus, index, at.literal)
        run.report(fact, guesses.UNRELATED_FLAG if flags else PROVED)
    return None if run.machine.is_mac else At(Place("gpu", None, at.place.source))


@LIBRARY.on("torch.device")
def _device(run: Run, name: str, call: Call) -> Value:
    kind, index = call.get(0, "type") or call.get(None, "device"), call.value(1, "index")
    if kind is None:
        return Device(None)
    device = read_device(run, kind)
    if is_none(index) or device.at is None or device.at.place.kind != "gpu":
        return Device(device.at, is_object=True)
    number = index.value if isinstance(index, Const) else None
    at = gpu(run, number if isinstance(number, int) else None, backend=device.at.backend or "cuda")
    at.literal = run.site(call.node) if device.at.literal else None
    return Device(at, is_object=True)


@ATTRIBUTES.on(Device)
def _device_attribute(run: Run, device: Device, name: str, node: ast.expr | None) -> Value:
    at = device.at
    if name != "type" or at is None or at.presumed:
        return UNKNOWN
    if at.place.kind == "cpu":
        return Const("cpu")
    if at.place.kind == "gpu":
        kind = (at.backend or "mps") if run.machine.is_mac else "cuda"
        return Const(kind, meaning=Device(At(Place("gpu", None, run.tick()), backend=kind)))
    return UNKNOWN


def is_on_cuda(run: Run, at: At | None) -> Value:
    if run.machine.is_mac:
        return FALSE
    if not run.machine.gpus and not (at and at.place.kind == "gpu"):
        return FALSE
    if at is None or at.presumed:
        return UNKNOWN
    return FALSE if at.place.kind == "cpu" else TRUE
