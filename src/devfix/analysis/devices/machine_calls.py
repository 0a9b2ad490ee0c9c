"""What the machine answers when a program asks about its GPUs, or makes one the default."""

from __future__ import annotations

import ast

from devfix.analysis import guesses
from devfix.analysis.devices.device_expressions import gpu, read_device, request_device
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.signs import asks_for_cuda, hides_gpus
from devfix.analysis.devices.values import At, Device
from devfix.analysis.index.syntax import last_name
from devfix.analysis.python.interpreter import LIBRARY
from devfix.analysis.python.values import (
    FALSE,
    NONE,
    NUMBER,
    TRUE,
    UNKNOWN,
    Call,
    Const,
    Ref,
    Value,
    is_none,
)
from devfix.data.facts import BadDevice
from devfix.data.known import CPU
from devfix.data.machine import NO_GPU, TWO_GPUS
from devfix.libraries import pytorch

# True, and known to be so because the machine has a GPU.
HAS_GPU = Const(True)


def _has_kind(run: Run, question: str) -> bool:
    """Off a Mac, the GPU is of whichever kind a file asks about, unless it asks about CUDA too."""
    is_for_mps = question in pytorch.MPS_AVAILABILITY
    if run.machine.is_mac:
        return is_for_mps or question.startswith("torch.accelerator.")
    return not (is_for_mps and asks_for_cuda(run.frame.file)) and not hides_gpus(run.reading.file)


@LIBRARY.on(*pytorch.ANY_AVAILABILITY)
def _is_available(run: Run, name: str, call: Call) -> Value:
    # A use of the GPU asks for a run without one by itself; a misspelling there would not.
    is_needed = run.entry.eager or run.frame.file.mentions("CPU", "Cpu")
    run.may_differ(*[NO_GPU] * is_needed)
    return HAS_GPU if run.machine.gpus and _has_kind(run, name) else FALSE


@LIBRARY.on(*pytorch.MPS_BUILT)
def _is_built(run: Run, name: str, call: Call) -> Value:
    return TRUE if run.machine.is_mac else run.opaque()


@LIBRARY.on("torch.cuda.device_count", "torch.accelerator.device_count")
def _device_count(run: Run, name: str, call: Call) -> Value:
    run.may_differ(NO_GPU, TWO_GPUS)
    count = run.machine.cuda_gpus if name.startswith("torch.cuda.") else run.machine.gpus
    return Const(0 if hides_gpus(run.reading.file) else count)


@LIBRARY.on("torch.accelerator.current_accelerator")
def _current_accelerator(run: Run, name: str, call: Call) -> Value:
    run.may_differ(NO_GPU)
    at = gpu(run, run.world.current_gpu, backend=run.machine.backend)
    return Device(at) if run.machine.gpus else NONE


@LIBRARY.on("torch.cuda.current_device")
def _current_device(run: Run, name: str, call: Call) -> Value:
    return NUMBER


@LIBRARY.on("torch.cuda.set_device", "torch.cuda.device")
def _set_device(run: Run, name: str, call: Call) -> Value:
    if argument := call.get(0, "device"):
        if name.endswith("set_device"):
            request_device(run, read_device(run, argument).at, call.node)
        looked = any(_may_see_index(guard.test) for guard in run.path)
        if _takes_last_character(argument.node) and not looked:
            run.report(
                BadDevice(run.site(argument.node or call.node), 1, "index"), guesses.ANY_DEVICE_TEXT
            )
    run.world.current_gpu = None
    return UNKNOWN


def _may_see_index(test: ast.expr | None) -> bool:
    """Any comparison may tell "cuda" from "cuda:0", but for `"cuda" in device`."""
    if not isinstance(test, ast.Compare):
        return False
    return not isinstance(test.ops[0], ast.In) or getattr(test.left, "value", None) != "cuda"


def _takes_last_character(node: ast.expr | None) -> bool:
    """`int(device[-1])`, which fails for plain "cuda" and reads "cuda:10" as 0."""
    match node:
        case ast.Call(
            ast.Name("int"), [ast.Subscript(text, ast.UnaryOp(ast.USub(), ast.Constant(1)))]
        ):
            return guesses.DEVICE_NAME.fullmatch(last_name(text)) is not None
    return False


@LIBRARY.on("torch.set_default_device", "torch.set_default_tensor_type")
def _set_default(run: Run, name: str, call: Call) -> Value:
    argument = call.get(0, "device")
    value = argument.value if argument else None
    kind = value.name if isinstance(value, Ref) else getattr(value, "value", None)
    if argument is None or is_none(value):
        run.world.default = At(CPU)
    elif name.endswith("device"):
        run.world.default = request_device(run, read_device(run, argument).at, call.node)
    elif not isinstance(kind, str) or "cuda" in kind:
        run.world.default = None
    if run.entry.node is None and (
        run.world.default is None or run.world.default.place.kind != "cpu"
    ):
        run.demands.sets_default = True
    return NONE
