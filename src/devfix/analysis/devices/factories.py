"""Calls that make a tensor, a parameter or a generator."""

from __future__ import annotations

import ast

from devfix.analysis.devices.device_expressions import gpu, place_only, read_device, request_device
from devfix.analysis.devices.meetings import (
    operand,
    require_cpu,
    used_as_number,
    used_as_tensor,
    whereabouts,
)
from devfix.analysis.devices.moves import dtype_name, place_after_move
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.values import (
    CERTAIN,
    HOME,
    SHAPE,
    TENSOR_LIKE,
    Array,
    At,
    Device,
    Generator,
    Opaque,
    Presumption,
    Tensor,
    Weight,
)
from devfix.analysis.python.interpreter import ATTRIBUTES, LIBRARY, METHODS
from devfix.analysis.python.store import Cells
from devfix.analysis.python.values import (
    FALSE,
    UNKNOWN,
    Call,
    Const,
    Method,
    Seq,
    Value,
    is_none,
    is_number_or_constant,
)
from devfix.data.facts import GeneratorClash, LegacyDevice
from devfix.data.known import CPU
from devfix.libraries import pytorch
from devfix.libraries.pytorch import SOME


def place_of_new(
    run: Run, name: str, call: Call, inherited: At | None, event: str = "made"
) -> At | None:
    """Where a new thing is: on its `device=`, else at `inherited`."""
    device = call.keywords.get("device")
    at = inherited
    if device is not None and not is_none(device.value):
        at = request_device(run, read_device(run, device).at, call.node)
        if at is not None and at.place.kind == "cpu":
            return at if at.trail else at.then(run.step("moved", call.node))  # there on purpose
    elif call.spread_keywords or "out" in call.keywords:
        return None
    return at and at.then(run.step("built" if event == "built" else "made", call.node, None, name))


def _finish(run: Run, name: str, call: Call, at: At | None, rank: int | None) -> Tensor:
    if check_generator(run, name, call, at) and at is not None:
        at = At(CPU, at.trail, presumed=Presumption())  # its uses still count
    needs_gradient = call.value(None, "requires_grad")
    trainable = isinstance(needs_gradient, Const) and needs_gradient.value is True
    return Tensor(at, rank, dtype_name(call.value(None, "dtype")), trainable)


def check_generator(run: Run, name: str, call: Call, at: At | None) -> bool:
    argument = call.keywords.get("generator")
    if argument is None or not isinstance(argument.value, Generator) or not run.machine.gpus:
        return False
    there = argument.value.at
    if not at or not there or at.presumed or at.is_conditional or there.is_conditional:
        return False
    if (at.place.kind == "cpu") == (there.place.kind == "cpu"):
        return False
    site = run.site(call.node)
    fact = GeneratorClash(
        site, run.machine.gpus, operand(run, argument, there), at.place, name, at.trail
    )
    run.report(fact, at.basis | there.basis)
    return True


def _rank_of_size(size: Value | None) -> int | None:
    if isinstance(size, Seq) and size.items.exact:
        return len(size.items.members)
    return 1 if is_number_or_constant(size) else SOME


def _rank_of_sizes(call: Call) -> int | None:
    if call.spread:
        return SOME
    if len(call.arguments) > 1:
        return len(call.arguments)
    return _rank_of_size(call.value(0, "size"))


def _rank_of_data(data: Value | None, depth: int = 0) -> int | None:
    if is_number_or_constant(data):
        return 0
    if isinstance(data, Seq):
        held = data.items.members
        inner = _rank_of_data(held[0], depth + 1) if held and depth < 4 else None
        return SOME if inner is None or inner == SOME else inner + 1
    if isinstance(data, (Tensor, Weight)):
        return data.rank
    return SOME if data is SHAPE or (isinstance(data, Array) and data.is_sized) else None


@LIBRARY.on(*pytorch.FACTORIES)
def _factory(run: Run, name: str, call: Call) -> Value:
    rank = pytorch.FACTORIES[name]
    if rank == "data":
        return _from_data(run, name, call)
    used_as_number(*(argument.value for argument in call.arguments))
    if rank == "sizes":
        found = _rank_of_sizes(call)
    elif isinstance(rank, str):
        position = len(call.arguments) - 1 if name == "torch.randint" else 0
        found = _rank_of_size(call.value(None, "size") or call.value(max(position, 0)))
    else:
        found = rank
    return _finish(run, name, call, place_of_new(run, name, call, run.world.default), found)


def _from_data(run: Run, name: str, call: Call) -> Value:
    data = call.value(0, "data")
    inherited = run.world.default
    if isinstance(data, (Tensor, Weight)) or (
        isinstance(data, Opaque) and _may_be_tensor(data, name)
    ):
        if "device" not in call.keywords:
            at = None if call.spread_keywords else whereabouts(data)
            return _finish(run, name, call, at, data.rank if isinstance(data, Tensor) else None)
    elif data is UNKNOWN and name != "torch.tensor":
        inherited = None
    return _finish(run, name, call, place_of_new(run, name, call, inherited), _rank_of_data(data))


def _may_be_tensor(data: Opaque, name: str) -> bool:
    # `as_tensor` is what people write when the data may be a tensor already.
    return name != "torch.tensor" or data.tensor_level() > 0


@LIBRARY.on(*pytorch.LIKE_FACTORIES)
def _like(run: Run, name: str, call: Call) -> Value:
    model = call.value(0, "input")
    return like(run, name, call, model, getattr(model, "rank", None))


def like(run: Run, name: str, call: Call, model: Value | None, rank: int | None) -> Value:
    """A tensor that takes its device from another."""
    at = whereabouts(model) if isinstance(model, TENSOR_LIKE) else None
    if isinstance(model, Opaque):
        model.evidence = CERTAIN
    if "device" in call.keywords or call.spread_keywords:
        at = place_of_new(run, name, call, place_only(at))
    return _finish(run, name, call, at, rank)


def new_method(run: Run, receiver: Value, name: str, call: Call) -> Value:
    rank = _rank_of_data(call.value(0)) if name == "new_tensor" else _rank_of_size(call.value(0))
    several = name != "new_full" and len(call.arguments) > 1
    return like(run, name, call, receiver, SOME if several else rank)


@LIBRARY.on("torch.normal")
def _normal(run: Run, name: str, call: Call) -> Value:
    for argument in (call.get(0, "mean"), call.get(1, "std")):
        if argument is not None and isinstance(argument.value, (Tensor, Weight)):
            return Tensor(whereabouts(argument.value), argument.value.rank)
    size = call.value(2, "size")
    if size is None:
        return Tensor(None)
    return _finish(
        run, name, call, place_of_new(run, name, call, run.world.default), _rank_of_size(size)
    )


@LIBRARY.on(*(f"torch.{name}" for name in pytorch.LEGACY_TYPES))
def _legacy(run: Run, name: str, call: Call) -> Value:
    argument, device = call.get(0, "data"), call.keywords.get("device")
    data = argument.value if argument else None
    sized = len(call.arguments) > 1 or is_number_or_constant(data)
    rank = len(call.arguments) if sized else data and (_rank_of_data(data) or SOME)
    rank = rank if isinstance(rank, int) else None  # an empty tensor waits to be replaced
    dtype = pytorch.LEGACY_TYPES[name.removeprefix("torch.")]
    asked = read_device(run, device).at if device and not is_none(device.value) else None
    if isinstance(data, (Tensor, Weight)) and device is None:
        if name == "torch.Tensor":
            return Tensor(whereabouts(data), data.rank, data.dtype)
        asked = data.at if data.at and data.at.place.kind == "gpu" else None
    if asked is not None and asked.place.kind != "cpu" and run.machine.gpus:
        given = operand(run, argument) if argument else None
        run.report(
            LegacyDevice(run.site(call.node), run.machine.gpus, name, given, asked.place),
            asked.basis,
        )
        return Tensor(place_only(asked), rank, dtype)
    on_default = name == "torch.Tensor" and (
        run.world.default is None or run.world.default.place.kind != "cpu"
    )
    aliased = name == "torch.Tensor" and isinstance(data, Opaque) and data.tensor_level()
    if on_default or aliased or (device is not None and asked is None):
        return Tensor(None, rank, dtype)
    return Tensor(At(CPU, run.step("made", call.node, None, name)), rank, dtype)


@LIBRARY.on(*(f"torch.cuda.{name}" for name in pytorch.LEGACY_TYPES if name != "Tensor"))
def _legacy_cuda(run: Run, name: str, call: Call) -> Value:
    index = None if "device" in call.keywords else run.world.current_gpu
    at = request_device(run, gpu(run, index, call.node), call.node)
    return Tensor(place_after_move(run, None, at, call), SOME)


def new_weight(run: Run, value: Value | None, trainable: bool) -> Weight:
    cells = Cells(run.clock)
    at = whereabouts(value) if isinstance(value, TENSOR_LIKE) else None
    cells[HOME] = at or UNKNOWN
    rank = value.rank if isinstance(value, (Tensor, Weight)) else None
    return Weight(cells, rank, trainable, dtype=getattr(value, "dtype", None))


@LIBRARY.on("torch.nn.Parameter", "torch.nn.Buffer")
def _parameter(run: Run, name: str, call: Call) -> Value:
    data = call.value(0, "data")
    used_as_tensor(data or UNKNOWN)
    return new_weight(
        run, data, name.endswith("Parameter") and not _is_false(call.value(1, "requires_grad"))
    )


def _is_false(value: Value | None) -> bool:
    return isinstance(value, Const) and value.value is FALSE.value


@LIBRARY.on("torch.Generator")
def _generator(run: Run, name: str, call: Call) -> Value:
    device = call.get(0, "device")
    at = request_device(run, read_device(run, device).at, call.node) if device else At(CPU)
    return Generator(at and at.then(run.step("made", call.node, None, name)))


@LIBRARY.on("torch.manual_seed")
def _default_generator(run: Run, name: str, call: Call) -> Value:
    return Generator(At(CPU))


@METHODS.on(Generator)
def _generator_method(run: Run, generator: Generator, method: Method, call: Call) -> Value:
    if method.name == "set_state" and call.arguments:
        state = call.arguments[0]
        require_cpu(run, call.node, state, state.value, "new_state", "argument")
    if method.name == "get_state":
        return Tensor(At(CPU, run.step("made", call.node, None, method.name)), 1, "uint8")
    return generator if method.name in ("manual_seed", "set_state") else UNKNOWN


@ATTRIBUTES.on(Generator)
def _generator_attribute(run: Run, generator: Generator, name: str, node: ast.expr | None) -> Value:
    return Device(place_only(generator.at)) if name == "device" else UNKNOWN
