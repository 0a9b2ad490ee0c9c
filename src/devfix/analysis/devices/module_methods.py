"""The methods that every module has."""

from __future__ import annotations

from devfix.analysis.devices import hooks
from devfix.analysis.devices.factories import new_weight
from devfix.analysis.devices.iteration import first_weight
from devfix.analysis.devices.layers import built_in_forward, fill_container
from devfix.analysis.devices.modules import (
    add_items,
    attach,
    attributes_of,
    model_of,
    relocate,
    visit_all,
)
from devfix.analysis.devices.moves import destination, place_after_move
from devfix.analysis.devices.optimizers import note_state_left_behind
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.signs import has_move
from devfix.analysis.devices.state_dicts import is_wrapped, restore
from devfix.analysis.devices.trails import follow
from devfix.analysis.devices.values import (
    COMPILED,
    EVAL_CALLED,
    HOME,
    PART,
    Module,
    Opaque,
    Parameters,
    StateDict,
    Weight,
)
from devfix.analysis.devices.views import leaves
from devfix.analysis.python.interpreter import METHODS
from devfix.analysis.python.values import (
    ITEMS,
    NONE,
    UNKNOWN,
    Argument,
    Call,
    Const,
    Function,
    Items,
    Method,
    Text,
    Value,
)
from devfix.libraries import pytorch, transformers


@METHODS.on(Module)
def _method(run: Run, module: Module, method: Method, call: Call) -> Value:
    name = method.name
    if name in pytorch.MOVE_METHODS or name == "to_empty":
        return _move(run, module, "to" if name == "to_empty" else name, call)
    if name in hooks.REGISTERING:
        return hooks.register(run, module, name, call)
    if name == "eval" and module in run.world.pickled:
        module.assigned[EVAL_CALLED] = run.site(call.node)
    if name in pytorch.SELF_METHODS:
        return module
    if name in ("forward", transformers.GENERATE) or name in getattr(model_of(module), "calls", ()):
        return built_in_forward(run, module, call)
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
        fill_container(run, module, call)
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
        relocate(run, module, place_after_move(run, module.at, target.at, call))
        owner = module
        while owner.layer == PART and owner.parent is not None:
            owner = owner.parent
            run.store(owner.cells, HOME, UNKNOWN)  # its other parts may be moved one by one too
        note_state_left_behind(run, module, call.node)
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
