"""torch's own modules: building them, calling them, and the methods that every module has."""

from __future__ import annotations

from devfix.analysis import guesses
from devfix.analysis.devices import hooks
from devfix.analysis.devices.checkpoints import is_wrapped, restore
from devfix.analysis.devices.factories import born_at, new_weight
from devfix.analysis.devices.iteration import first_weight
from devfix.analysis.devices.masks import unread_masks
from devfix.analysis.devices.meetings import is_tensor, meet, used_as_tensor, whereabouts
from devfix.analysis.devices.modules import (
    WRAPPERS,
    add_items,
    attach,
    attributes_of,
    model_of,
    new_module,
    relocate,
    visit_all,
)
from devfix.analysis.devices.moves import arrive, destination
from devfix.analysis.devices.operations import operate
from devfix.analysis.devices.optimizers import strand_state
from devfix.analysis.devices.parallel import call_wrapper
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.signs import has_move
from devfix.analysis.devices.trails import follow, on_cpu, pin, unknown_call
from devfix.analysis.devices.values import (
    COMPILED,
    HOME,
    LIKELY,
    PART,
    TENSOR_LIKE,
    At,
    Module,
    Opaque,
    Parameters,
    StateDict,
    Tensor,
    Weight,
)
from devfix.analysis.devices.views import children, leaves
from devfix.analysis.python.classes import find_member
from devfix.analysis.python.interpreter import CALLS, LIBRARY, METHODS
from devfix.analysis.python.values import (
    ITEMS,
    NONE,
    REST,
    UNKNOWN,
    Argument,
    Call,
    Const,
    Function,
    Items,
    Map,
    Method,
    Seq,
    Text,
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
        _fill(run, module, call, replace=True)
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
            at = born_at(run, layer, call, run.world.default, "built")
            run.store(module.cells, HOME, at or UNKNOWN)
        if layer.startswith(pytorch.NN) and any(_is_elsewhere(a.value, layer) for a in call):
            run.store(module.cells, HOME, UNKNOWN)
    elif layer not in pytorch.PLAIN_LAYERS:
        unknown_call(run, call)


def _is_elsewhere(value: Value, layer: str) -> bool:
    """Whether a layer is built from weights that may not be on the CPU."""
    is_weights = isinstance(value, (Module, Tensor, Weight)) or layer.endswith("pretrained")
    return is_weights and not isinstance(value, Const) and not on_cpu(getattr(value, "at", None))


def _fill(run: Run, module: Module, call: Call, replace: bool = False) -> None:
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
    if "sealed" in module.settings:
        return _sealed_forward(run, module, call)
    method = find_member(run, module, "__call__") or module.cells.get("forward")
    method = method or find_member(run, module, "forward")
    if isinstance(method, Function):
        result: Value = CALLS[Function](run, method, call, "module")
        return result
    return _built_in_forward(run, module, call) if method is None else unknown_call(run, call)


def _sealed_forward(run: Run, module: Module, call: Call) -> Value:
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


def _built_in_forward(run: Run, module: Module, call: Call) -> Value:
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
    elif not module.layer.endswith(("Attention", "Layer", "coder", "Transformer", "Bilinear")):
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


@METHODS.on(Module)
def _method(run: Run, module: Module, method: Method, call: Call) -> Value:
    name = method.name
    if name in pytorch.MOVE_METHODS or name == "to_empty":
        return _move(run, module, "to" if name == "to_empty" else name, call)
    if name in hooks.REGISTERING:
        return hooks.register(run, module, name, call)
    if name == "eval" and module in run.world.pickled:
        module.assigned["ready"] = run.site(call.node)
    if name in pytorch.SELF_METHODS:
        return module
    if name in ("forward", "generate") or name in getattr(model_of(module), "calls", ()):
        return _built_in_forward(run, module, call)
    if name in ("parameters", "buffers"):
        return Parameters(module, name == "buffers")
    if name in ("named_parameters", "named_buffers"):
        pair = run.sequence("tuple", (Text("*"), first_weight(run, module)))
        return run.sequence("iterator", [pair], False)
    if name == "state_dict":
        return _state_dict(run, module)
    if name == "load_state_dict":
        return restore(run, module, call)
    if name in ("register_buffer", "register_parameter", "register_module", "add_module"):
        return _register(run, module, name, call)
    if name in ("children", "named_children", "values", "items"):
        return _children(run, module, name in ("named_children", "items"))
    if name in ("append", "insert") and call.arguments:
        last = call.arguments[-1]
        add_items(run, module, Items((last.whole,), name == "append"), last.node)
    elif name in ("extend", "update"):
        _fill(run, module, call)
    elif name == "type" or (name in ("modules", "named_modules", "apply") and _moves(run, call)):
        visit_all(run, module)
        relocate(run, module, None)
    elif name in ("modules", "named_modules", "apply"):
        visit_all(run, module)
    return module if name in ("apply", "append", "type") else run.opaque()


def _moves(run: Run, call: Call) -> bool:
    """Whether code that visits every submodule looks as if it moves them."""
    visitor = call.value(0)
    file = visitor.file if isinstance(visitor, Function) else run.frame.file
    node = visitor.node if isinstance(visitor, Function) else run.frame.statement
    return node is not None and has_move(file.contents(node))


def _move(run: Run, module: Module, name: str, call: Call) -> Module:
    # A module with no weights has nothing to move, so it asks nothing of the machine.
    is_empty = module.layer in pytorch.PLAIN_LAYERS or module.layer in pytorch.LOSS_LAYERS
    is_empty = is_empty and not leaves(module)
    run.muted += is_empty
    target = destination(run, name, call, module.layer != PART)
    run.muted -= is_empty
    if not target.stays:
        relocate(run, module, arrive(run, module.at, target.at, call))
        owner = module
        while owner.layer == PART and owner.parent is not None:
            owner = owner.parent
            run.store(owner.cells, HOME, UNKNOWN)  # its other parts may be moved one by one too
        strand_state(run, module, call.node)
    return module


def _state_dict(run: Run, module: Module) -> StateDict:
    weight = first_weight(run, module)
    at = weight.at if isinstance(weight, Weight) else None
    return StateDict(at, is_wrapped(run, module), compiled=COMPILED in module.settings)


def _register(run: Run, module: Module, method: str, call: Call) -> Value:
    name = call.value(0, "name")
    argument = call.get(1, "tensor") or call.get(1, "param") or call.get(1, "module")
    if argument is None:
        return NONE
    if method == "register_buffer":
        value = follow(run, argument.value, "stored", argument.node)
        argument = Argument(new_weight(run, value, False), None)
    attach(run, module, str(name.value) if isinstance(name, Const) else None, argument)
    return NONE


def _children(run: Run, module: Module, named: bool) -> Value:
    items = module.cells.get(ITEMS)
    listed = items if isinstance(items, Items) else Items((), True)
    pairs: list[tuple[Value, Value]] = [
        (Const(str(position)) if listed.exact else Text("*"), item)
        for position, item in enumerate(listed.members)
    ]
    for key, item in attributes_of(module):
        if isinstance(item, Module):
            pairs.append((Const(key) if isinstance(key, str) else Text("*"), item))
    if module.weighted or not pairs or any(isinstance(v, Opaque) for v in module.cells.values()):
        run.escape(module)  # it has children that the analysis does not know
        return run.opaque()
    held = [run.sequence("tuple", pair) if named else pair[1] for pair in pairs]
    return run.sequence("iterator", held, listed.exact)
