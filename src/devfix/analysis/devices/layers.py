"""Building torch's own modules, and calling any module."""

from __future__ import annotations

from devfix.analysis import guesses
from devfix.analysis.devices import hooks
from devfix.analysis.devices.factories import new_weight, place_of_new
from devfix.analysis.devices.masks import unread_masks
from devfix.analysis.devices.meetings import is_tensor, meet, used_as_tensor, whereabouts
from devfix.analysis.devices.modules import WRAPPERS, add_items, attach, model_of, new_module
from devfix.analysis.devices.operations import operate
from devfix.analysis.devices.parallel import call_wrapper
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import on_cpu, pin, unknown_call
from devfix.analysis.devices.values import (
    HOME,
    LIKELY,
    PART,
    TENSOR_LIKE,
    UNBUILT,
    At,
    Module,
    Opaque,
    Tensor,
    Weight,
)
from devfix.analysis.devices.views import children, leaves
from devfix.analysis.python.classes import find_member
from devfix.analysis.python.interpreter import CALLS, LIBRARY
from devfix.analysis.python.values import (
    NONE,
    REST,
    UNKNOWN,
    Argument,
    Call,
    Const,
    Function,
    Items,
    Map,
    Seq,
    Union,
    Value,
    is_none,
)
from devfix.libraries import pytorch, pytorch_operations
from devfix.libraries.pytorch import SOME

_CONTAINERS = pytorch.MODULE_LISTS | pytorch.MODULE_DICTS


@LIBRARY.on(*pytorch.WEIGHTED_LAYERS, *pytorch.PLAIN_LAYERS, *pytorch.LOSS_LAYERS, *_CONTAINERS)
def build(run: Run, name: str, call: Call) -> Module:
    module = new_module(run, call.node, name)
    initialise_layer(run, module, call)
    return module


def initialise_layer(run: Run, module: Module, call: Call) -> None:
    layer = module.layer
    if layer in _CONTAINERS:
        fill_container(run, module, call, replace=True)
        return
    given: list[tuple[str | int, Argument]] = [*enumerate(call.arguments), *call.keywords.items()]
    module.settings.update((k, a.value.value) for k, a in given if isinstance(a.value, Const))
    if layer in pytorch.LOSS_LAYERS:
        for name in sorted(pytorch.LOSS_WEIGHTS):
            argument = call.get(0 if name == "weight" else None, name)
            if argument is not None and isinstance(argument.value, (Tensor, Opaque)):
                attach(run, module, name, Argument(new_weight(run, argument.value, False), None))
    elif layer in pytorch.WEIGHTED_LAYERS or model_of(module):
        module.weighted = pytorch.WEIGHT_SWITCHES.isdisjoint(call.keywords)
        if "device" in call.keywords or call.spread_keywords:
            at = place_of_new(run, layer, call, run.world.default, "built")
            run.store(module.cells, HOME, at or UNKNOWN)
        if layer.startswith(pytorch.NN) and any(_is_elsewhere(a.value, layer) for a in call):
            run.store(module.cells, HOME, UNKNOWN)
    elif layer not in pytorch.PLAIN_LAYERS:
        unknown_call(run, call)


def _is_elsewhere(value: Value, layer: str) -> bool:
    """Whether a layer is built from weights that may not be on the CPU."""
    is_weights = isinstance(value, (Module, Tensor, Weight)) or layer.endswith("pretrained")
    return is_weights and not isinstance(value, Const) and not on_cpu(getattr(value, "at", None))


def fill_container(run: Run, module: Module, call: Call, replace: bool = False) -> None:
    first = call.value(0, "modules")
    if isinstance(first, Map):
        for key, item in first.cells.items():
            attach(run, module, None if key is REST else str(key), run.offer(item))
    elif module.layer in pytorch.MODULE_DICTS:
        run.escape(first or NONE)
    elif module.layer.endswith("Sequential") and replace:
        held = (*(argument.whole for argument in call.arguments), *call.extra)
        add_items(run, module, Items(held, not call.spread), None)
    else:
        add_items(
            run,
            module,
            Items((), True) if is_none(first) else run.iterate(first or NONE, None),
            None,
        )


@CALLS.on(Module)
def call_module(run: Run, module: Module, call: Call) -> Value:
    module.used = run.clock
    if not hooks.keep_inputs(run, module, call):
        return unknown_call(run, call)
    output = run.output_of(module, call, _forward(run, module, call))
    return hooks.after_forward(run, module, call, output)


def _forward(run: Run, module: Module, call: Call) -> Value:
    if UNBUILT in module.settings:
        return _unbuilt_forward(run, module, call)
    method = find_member(run, module, "__call__") or module.cells.get("forward")
    method = method or find_member(run, module, "forward")
    if isinstance(method, Function):
        result: Value = CALLS[Function](run, method, call, "module")
        return result
    return built_in_forward(run, module, call) if method is None else unknown_call(run, call)


def _unbuilt_forward(run: Run, module: Module, call: Call) -> Value:
    """A plain module's result is where its first input is, which must be where its weights are."""
    first = call.arguments[0] if call.arguments else None
    for argument in call:
        if argument is not first:
            pin(run, getattr(argument.value, "at", None))
    if first is None or not isinstance(first.value, TENSOR_LIKE):
        return unknown_call(run, call)
    at = whereabouts(first.value)
    if module.weighted:
        outer, run.assumed = run.assumed, run.assumed | guesses.INPUT_MEETS_WEIGHTS
        at = meet(run, call.node, (first, Argument(module, call.callee_node)), "layer", exact=True)
        run.assumed = outer
        if on_cpu(at):
            at = whereabouts(module)
            pin(run, at)
    result = run.opaque(at)
    result.evidence = LIKELY
    return result


def built_in_forward(run: Run, module: Module, call: Call) -> Value:
    layer = module.layer
    first = call.get(0, "input")
    if layer in WRAPPERS:
        return call_wrapper(run, module, call)
    if layer == pytorch.NN + "Sequential" and first is not None:
        return _chain(run, module, first, call)
    if layer in pytorch.LOSS_LAYERS:
        return _loss(run, module, call)
    if layer in pytorch.PLAIN_LAYERS and first is not None and isinstance(first.value, TENSOR_LIKE):
        if layer.endswith("Identity"):
            return first.value
        used_as_tensor(first.value)
        return Tensor(whereabouts(first.value), first.value.rank)
    if module.weighted or (layer in pytorch.WEIGHTED_LAYERS and leaves(module)):
        return _weighted(run, module, call)
    result = unknown_call(run, call)
    at = first.value.at if first is not None and isinstance(first.value, TENSOR_LIKE) else None
    if not on_cpu(at) and not (module.layer == PART and on_cpu(module.at)):
        result.at = at
    return result


def _chain(run: Run, sequential: Module, argument: Argument, call: Call) -> Value:
    value, node = argument.value, argument.node
    for layer in children(sequential.cells, whole=True):
        if isinstance(layer, (Module, Opaque, Union)) or layer is UNKNOWN:
            value = run.offer(run.call(layer, Call(call.node, [Argument(value, node)], {}))).value
            # After a layer with no weights, the value is still the caller's own input.
            node = node if on_cpu(getattr(value, "at", None)) else None
    return value


def _loss(run: Run, loss: Module, call: Call) -> Value:
    if len(call.arguments) > 2:
        return unknown_call(run, call)  # it takes two, so on this path it is another loss
    result = operate(run, pytorch.LOSS_LAYERS[loss.layer], call)
    if not isinstance(result, Tensor):
        return Tensor(None)
    parameters = pytorch_operations.MIXING[pytorch.LOSS_LAYERS[loss.layer]].parameters
    exact = all(each.cpu_scalar != "always" for each in parameters)
    for weight in leaves(loss):
        if isinstance(weight, Weight) and (weight.rank or exact):
            output = Argument(result, call.arguments[0].node if call.arguments else None)
            meet(run, call.node, (output, Argument(weight, call.callee_node)), "weight", exact)
    return Tensor(result.at, None if "reduction" in loss.settings else 0)


def _weighted(run: Run, module: Module, call: Call) -> Value:
    is_torch = module.layer.startswith(pytorch.NN)
    unread = unread_masks(run, module.layer, call)
    inputs = [a for a in call if isinstance(a.value, TENSOR_LIKE) and a not in unread]
    model = None if is_torch or module.layer == PART else model_of(module)
    if model is not None:
        given = [
            *call.arguments[: model.inputs],
            *(call.keywords.get(k) for k in sorted(model.keywords)),
        ]
        inputs = [
            a for a in inputs if a in call.arguments[:1] or (a in given and is_tensor(a.value))
        ]
    elif module.layer not in pytorch.LAYERS_WITH_SEVERAL_INPUTS:
        inputs = [a for a in inputs[:1] if not is_torch or a is call.get(0, "input")]
    if inputs and (is_torch or inputs[0] is call.get(0, "")):
        used_as_tensor(inputs[0].value, is_torch and module.layer not in pytorch.RECURRENT_LAYERS)
    at: At | None = module.at
    for holder in leaves(module):
        weights = Argument(holder, call.callee_node)
        for argument in inputs:
            at = meet(run, call.node, (argument, weights), "layer", exact=True) or at
        if on_cpu(at):
            pin(run, whereabouts(holder))
    if module.layer in pytorch.RECURRENT_LAYERS:
        _check_state(run, module, call, at)
    if on_cpu(at):
        # Its output strays because the module does, and nothing between the two can be moved.
        at = whereabouts(module)
    if not is_torch and not (
        model and model.gives_tensor and call.keywords.keys() <= model.keywords
    ):
        result = run.opaque(at)
        result.evidence = LIKELY
        return result
    output = Tensor(at, SOME)
    if module.layer.endswith(".LSTM"):
        return run.sequence("tuple", (output, run.sequence("tuple", (output, output))))
    return (
        run.sequence("tuple", (output, output)) if module.layer in pytorch.PAIR_LAYERS else output
    )


def _check_state(run: Run, module: Module, call: Call, at: At | None) -> None:
    state = call.get(1, "hx")
    if state is None or at is None:
        return
    held = state.value.items.members if isinstance(state.value, Seq) else (state.value,)
    written = getattr(state.node, "elts", ())
    nodes = written if len(written) == len(held) else [state.node] * len(held)
    first = call.get(0, "input")
    on_device = first is not None and not on_cpu(getattr(first.value, "at", None) or At(at.place))
    partner = (
        Argument(Tensor(at, SOME), first.node)
        if first and on_device
        else Argument(module, call.callee_node)
    )
    for member, node in zip(held, nodes, strict=True):
        value = run.offer(member).value
        used_as_tensor(value)
        meet(run, call.node, (partner, Argument(value, node)), "state", exact=True)
