"""Abstract values as the plain descriptions that rules and the verifier read."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Mapping
from dataclasses import replace

from devfix.flow.run import Frame, Survey
from devfix.flow.sources import bound_names, flatten
from devfix.flow.state import Cells
from devfix.flow.values import (
    ARRAY,
    CERTAIN,
    HOME,
    ITEMS,
    NUMBER,
    REST,
    SHAPE,
    At,
    Class,
    Const,
    Device,
    Function,
    Generator,
    Import,
    Instance,
    Items,
    Loader,
    Map,
    Module,
    Opaque,
    Optimizer,
    Package,
    Ref,
    Seq,
    StateDict,
    Tensor,
    Text,
    Value,
    Weight,
)
from devfix.known import UNKNOWN, Known, Place
from devfix.pytorch import SOME

_DEEPEST = 3


def _place(at: Value | None) -> Place | None:
    if not isinstance(at, At) or (at.presumed and not at.presumed.supported):
        return None
    return at.place


def _rank(rank: int | None) -> int | None:
    return None if rank == SOME else rank


def describe(value: Value, clock: int, depth: int = 0, at: At | None = None) -> Known:
    """What `value` was at time `clock`."""
    if isinstance(value, Tensor):
        return Known("tensor", _place(value.at), rank=_rank(value.rank), dtype=value.dtype)
    if isinstance(value, Weight):
        place = _place(value.cells.as_of(clock).get(HOME))
        rank = _rank(value.rank)
        return Known("tensor", place, rank=rank, dtype=value.dtype, parameter=value.trainable)
    if isinstance(value, Opaque):
        return _describe_opaque(value, clock)
    if isinstance(value, Module):
        return _describe_module(value, clock, depth)
    if isinstance(value, (Const, Text)) and value.device is not None:
        text = value.value if isinstance(value, Const) else None
        return Known("device", _place(value.device.at), value=text)
    if isinstance(value, Const):
        return Known("constant", value=value.value)
    if isinstance(value, (Device, Generator)):
        return Known("device" if isinstance(value, Device) else "generator", _place(value.at))
    if isinstance(value, (Seq, Map)):
        return _describe_container(value, clock, depth, at)
    if isinstance(value, StateDict):
        return Known("state", _place(value.at), value=value.prefixed)
    if isinstance(value, Optimizer):
        return Known("optimizer", name=value.name, identity=id(value))
    if isinstance(value, Ref):
        return Known("import", name=value.name)
    if isinstance(value, Import) and not value.level:
        return Known("import", name=".".join(filter(None, (value.module, value.name))))
    if isinstance(value, Loader):
        return Known("loader", items={"*": describe(value.batch, clock, depth + 1)})
    if isinstance(value, (Function, Class)):
        return Known("function")
    if isinstance(value, Instance):
        return Known("object")
    if value is SHAPE:
        return Known("sequence", name="tuple", items={"*": Known("number")})
    return Known("number") if value is NUMBER else Known("array") if value is ARRAY else UNKNOWN


def _describe_opaque(value: Opaque, clock: int) -> Known:
    if value.device is not None:
        return Known("device", _place(value.device.at))
    if value.not_tensor:
        place = _place(value.cells.as_of(clock).get(HOME))
        return Known("module", place, identity=id(value.cells)) if place else UNKNOWN
    level = value.tensor_level()
    doubtful = level < CERTAIN and not value.measured
    return Known("tensor", _place(value.at), doubtful=doubtful) if level else UNKNOWN


def leaves(module: Module, clock: int | None = None, depth: int = 0) -> list[Module | Weight]:
    """The layers and weights that hold a module's tensors."""
    found: list[Module | Weight] = [module] if module.weighted else []
    for item in children(module.cells if clock is None else module.cells.as_of(clock)):
        if isinstance(item, Weight):
            found.append(item)
        elif isinstance(item, Module) and depth < 8 and len(found) < 64:
            found.extend(leaves(item, clock, depth + 1))
    return found


def children(cells: Mapping[Hashable, Value]) -> list[Value]:
    """What a module's attributes hold, with the members of a module list first."""
    items = cells.get(ITEMS)
    listed = items.members if isinstance(items, Items) else ()
    return [*listed, *(item for key, item in cells.items() if key is not ITEMS and key is not HOME)]


def _describe_module(module: Module, clock: int, depth: int) -> Known:
    cells = module.cells.as_of(clock)
    held = leaves(module, clock)
    places = [_place(leaf.cells.as_of(clock).get(HOME)) for leaf in held]
    place = _place(cells.get(HOME))
    if places:
        place = places[0] if all(other == places[0] for other in places) else None
    items: dict[str | int, Known] = {
        key: Known("constant", value=setting) for key, setting in module.settings.items()
    }
    for name in ("module", "weight", "pos_weight"):
        if name in cells and depth < _DEEPEST and module.cls is None:
            items[name] = describe(cells[name], clock, depth + 1)
    return Known(
        "module",
        place,
        module.layer if module.layer.startswith("torch.") and module.cls is None else None,
        parameter=any(isinstance(leaf, Module) or leaf.trainable for leaf in held),
        items=items,
        identity=id(module),
    )


def _describe_container(value: Seq | Map, clock: int, depth: int, at: At | None) -> Known:
    cells = value.cells.as_of(clock)
    held: dict[Hashable, Value] = {}
    if isinstance(value, Map):
        held = {"*" if key is REST else key: item for key, item in cells.items()}
    elif isinstance(items := cells.get(ITEMS), Items) and items.members:
        held = dict(enumerate(items.members)) if items.exact else {"*": items.members[-1]}
    described = {
        key: describe(item, clock, depth + 1)
        for key, item in list(held.items())[:32]
        if depth < _DEEPEST and isinstance(key, (str, int))
    }
    if isinstance(value, Map):
        return Known("mapping", _place(at), "batch" if value.movable else "dict", items=described)
    return Known(
        "sequence", _place(at), "tuple" if value.kind == "tuple" else "list", items=described
    )


class FrameView:
    """What a function call held at one time."""

    __slots__ = ("_scope", "_values", "clock", "frame", "survey")

    def __init__(self, survey: Survey, frame: Frame, clock: int) -> None:
        self.survey, self.frame, self.clock = survey, frame, clock
        self._scope: dict[str, Known] | None = None
        self._values: dict[ast.expr, Known] | None = None

    def values(self) -> Mapping[ast.expr, Known]:
        if self._values is None:
            varying = self._varying(optional=False)
            self._values = {
                node: UNKNOWN
                if isinstance(node, ast.Name) and varying.get(node.id) is value
                else describe(value, self.clock)
                for node, value in self.frame.seen.items()
                if not isinstance(node, (ast.Constant, ast.Slice))
            }
        return self._values

    def scope(self) -> Mapping[str, Known]:
        if self._scope is None:
            self._scope = {}
            hidden: set[str] = set()
            varying = self._varying(optional=True)
            frame: Frame | None = self.frame
            while frame is not None:
                for name, value in self._variables(frame).items():
                    if name not in hidden and self._always_visible(frame, name, value):
                        self._add(name, Value() if varying.get(name) is value else value, 0)
                        if frame.closure is None and self.frame.function is not None:
                            self._scope[name] = replace(self._scope[name], is_global=True)
                    hidden.add(name)
                if frame.function and not isinstance(frame.function, ast.Lambda):
                    hidden.update(n for s in flatten(frame.function.body) for n in bound_names(s))
                self._add_settings(frame)
                frame = frame.closure
        return self._scope

    def _add_settings(self, frame: Frame) -> None:
        """Devices that are kept on a class or in another file, as the code spells them."""
        assert self._scope is not None
        for node, value in frame.seen.items():
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                owner = frame.seen.get(node.value)
                is_device = isinstance(value, Device) or getattr(value, "device", None) is not None
                if (
                    is_device
                    and isinstance(owner, (Class, Package))
                    and node.value.id in self._scope
                ):
                    self._add(ast.unparse(node), value, _DEEPEST)

    def _variables(self, frame: Frame) -> dict[str, Value]:
        bound = self._bound(frame.cells)
        for name, value in frame.imported.items():
            if name not in frame.cells or isinstance(bound.get(name), Import):
                bound[name] = value
        return bound

    def _bound(self, cells: Cells) -> dict[str, Value]:
        bound = {}
        for name, value in cells.as_of(self.clock).items():
            doubted, since = self.survey.unsure.get((id(cells), name), (None, 0))
            if isinstance(name, str) and (doubted is not value or since > self.clock):
                bound[name] = value
        return bound

    def _add(self, name: str, value: Value, depth: int) -> None:
        assert self._scope is not None
        known = describe(value, self.clock)
        at = getattr(getattr(value, "device", None) or value, "at", None)
        if isinstance(at, At) and not self._dependable(at, known):
            known = Known(known.kind, name=known.name, identity=known.identity)
        self._scope[name] = known
        if isinstance(value, (Instance, Opaque)) and depth < 2 and len(self._scope) < 2000:
            for attribute, item in self._bound(value.cells).items():
                if attribute.isidentifier() and getattr(item, "layer", "") != "part":
                    self._add(f"{name}.{attribute}", item, depth + 1)

    def _dependable(self, at: At, known: Known) -> bool:
        """A device that is named even where there is no GPU cannot be used just anywhere."""
        if at.is_conditional and known.kind != "device":
            return False
        if known.kind != "device" or at.literal is None:
            return True
        return (
            at.literal.node not in self.survey.unguarded or at.literal.node in self.survey.required
        )

    def _always_visible(self, frame: Frame, name: str, value: Value) -> bool:
        """Whether a global is there for every caller of this function, importers included."""
        function = self.frame.function
        if frame.closure is not None or function is None:
            return True
        if any(getattr(node, "id", None) == name for node in self.frame.seen):
            return True
        if isinstance(value, (Tensor, Weight, Module, Optimizer)):
            return False  # the script's own data is no business of a function that ignores it
        return any(
            (inner is outer or isinstance(outer, ast.If)) and outer.lineno < function.lineno
            for inner, outer in frame.source.binders.get(name, [])
        )

    def _varying(self, optional: bool) -> dict[str, Value]:
        """The parameters that other calls give another kind of value."""
        function = self.frame.function
        if function is None:
            return {}
        varying = {}
        uncertain = _optional_parameters(function) if optional else set()
        for name, value in self.frame.arguments.items():
            others = [call.arguments.get(name) for call in self.survey.calls.get(function, [])]
            is_tensor = isinstance(value, (Tensor, Opaque))
            if name in uncertain or (is_tensor and any(_is_other(v, optional) for v in others)):
                varying[name] = value
        return varying


def _is_other(value: Value | None, none_counts: bool) -> bool:
    if isinstance(value, Const):
        return none_counts or value.value is not None
    return value is NUMBER or value is ARRAY or isinstance(value, Seq)


def _optional_parameters(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> set[str]:
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = [
        *zip(positional[::-1], arguments.defaults[::-1], strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    optional = {p.arg for p, default in pairs if isinstance(default, ast.Constant)}
    for parameter in (*positional, *arguments.kwonlyargs):
        text = ast.unparse(parameter.annotation) if parameter.annotation else ""
        if any(word in text for word in ("None", "Optional", "Union", "|")):
            optional.add(parameter.arg)
    for node in ast.walk(function):
        if isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Name):
            tested = ast.unparse(node.func).endswith(("isinstance", "is_tensor"))
            optional.update([node.args[0].id] * tested)
    # `device=None` is a valid device for a factory and for `.to`.
    return optional - {"device"}
