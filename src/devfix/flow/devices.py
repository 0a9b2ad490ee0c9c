"""Device expressions, and what the machine answers when the program asks about it."""

from __future__ import annotations

import ast
import re
from dataclasses import replace
from typing import Literal

from devfix import pytorch
from devfix.facts import BadDevice, MissingGpu
from devfix.flow.guards import may_guard_gpu
from devfix.flow.run import ATTRIBUTES, LIBRARY, Run
from devfix.flow.values import (
    FALSE,
    NONE,
    NUMBER,
    TRUE,
    UNKNOWN,
    Argument,
    At,
    Call,
    Const,
    Device,
    Opaque,
    Ref,
    Tensor,
    Text,
    Value,
    Weight,
    is_none,
)
from devfix.known import CPU, Place

_DEVICE_STRING = re.compile(r"([a-z]+)(?::(0|[1-9]\d*|\*))?")
_MISSPELT_CPU = re.compile(r"""C(?:PU|pu)["']""")
# Strings that are worth remembering the site of: devices, well or badly spelt.
MAYBE_DEVICE = re.compile(r"(?i)\s*(?:cuda|cpu|gpu|mps|xpu)[\s:_]*(?:[\d,]*|\*)\s*")


def last_name(node: ast.expr | None) -> str:
    """The name that an expression ends in: `device` for `args.device` and `cfg["device"]`."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return node.attr
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
        return str(node.slice.value)
    return ""


def gpu(run: Run, index: int | None, literal: ast.expr | None = None) -> At:
    if index:
        run.sensitive.add(2)
    site = run.site(literal) if literal is not None else None
    return At(Place("gpu", index, run.tick()), literal=site)


def caller_place(run: Run) -> Place:
    return Place("caller", None, run.tick())


def as_device(run: Run, value: Value) -> Device | None:
    """The device that a value surely names, if it is a device or a valid device string."""
    if isinstance(value, Device):
        return value
    if not isinstance(value, (Const, Text)):
        return None
    if value.device is None:
        text = value.pattern if isinstance(value, Text) else value.value
        match = _DEVICE_STRING.fullmatch(text) if isinstance(text, str) else None
        if match is None or match[1] not in pytorch.DEVICE_TYPES:
            return None
        at = At(Place("cpu", None, run.tick())) if match[1] == "cpu" else None
        if match[1] in pytorch.ACCELERATORS:
            index = run.current_gpu if match[2] is None else None
            at = gpu(run, int(match[2]) if match[2] and match[2] != "*" else index)
            at.literal = value.site if match[1] == "cuda" else None
            at.floating = match[2] is None
        value.device = Device(at)
    return value.device


def read_device(run: Run, argument: Argument) -> Device:
    """The device for an argument that has to be one."""
    value = argument.value
    if device := as_device(run, value):
        return device
    if isinstance(value, Const):
        if type(value.value) is int and value.value >= 0:
            written = isinstance(argument.node, ast.Constant)
            return Device(gpu(run, value.value, argument.node if written else None))
        if value.site is not None and argument.node is not None:
            fault: Literal["spelling", "number"] = "number" if value.value == -1 else "spelling"
            run.report(BadDevice(run.site(argument.node), run.machine, fault, value.site))
    elif isinstance(value, (Tensor, Weight)):
        return Device(place_only(value.at))
    elif pytorch.GPU_INDEX_NAME.fullmatch(last_name(argument.node)):
        return Device(gpu(run, None))
    elif isinstance(value, Opaque):
        if value.device is None and pytorch.DEVICE_NAME.fullmatch(last_name(argument.node)):
            value.device = Device(At(caller_place(run)))
        if value.device is not None:
            return value.device
        if value.tensor_level():
            return Device(place_only(value.at))
    return Device(None)


def place_only(at: At | None) -> At | None:
    """Where a tensor is, as a device to put another."""
    if at is None or at.presumed:
        return None
    # What follows a CPU tensor is on the CPU for that tensor's reason.
    return at if at.place.kind == "cpu" else At(at.place, None, at.guards)


def device_number(run: Run, at: At | None, node: ast.expr) -> Value:
    """What `get_device()` gives, which on the CPU is -1 and no device at all."""
    if at is None or at.presumed or at.place.kind == "caller":
        return NUMBER
    if at.place.kind == "cpu":
        return Const(-1, run.site(node))
    return Text("*", device=Device(place_only(at)))


def request(run: Run, at: At | None, node: ast.expr) -> At | None:
    """Put something on a device, at `node`. Reports a GPU that the machine lacks."""
    if at is None or at.place.kind == "caller":
        return at
    wants_gpu = at.place.kind == "gpu"
    run.survey.requests.setdefault(run.machine, {})[node] = run.site(node) if wants_gpu else None
    if not wants_gpu:
        return at
    if at.floating and at.place.index != run.current_gpu:
        at = replace(at, place=Place("gpu", run.current_gpu, at.place.source))
    index = at.place.index or 0
    run.sensitive.update((0, 2) if index else (0,))
    if index < run.machine:
        return at
    undecided = any(may_guard_gpu(guard.test) for guard in run.path)
    if at.literal and at.literal.node not in run.survey.guarded and not undecided and not at.guards:
        run.survey.required.add(at.literal.node)
        run.report(MissingGpu(run.site(node), run.machine, index, at.literal))
    return At(Place("gpu", None, at.place.source))


@LIBRARY.on("torch.device")
def _device(run: Run, name: str, call: Call) -> Value:
    kind, index = call.get(0, "type") or call.get(None, "device"), call.value(1, "index")
    if kind is None:
        return Device(None)
    device = read_device(run, kind)
    if is_none(index) or device.at is None or device.at.place.kind != "gpu":
        return device
    number = index.value if isinstance(index, Const) else None
    at = gpu(run, number if isinstance(number, int) else None)
    at.literal = run.site(call.node) if device.at.literal else None
    return Device(at)


@ATTRIBUTES.on(Device)
def _device_attribute(run: Run, device: Device, name: str, node: ast.expr | None) -> Value:
    at = device.at
    if name != "type" or at is None or at.presumed:
        return UNKNOWN
    if at.place.kind == "cpu":
        return Const("cpu")
    if at.place.kind == "gpu":
        return Const("cuda", device=Device(At(Place("gpu", None, run.tick()))))
    return UNKNOWN


def is_on_gpu(run: Run, at: At | None) -> Value:
    if not run.machine:
        return FALSE
    if at is None or at.presumed:
        return UNKNOWN
    return FALSE if at.place.kind == "cpu" else TRUE


# The machine's one accelerator is of whichever kind the program asks about.
@LIBRARY.on(*pytorch.AVAILABILITY, *pytorch.OTHER_AVAILABILITY)
def _is_available(run: Run, name: str, call: Call) -> Value:
    # A use of the GPU asks for a run without one by itself; a misspelling there would not.
    if run.eager or _MISSPELT_CPU.search(run.frame.source.code.text):
        run.sensitive.add(0)
    return TRUE if run.machine else FALSE


@LIBRARY.on("torch.cuda.device_count", "torch.accelerator.device_count")
def _device_count(run: Run, name: str, call: Call) -> Value:
    run.sensitive.update((0, 2))
    return Const(run.machine)


@LIBRARY.on("torch.accelerator.current_accelerator")
def _current_accelerator(run: Run, name: str, call: Call) -> Value:
    run.sensitive.add(0)
    return Device(gpu(run, run.current_gpu)) if run.machine else NONE


@LIBRARY.on("torch.cuda.current_device")
def _current_device(run: Run, name: str, call: Call) -> Value:
    return NUMBER


@LIBRARY.on("torch.cuda.set_device", "torch.cuda.device")
def _set_device(run: Run, name: str, call: Call) -> Value:
    if argument := call.get(0, "device"):
        if name.endswith("set_device"):
            request(run, read_device(run, argument).at, call.node)
        looked = any("==" in ast.unparse(guard.test) for guard in run.path if guard.test)
        if _takes_last_character(argument.node) and not looked:
            run.report(BadDevice(run.site(argument.node or call.node), 1, "index"))
    run.current_gpu = None
    return UNKNOWN


def _takes_last_character(node: ast.expr | None) -> bool:
    """`int(device[-1])`, which fails for plain "cuda" and reads "cuda:10" as 0."""
    match node:
        case ast.Call(
            ast.Name("int"), [ast.Subscript(text, ast.UnaryOp(ast.USub(), ast.Constant(1)))]
        ):
            return pytorch.DEVICE_NAME.fullmatch(last_name(text)) is not None
    return False


@LIBRARY.on("torch.set_default_device", "torch.set_default_tensor_type")
def _set_default(run: Run, name: str, call: Call) -> Value:
    argument = call.get(0, "device")
    value = argument.value if argument else None
    kind = value.name if isinstance(value, Ref) else getattr(value, "value", None)
    if argument is None or is_none(value):
        run.default = At(CPU)
    elif name.endswith("device"):
        run.default = request(run, read_device(run, argument).at, call.node)
    elif not isinstance(kind, str) or "cuda" in kind:
        run.default = None
    if run.entry is None and (run.default is None or run.default.place.kind != "cpu"):
        run.survey.sets_default = True
    return NONE
