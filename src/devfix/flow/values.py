"""The abstract values. Whatever can change lives in `Cells`, so that a branch can be undone."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from devfix.facts import Saved, Site, Step
from devfix.flow.state import Cells
from devfix.known import Place
from devfix.pytorch import SOME

if TYPE_CHECKING:
    from devfix.flow.run import Frame
    from devfix.flow.sources import Source

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

# Keys of cells that no attribute name can collide with.
HOME, ITEMS, REST, STATE = ("home",), ("items",), ("rest",), ("state",)


class Value:
    __slots__ = ()


UNKNOWN = Value()
NUMBER = Value()  # a Python number
SHAPE = Value()  # a tensor's shape
ARRAY = Value()  # NumPy's


class Guard(NamedTuple):
    """A condition that flow could not decide, and the side of it that is meant.

    With no test it stands for the first turn of a loop, entered under `outcome` conditions.
    """

    test: ast.expr | None
    outcome: int


@dataclass(slots=True, eq=False)
class At(Value):
    """Where something is, how it got there, and on which paths."""

    place: Place
    trail: Step | None = None
    guards: tuple[Guard, ...] = ()
    # The `"cuda"` or the `.cuda()` that names this GPU.
    literal: Site | None = None
    # The place rests on habit, not on the code: a batch of unknown data, an unknown model.
    presumed: Presumption | None = None
    # Of a device: plain "cuda", which means whichever GPU is current when it is used.
    floating: bool = False

    @property
    def is_conditional(self) -> bool:
        return any(guard.test is not None for guard in self.guards)

    def then(self, trail: Step) -> At:
        return At(self.place, trail, self.guards, self.literal, self.presumed)

    def given(self, guards: tuple[Guard, ...]) -> At:
        return At(self.place, self.trail, (*self.guards[-4:], *guards), self.literal, self.presumed)


@dataclass(slots=True, eq=False)
class Presumption:
    supported: bool = False


@dataclass(slots=True, eq=False)
class Const(Value):
    value: object
    # For a string that may name a device: where it is written, and the device once it is used.
    site: Site | None = None
    device: Device | None = None


NONE, TRUE, FALSE = Const(None), Const(True), Const(False)


@dataclass(slots=True, eq=False)
class Text(Value):
    """A string or a path of which only the ends are known; `*` stands for the rest."""

    pattern: str
    site: Site | None = None
    device: Device | None = None


@dataclass(slots=True, eq=False)
class Tensor(Value):
    at: At | None
    rank: int | None = None
    dtype: str | None = None
    # A leaf that needs gradients.
    trainable: bool = False
    # The move that made this copy of a trainable leaf.
    copied: Site | None = None


@dataclass(slots=True, eq=False)
class Opaque(Value):
    """Something of unknown type with an identity, so that its uses can tell what it is."""

    born: int
    # Where it is, should it be a tensor or hold some.
    at: At | None = None
    # It is a tensor if its parent is.
    parent: Opaque | None = None
    # How sure its uses make us that it is a tensor; see `tensor_level`.
    evidence: int = 0
    not_tensor: bool = False
    # Its shape or its device is read.
    measured: bool = False
    rank: int | None = SOME
    # It comes from a library that flow cannot read.
    foreign: bool = False
    # It was unpacked from a loop's item.
    unpacked: bool = False
    # It is a loop's whole item.
    looped: bool = False
    # A class that flow cannot read was called to make it.
    constructed: bool = False
    # `.to` was called on it, which may have moved what it holds.
    moved: bool = False
    device: Device | None = None
    checkpoint: Checkpoint | None = None
    _cells: Cells | None = None

    @property
    def cells(self) -> Cells:
        if self._cells is None:
            self._cells = Cells(self.born)
        return self._cells

    def tensor_level(self) -> int:
        level, link, steps = self.evidence, self.parent, 0
        while link is not None and level < CERTAIN and steps < 64:
            if not link.not_tensor:
                level = max(level, link.evidence)
            link, steps = link.parent, steps + 1
        return level


# LIKELY is enough where the value is an operand of arithmetic, which rules out modules and batches.
LIKELY, CERTAIN = 1, 2


@dataclass(slots=True, eq=False)
class Device(Value):
    at: At | None


@dataclass(slots=True, eq=False)
class Generator(Value):
    at: At | None


@dataclass(slots=True, eq=False)
class Distribution(Value):
    parameters: Tensor


@dataclass(slots=True, eq=False)
class Items(Value):
    """A sequence's members: in order if `exact`, else one or more of each in any order."""

    members: tuple[Value, ...]
    exact: bool


@dataclass(slots=True, eq=False)
class Seq(Value):
    kind: str  # "list", "tuple" or "iterator"
    cells: Cells

    @property
    def items(self) -> Items:
        items = self.cells[ITEMS]
        return items if isinstance(items, Items) else Items((UNKNOWN,), False)


@dataclass(slots=True, eq=False)
class Map(Value):
    """Items by constant key; `REST` stands for those under keys that are not known."""

    cells: Cells
    # A tokenizer's output, whose `.to` moves every item in place.
    movable: bool = False


@dataclass(slots=True, eq=False)
class Ref(Value):
    """Something imported from outside the project, by its dotted name."""

    name: str
    # Where a function that is easy to forget to call is named.
    site: Site | None = None


@dataclass(slots=True, eq=False)
class Import(Value):
    """An import that has not been followed yet."""

    importer: Source
    module: str
    level: int = 0
    name: str | None = None


@dataclass(slots=True, eq=False)
class Package(Value):
    """A module or a package of the project."""

    path: str


@dataclass(slots=True, eq=False)
class Function(Value):
    node: FunctionNode
    source: Source
    closure: Frame
    owner: Class | None = None
    receiver: Value | None = None


@dataclass(slots=True, eq=False)
class Method(Value):
    """A method of a value whose behaviour flow has built in."""

    receiver: Value
    name: str
    node: ast.expr | None


@dataclass(slots=True, eq=False)
class Partial(Value):
    callee: Value
    arguments: list[Argument]
    keywords: dict[str, Argument]


@dataclass(slots=True, eq=False)
class Class(Value):
    node: ast.ClassDef
    source: Source
    closure: Frame
    lineage: Lineage | None = None
    members: dict[str, ast.stmt] | None = None


@dataclass(slots=True, eq=False)
class Lineage:
    classes: list[Class]
    # Bases outside the project; "" for one that could not be resolved.
    foreign: list[str]


@dataclass(slots=True, eq=False)
class Super(Value):
    instance: Instance
    after: Class


@dataclass(slots=True, eq=False)
class Instance(Value):
    cls: Class | None
    cells: Cells
    # Made by flow to read a class's methods, with arguments that stand for any.
    symbolic: bool = False
    # Where each attribute that holds a container was assigned.
    assigned: dict[str, Site] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Module(Instance):
    # The torch class that gives it its behaviour.
    layer: str = ""
    # It holds weights that flow does not list one by one.
    weighted: bool = False
    parent: Module | None = None
    settings: dict[str | int, object] = field(default_factory=dict)
    # When it was last called or given a layer.
    used: int = 0

    @property
    def at(self) -> At | None:
        return home(self.cells)


@dataclass(slots=True, eq=False)
class Weight(Value):
    """A parameter or a buffer: a tensor that its module's move takes along."""

    cells: Cells
    rank: int | None
    trainable: bool
    parent: Module | None = None
    dtype: str | None = None

    @property
    def at(self) -> At | None:
        return home(self.cells)


@dataclass(slots=True, eq=False)
class Parameters(Value):
    owner: Module | Opaque


@dataclass(slots=True, eq=False)
class Optimizer(Value):
    name: str
    # The cells that say where its parameters are.
    homes: list[Cells]
    cells: Cells
    stateful: bool = True


@dataclass(slots=True, eq=False)
class OptimizerState(Value):
    """State that was made on the CPU."""

    site: Site
    clock: int
    guards: tuple[Guard, ...]
    # The move that has left it behind, what that moved, and whether it was in use in between.
    move: Site | None = None
    module: Value = UNKNOWN
    busy: bool = False


@dataclass(slots=True, eq=False)
class StateDict(Value):
    at: At | None
    # Whether the keys start with "module."; None where that is not known.
    prefixed: bool | None
    checkpoint: Checkpoint | None = None


@dataclass(slots=True, eq=False)
class Checkpoint:
    """One `torch.load`, and what has become of its result."""

    site: Site
    saved: Saved | None
    restores: bool = False
    direct: bool = False


@dataclass(slots=True, eq=False)
class Dataset(Value):
    sample: Value


@dataclass(slots=True, eq=False)
class Loader(Value):
    site: Site
    batch: Value
    dataset: Value
    gpu_moves: list[Site] = field(default_factory=list)
    targets: list[Site] = field(default_factory=list)
    escaped: bool = False


@dataclass(slots=True, eq=False)
class Argument:
    value: Value
    node: ast.expr | None


@dataclass(slots=True, eq=False)
class Call:
    node: ast.expr
    arguments: list[Argument]
    keywords: dict[str, Argument]
    # A `*` or `**` of unknown content: any argument that is not listed may still be there.
    spread: bool = False
    spread_keywords: bool = False
    # What a `*` or `**` holds at positions that are not known.
    extra: list[Value] = field(default_factory=list)

    def get(self, position: int | None, name: str) -> Argument | None:
        if position is not None and position < len(self.arguments):
            return self.arguments[position]
        return self.keywords.get(name)

    def value(self, position: int | None, name: str = "") -> Value | None:
        argument = self.get(position, name)
        return argument.value if argument else None

    def __iter__(self) -> Iterator[Argument]:
        yield from self.arguments
        yield from self.keywords.values()


def home(cells: Cells) -> At | None:
    at = cells.get(HOME)
    return at if isinstance(at, At) else None


def is_none(value: Value | None) -> bool:
    return value is None or (isinstance(value, Const) and value.value is None)


def members(value: Value) -> tuple[Value, ...]:
    """What a list, a tuple or a dict holds."""
    if isinstance(value, Seq):
        return value.items.members
    return tuple(value.cells.values()) if isinstance(value, Map) else ()
