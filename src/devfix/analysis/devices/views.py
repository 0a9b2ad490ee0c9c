"""Abstract values as the plain descriptions that rules and the verifier read."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import lru_cache

from devfix.analysis.devices.values import (
    CERTAIN,
    HOME,
    SHAPE,
    STATE_NAMES,
    Array,
    At,
    Batch,
    Device,
    Generator,
    Loader,
    Module,
    Opaque,
    Optimizer,
    StateDict,
    Tensor,
    Weight,
)
from devfix.analysis.python.values import (
    ITEMS,
    NUMBER,
    REST,
    Class,
    Const,
    Function,
    Import,
    Instance,
    Items,
    Map,
    Ref,
    Seq,
    Text,
    Union,
    Value,
    alternatives,
)
from devfix.data.known import UNKNOWN, Known, Place
from devfix.libraries import effect_of
from devfix.libraries.effects import Model, ModuleBase
from devfix.libraries.pytorch import SOME

_DEEPEST = 3
_KINDS_BY_INTEREST = (
    "tensor",
    "module",
    "device",
    "generator",
    "optimizer",
    "sequence",
    "mapping",
    "unknown",
)


def _place(at: Value | None) -> Place | None:
    if not isinstance(at, At) or (at.presumed and not at.presumed.supported):
        return None
    return at.place


def _rank(rank: int | None) -> int | None:
    return None if rank == SOME else rank


@lru_cache(maxsize=1024)
def _tensor(place: Place | None, source: object, rank: int | None, dtype: str | None) -> Known:
    """A long function has many tensors that are alike. Equal places may differ in `source`."""
    return Known("tensor", place, rank=rank, dtype=dtype)


def describe(value: Value, clock: int, depth: int = 0, at: At | None = None) -> Known:
    """What `value` was at time `clock`."""
    if type(value) is Union:
        return _describe_union(value, clock, depth)
    if isinstance(value, Tensor):
        place = _place(value.at)
        return _tensor(place, place and place.source, _rank(value.rank), value.dtype)
    if isinstance(value, Weight):
        place = _place(value.cells.as_of(clock).get(HOME))
        rank = _rank(value.rank)
        return Known("tensor", place, rank=rank, dtype=value.dtype, parameter=value.trainable)
    if isinstance(value, Opaque):
        return _describe_opaque(value, clock)
    if isinstance(value, Module):
        return _describe_module(value, clock, depth)
    if isinstance(value, (Const, Text)) and isinstance(value.meaning, Device):
        text = value.value if isinstance(value, Const) else None
        return Known("device", _place(value.meaning.at), value=text)
    if isinstance(value, Const):
        return Known("constant", value=value.value)
    if isinstance(value, (Device, Generator)):
        return Known("device" if isinstance(value, Device) else "generator", _place(value.at))
    if isinstance(value, (Seq, Map)):
        return _describe_container(value, clock, depth, at)
    if isinstance(value, StateDict):
        return Known("state", _place(value.at), STATE_NAMES[value.compiled], value.prefixed)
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
    if isinstance(value, Array):
        return Known("array")
    return Known("number") if value is NUMBER else UNKNOWN


def _describe_union(union: Union, clock: int, depth: int) -> Known:
    """Its most telling option, with the others beside it."""
    options = [describe(value, clock, depth) for value in alternatives(union)]
    options.sort(
        key=lambda known: (
            _KINDS_BY_INTEREST.index(known.kind) if known.kind in _KINDS_BY_INTEREST else 9
        )
    )
    first = options[0]
    others = [it for it in options[1:] if (it.kind, it.place) != (first.kind, first.place)]
    if first.kind == "constant":
        return UNKNOWN
    alike = all(it.name == first.name for it in options if it.kind == first.kind)
    return replace(first if alike else replace(first, name=None, items={}), others=tuple(others))


def _describe_opaque(value: Opaque, clock: int) -> Known:
    if value.device is not None and not value.tensor_level():
        return Known("device", _place(value.device.at))
    if value.not_tensor:
        place = _place(value.cells.as_of(clock).get(HOME))
        return Known("module", place, identity=id(value.cells)) if place else UNKNOWN
    level = value.tensor_level()
    doubtful = level < CERTAIN and not value.measured
    if level or (value.suspected and not value.counts):
        return Known("tensor", _place(value.at), doubtful=doubtful or not level)
    return UNKNOWN


def leaves(module: Module, clock: int | None = None, depth: int = 0) -> list[Module | Weight]:
    """The layers and weights that hold a module's tensors."""
    found: list[Module | Weight] = [module] if module.weighted else []
    for item in children(module.cells if clock is None else module.cells.as_of(clock)):
        if isinstance(item, Weight):
            found.append(item)
        elif isinstance(item, Module) and depth < 8 and len(found) < 64:
            found.extend(leaves(item, clock, depth + 1))
    return found


def children(cells: Mapping[Hashable, Value], whole: bool = False) -> list[Value]:
    """What a module's attributes hold, with the members of a module list first.

    Each option of a union counts as one, unless they are wanted `whole`.
    """
    items = cells.get(ITEMS)
    listed = items.members if isinstance(items, Items) else ()
    held = [*listed, *(item for key, item in cells.items() if key is not ITEMS and key is not HOME)]
    if whole or Union not in map(type, held):
        return held
    return [each for item in held for each in alternatives(item)]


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
        has_device=_has_device(module),
    )


def _has_device(module: Module) -> bool:
    bases = module.cls.lineage.foreign if module.cls and module.cls.lineage else [module.layer]
    for effect in map(effect_of, bases):
        if isinstance(effect, ModuleBase) and effect.misses_outer_moves and module.parent:
            return False
        if isinstance(effect, (Model, ModuleBase)):
            return effect.has_device
    return False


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
        return Known(
            "mapping", _place(at), "batch" if isinstance(value, Batch) else "dict", items=described
        )
    return Known(
        "sequence", _place(at), "tuple" if value.kind == "tuple" else "list", items=described
    )
