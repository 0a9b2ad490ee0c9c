"""Calls into libraries: finding the part of flow that knows each one."""

from __future__ import annotations

from dataclasses import replace

from devfix import pytorch
from devfix.flow import layers, loaders, optimizers
from devfix.flow.meetings import require_cpu, whereabouts
from devfix.flow.operations import operate
from devfix.flow.run import CALLS, LIBRARY, Run
from devfix.flow.trails import unknown_call
from devfix.flow.values import (
    ARRAY,
    HOME,
    LIKELY,
    NUMBER,
    UNKNOWN,
    Argument,
    Call,
    Const,
    Module,
    Opaque,
    Parameters,
    Ref,
    Seq,
    Tensor,
    Value,
    Weight,
    members,
)
from devfix.pytorch import SOME


@CALLS.on(Ref)
def _call(run: Run, callee: Ref, call: Call) -> Value:
    name = callee.name
    if handler := LIBRARY.get(name):
        result: Value = handler(run, name, call)
        return result
    prefix, _, last = name.rpartition(".")
    if prefix in pytorch.OPERATION_PREFIXES and (found := operate(run, last, call)) is not None:
        return found
    if prefix == "math":
        return NUMBER
    if pytorch.HARMLESS.match(name):
        return run.opaque()
    if pytorch.FOREIGN_MODELS.fullmatch(name):
        return _foreign_model(run, name, call)
    if pytorch.CPU_DATASETS.fullmatch(name):
        return loaders.cpu_dataset(run, call)
    if last[:1].isupper() and isinstance(call.value(0, "params"), Parameters):
        optimizer: Value = optimizers.build(run, name, call)  # another library's optimizer
        return optimizer
    unknown = unknown_call(run, call, foreign=not name.startswith(pytorch.NN))
    unknown.constructed = last[:1].isupper() and pytorch.PLACING_KEYWORDS.isdisjoint(call.keywords)
    return unknown


def _foreign_model(run: Run, name: str, call: Call) -> Value:
    if call.spread_keywords or not pytorch.PLACING_KEYWORDS.isdisjoint(call.keywords):
        return unknown_call(run, call, foreign=True)
    model = layers.build(run, name, call)
    if (
        isinstance(model, Module)
        and ".from_" in name
        and run.default
        and run.default.place.kind != "cpu"
    ):
        model.cells[HOME] = UNKNOWN
    return model


@LIBRARY.on(*pytorch.TRANSPARENT)
def _transparent(run: Run, name: str, call: Call) -> Value:
    value = call.value(0) or run.opaque()
    wanted = getattr(call.value(None, "requires_grad"), "value", None)
    return replace(value, trainable=True) if isinstance(value, Tensor) and wanted is True else value


@LIBRARY.on("torch.utils.checkpoint.checkpoint")
def _checkpointed(run: Run, name: str, call: Call) -> Value:
    if not call.arguments or call.spread:
        return unknown_call(run, call)
    return run.call(call.arguments[0].value, Call(call.node, call.arguments[1:], {}))


@LIBRARY.on("torch.jit.trace", "torch.onnx.export")
def _traced(run: Run, name: str, call: Call) -> Value:
    model, example = call.value(0, "model"), call.get(1, "args") or call.get(1, "example_inputs")
    if not isinstance(model, Module) or example is None or not isinstance(example.value, Tensor):
        return unknown_call(run, call)
    run.call(model, Call(call.node, [Argument(example.value, example.node)], {}))
    return run.opaque()


@LIBRARY.on("einops.rearrange", "einops.repeat", "torch.nn.utils.rnn.pad_sequence")
def _reshaped(run: Run, name: str, call: Call) -> Value:
    value = call.value(0)
    held = members(value) if isinstance(value, Seq) else (value,)
    if len(held) == 1 and isinstance(held[0], (Tensor, Weight)):
        return Tensor(whereabouts(held[0]), SOME)
    if len(held) == 1 and isinstance(held[0], Opaque):
        return run.opaque(held[0].at, held[0])
    return unknown_call(run, call)


@LIBRARY.on("torch.nn.utils.rnn.pad_packed_sequence")
def _unpacked(run: Run, name: str, call: Call) -> Value:
    at = getattr(call.value(0, "sequence"), "at", None)
    return run.sequence("tuple", (Tensor(at, SOME), Tensor(None, 1)))


@LIBRARY.on(*pytorch.CPU_ARGUMENTS)
def _cpu_argument(run: Run, name: str, call: Call) -> Value:
    position, parameter = pytorch.CPU_ARGUMENTS[name]
    if argument := call.get(position, parameter):
        value = argument.value
        if isinstance(value, Opaque) and value.checkpoint and not position:
            value.evidence = value.evidence or LIKELY  # a generator's state is always a tensor
        require_cpu(run, call.node, argument, value, parameter, "argument")
    data = call.value(0, "input") if position else None
    packed = run.opaque(getattr(data, "at", None))
    packed.evidence = LIKELY
    return packed


@LIBRARY.on(*pytorch.ARRAY_SINKS, *pytorch.LIST_SINKS, *pytorch.ARRAY_MAKERS)
def _numpy(run: Run, name: str, call: Call) -> Value:
    shown = name.replace("numpy.", "np.").rpartition("pyplot.")[2]
    for argument in call.arguments:
        value = argument.value
        if isinstance(value, Seq) and name in pytorch.ARRAY_SINKS | pytorch.LIST_SINKS:
            for item in value.items.members:
                require_cpu(run, call.node, argument, item, shown, "numpy")
        elif name in pytorch.ARRAY_SINKS:
            require_cpu(run, call.node, argument, value, shown, "numpy")
    first = call.value(0)
    scalar = name.endswith("array") and (first is NUMBER or isinstance(first, Const))
    return NUMBER if scalar else ARRAY if name in pytorch.ARRAY_MAKERS else UNKNOWN
