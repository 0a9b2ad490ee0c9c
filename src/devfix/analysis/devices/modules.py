"""A module's parts: what it registers, what its move takes along and what stays behind."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from fnmatch import fnmatchcase

from devfix.analysis import guesses
from devfix.analysis.devices.device_expressions import place_only
from devfix.analysis.devices.factories import new_weight
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.signs import is_assigned_a_move
from devfix.analysis.devices.trails import extend, follow, on_cpu
from devfix.analysis.devices.values import (
    CONDITIONAL,
    HOME,
    PART,
    At,
    Device,
    Module,
    Opaque,
    Presumption,
    Tensor,
    Weight,
    home,
)
from devfix.analysis.devices.views import children
from devfix.analysis.python.classes import defines, lineage
from devfix.analysis.python.joins import bounded
from devfix.analysis.python.store import Cells
from devfix.analysis.python.unions import mapped
from devfix.analysis.python.values import (
    ITEMS,
    NUMBER,
    UNKNOWN,
    Argument,
    Class,
    Const,
    Instance,
    Items,
    Map,
    Method,
    Seq,
    Value,
    alternatives,
    members,
)
from devfix.data.facts import BadDevice, WrapperAttribute
from devfix.data.grades import PROVED, Basis
from devfix.data.sites import AFTER_MOVE, MIXED_CONTAINER, PLAIN_ATTRIBUTE, PLAIN_CONTAINER, Step
from devfix.libraries import effect_of, pytorch, transformers
from devfix.libraries.effects import Model, ModuleBase
from devfix.libraries.pytorch import SOME

WRAPPERS = (pytorch.DATA_PARALLEL, pytorch.DISTRIBUTED)
WRAPPER_NAMES = tuple(name.rpartition(".")[2] for name in WRAPPERS)
_METHODS = (
    pytorch.MODULE_ONLY_METHODS
    | pytorch.SELF_METHODS
    | pytorch.QUIET_MODULE_METHODS
    | pytorch.MOVE_METHODS
    | {"register_buffer", "register_parameter", "add_module", "register_module", "buffers"}
    | {"to_empty", "type", "named_buffers"}
)
_HIDDEN_BY_WRAPPER = pytorch.QUIET_MODULE_METHODS - {"zero_grad"}
_CONTAINER_METHODS = frozenset({"append", "extend", "insert", "update", "values", "items", "keys"})


def new_module(run: Run, node: ast.expr, layer: str, cls: Class | None = None) -> Module:
    cells = Cells(run.clock)
    cells[HOME] = (
        run.world.default.then(run.step("built", node, None, layer))
        if run.world.default
        else UNKNOWN
    )
    return Module(cls, cells, layer=layer)


def attach(run: Run, module: Module, name: str | None, argument: Argument) -> None:
    """`module.name = value`, where None is a name that the analysis does not know."""
    value = argument.value
    if name is None and not any(isinstance(it, (Module, Weight)) for it in alternatives(value)):
        for key, item in list(module.cells.items()):
            if isinstance(item, Tensor):
                run.store(module.cells, key, UNKNOWN)
        run.escape(value)
        return
    value = mapped(argument.whole, lambda it: _registered(run, module, name, it, argument.node))
    items = module.cells.get(ITEMS)
    if name and name.lstrip("-").isdigit() and isinstance(items, Items) and items.exact:
        listed = list(items.members)
        if -len(listed) <= int(name) < len(listed):
            listed[int(name)] = value
            run.store(module.cells, ITEMS, Items(tuple(listed), True))
            return
    slot = name if name is not None else ("unnamed", run.tick())
    run.store(module.cells, slot, run.opaque() if value is UNKNOWN else value)


def is_weight_name(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in pytorch.WEIGHT_ATTRIBUTES)


def replace_weight(run: Run, layer: Module | None, value: Value) -> None:
    """A layer that is given weights from elsewhere needs no move, so its place is forgotten."""
    if layer is None or layer.layer not in pytorch.WEIGHTED_LAYERS or not on_cpu(layer.at):
        return
    if not on_cpu(getattr(value, "at", None)) and not isinstance(value, Const):
        run.store(layer.cells, HOME, UNKNOWN)


def _registered(
    run: Run, module: Module, name: str | None, value: Value, node: ast.expr | None
) -> Value:
    """What the module keeps for a value that is assigned to it."""
    held = run.offer(module.cells.get(name, UNKNOWN)).value
    if name == "weight" and isinstance(value, Weight):
        module.weighted = False  # the weight that it was built with is gone
    if isinstance(held, Weight) and isinstance(value, (Tensor, Opaque)):
        value = new_weight(run, follow(run, value, "stored", node), held.trainable)
    elif name in pytorch.INHERITED_BUFFERS and isinstance(value, Tensor) and _extends_layer(module):
        value = new_weight(run, follow(run, value, "stored", node), False)
    if isinstance(value, (Module, Weight)):
        adopt(run, module, value, node)
    elif isinstance(value, (Seq, Map)) and name is not None and node is not None:
        module.assigned[name] = run.site(node)
    return follow(run, value, "stored", node) if isinstance(value, Tensor) else value


def _extends_layer(module: Module) -> bool:
    return module.layer.startswith(pytorch.NN) and module.layer != pytorch.NN + "Module"


def adopt(run: Run, parent: Module, child: Module | Weight, node: ast.expr | None) -> None:
    if isinstance(child, Weight) and child.parent is not None and child.cells is child.parent.cells:
        return  # a layer's own weight, tied to another layer
    child.parent = parent
    parent.used = run.clock
    at, there = child.at, parent.at
    if node is not None and at and at.trail and on_cpu(at) and at.trail.event != "moved":
        late = there is not None and not on_cpu(there) and bool(there.trail) and _was_moved(there)
        detail = AFTER_MOVE if late else ""
        run.store(child.cells, HOME, at.then(extend(run, at.trail, "stored", node, detail)))


def _was_moved(at: At) -> bool:
    return at.trail is not None and at.trail.event in ("moved", "received")


def add_items(run: Run, module: Module, added: Items, node: ast.expr | None) -> None:
    for item in (each for member in added.members for each in alternatives(member)):
        if isinstance(item, (Module, Weight)):
            adopt(run, module, item, node)
    held = module.cells.get(ITEMS)
    before = held if isinstance(held, Items) else Items((), True)
    exact = before.exact and added.exact and not (run.loops and held is not None)
    # Joining layers would forget them, so a module list keeps many more than a plain one.
    every = before.members + added.members
    run.store(module.cells, ITEMS, Items(every if len(every) < 64 else bounded(run, every), exact))


def attributes_of(owner: Instance) -> list[tuple[Hashable, Value]]:
    """Each value that each attribute may have."""
    return [(name, each) for name, item in owner.cells.items() for each in alternatives(item)]


def relocate(run: Run, module: Module, at: At | None) -> None:
    """Move a module in place, and mark what it holds that does not follow."""
    moved: dict[Module, None] = {}
    _relocate(run, module, at, moved)
    if at is None or at.place.kind == "cpu":
        return
    classes = [owner.cls for owner in moved if owner.cls is not None]
    hooked = any(defines(run, cls, hook) for cls in classes for hook in pytorch.MOVE_HOOKS)
    for owner in moved:
        for name, item in attributes_of(owner):
            if hooked and isinstance(item, (Tensor, Seq, Map)):
                run.escape(item)
                run.store(owner.cells, name, UNKNOWN)
            elif isinstance(item, Tensor) and item.at and item.at.trail and on_cpu(item.at):
                if item.at.trail.event == "stored":
                    item.at.trail.detail = PLAIN_ATTRIBUTE
            elif isinstance(name, str) and name in owner.assigned:
                _leave_behind(run, owner, name, item, 0)


def visit_all(run: Run, module: Module, depth: int = 0) -> None:
    """Code that the analysis cannot follow gets every submodule, and may move what they keep."""
    files = {run.frame.file, module.cls.file if module.cls else run.frame.file}
    for name, item in attributes_of(module):
        if isinstance(item, Tensor) and any(is_assigned_a_move(f, str(name)) for f in files):
            run.store(module.cells, name, UNKNOWN)
    for child in children(module.cells):
        if isinstance(child, Module) and depth < 6:
            visit_all(run, child, depth + 1)


def _relocate(run: Run, module: Module, at: At | None, moved: dict[Module, None]) -> None:
    moved[module] = None
    run.store(module.cells, HOME, at or UNKNOWN)
    for item in children(module.cells):
        if isinstance(item, Module) and item not in moved:
            _relocate(run, item, at, moved)
        elif isinstance(item, Weight):
            run.store(item.cells, HOME, at or UNKNOWN)
        elif isinstance(item, Opaque) and item.device is None:
            # It follows only if it is a module, which nothing shows yet.
            guess = at and At(at.place, at.trail, at.guards, presumed=Presumption())
            run.store(item.cells, HOME, guess or UNKNOWN)
            if on_cpu(item.at):
                item.at = None


def _leave_behind(run: Run, owner: Module, name: str, container: Value, depth: int) -> None:
    for item in members(container):
        if isinstance(item, (Module, Weight)):
            at = item.at
            if at and at.trail and on_cpu(at) and at.trail.event != "moved":
                alike = not depth and all(type(each) is type(item) for each in members(container))
                keys = container.cells if isinstance(container, Map) else ()
                alike = alike and all(map(_can_name_module, keys))
                detail = PLAIN_CONTAINER if alike else MIXED_CONTAINER
                step = Step("stored", owner.assigned[name], at.trail, detail)
                run.store(item.cells, HOME, at.then(step))
        elif depth < 2:
            _leave_behind(run, owner, name, item, depth + 1)


def _can_name_module(key: Hashable) -> bool:
    is_taken = key in _METHODS or key in _CONTAINER_METHODS or key in ("training", "pop", "clear")
    return isinstance(key, str) and key != "" and "." not in key and not is_taken


def module_attribute(run: Run, module: Module, name: str, node: ast.expr | None) -> Value:
    """An attribute that the user's code did not define."""
    receiver = node.value if isinstance(node, ast.Attribute) else None
    is_container = module.layer in pytorch.MODULE_LISTS or module.layer in pytorch.MODULE_DICTS
    is_own = module.layer not in WRAPPERS or name not in _HIDDEN_BY_WRAPPER
    if is_own and (name in _METHODS or (is_container and name in _CONTAINER_METHODS)):
        return Method(module, name, receiver)
    if name == "training":
        return UNKNOWN
    if module.layer in WRAPPERS:
        return _through_wrapper(run, module, name, node)
    is_foreign = module.cls is None and not module.layer.startswith(pytorch.NN)
    if name == "device" and (is_foreign or (module.cls and has_unreadable_base(run, module.cls))):
        return Device(place_only(module.at))
    if name in ("weight", "bias") and (module.weighted or module.layer == PART):
        return Weight(module.cells, SOME, True, module)
    model = model_of(module)
    if module.weighted and (name == transformers.GENERATE or (model and name in model.calls)):
        return Method(module, name, receiver)
    if is_foreign and name not in ("config", "dtype"):
        if guesses.SIZE_ATTRIBUTE.fullmatch(name):
            return NUMBER
        part = Module(None, Cells(run.clock), layer=PART, parent=module)
        part.cells[HOME] = module.cells[HOME]
        part.weighted = model is not None and any(fnmatchcase(name, it) for it in model.parts)
        run.store(module.cells, name, part)
        return part
    if name in ("module", "device") and node is not None and _surely_lacks(run, module, name):
        site = run.site(node)
        if name == "device":
            run.report(BadDevice(site, run.machine.gpus, "attribute"))
        elif run.frame.file.mentions(*WRAPPER_NAMES):
            run.report(WrapperAttribute(site, run.machine.gpus, None, False), of_one_option(run))
        return module if name == "module" else Device(place_only(module.at))
    if name.startswith("_") and name[1:] in ("modules", "parameters", "buffers"):
        run.escape(module)
    found = module.cells[name] = run.opaque()
    found.owning_layer = module
    if at := home(module.cells):
        found.cells[HOME] = At(at.place, at.trail, at.guards, presumed=Presumption())
    return found


def _surely_lacks(run: Run, module: Module, name: str) -> bool:
    if module.symbolic or run.path or module.at is None or not run.entry.eager:
        return False
    classes = lineage(run, module.cls).classes if module.cls else []
    if module.cls and (
        has_unreadable_base(run, module.cls) or defines(run, module.cls, "__getattr__")
    ):
        return False
    files = {run.frame.file, *(cls.file for cls in classes)}
    return not any(file.stores(name) or file.mentions("setattr") for file in files)


def of_one_option(run: Run) -> Basis:
    """Something that one option of a union lacks is likely never asked of that one."""
    return guesses.WRONG_OPTION if run.choosing else PROVED


def model_of(module: Module) -> Model | None:
    """What is known of another library's model, or of the one that this is a part of."""
    while module.layer == PART and module.parent is not None:
        module = module.parent
    effect = effect_of(module.layer)
    return effect if isinstance(effect, Model) else None


def module_base(run: Run, cls: Class) -> str | None:
    """The torch class that makes `cls` a module; "" for a base that cannot be read."""
    foreign = lineage(run, cls).foreign
    for base in foreign:
        if base.startswith(pytorch.NN):
            return base
    if any(isinstance(effect_of(base), ModuleBase) for base in foreign):
        return ""
    is_function = any(base.endswith("Function") for base in foreign)
    return "" if foreign and defines(run, cls, "forward") and not is_function else None


def has_unreadable_base(run: Run, cls: Class) -> bool:
    """Whether a base that cannot be read may give it attributes and behaviour."""
    return any(not base.startswith(pytorch.NN) for base in lineage(run, cls).foreign)


def _through_wrapper(run: Run, wrapper: Module, name: str, node: ast.expr | None) -> Value:
    inner = wrapper.cells["module"]
    if not isinstance(inner, Module) or wrapper.cls is not None or name.startswith("_"):
        return run.opaque()
    defined = name in inner.cells or (inner.cls is not None and defines(run, inner.cls, name))
    if not defined and not (
        inner.weighted and name in ("weight", "bias", transformers.GENERATE, "config")
    ):
        return run.opaque()
    # An undecided test here may be the program's own check for a wrapper.
    if node is not None and len(run.path) == run.frame.path_start and "module" in wrapper.assigned:
        always = not wrapper.settings.get(CONDITIONAL)
        run.report(
            WrapperAttribute(run.site(node), run.machine.gpus, wrapper.assigned["module"], always),
            of_one_option(run),
        )
    return run.attribute(inner, name, node)
