"""The abstract values of torch's things, and where each of them is."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import lru_cache

from devfix.analysis.python.store import Cells
from devfix.analysis.python.values import UNKNOWN, Const, Guard, Instance, Map, Text, Unknown, Value
from devfix.data.facts import Saved
from devfix.data.grades import PROVED, Basis
from devfix.data.known import Place
from devfix.data.sites import Site, Step
from devfix.libraries.effects import Driver, Effect
from devfix.libraries.pytorch import SOME

# Keys of cells that no attribute name can collide with. `HOME` has the `At` of something that is
# moved in place, such as a module, and `STATE` has an optimizer's state.
HOME, STATE = ("home",), ("state",)
# On a Mac, the dtype that a module was last cast to, if MPS lacks it; else unknown.
CAST = ("cast",)

# ---- Keys of `Module.settings`, beside a layer's constant arguments
# It is the wrapper that `torch.compile` gives.
COMPILED = "compiled"
# A wrapper that is there on only some paths.
CONDITIONAL = "conditional"
# How many GPUs a wrapper spreads its inputs over; None if that is not known.
GPU_COUNT = "gpus"
# Its constructor was not read, since its class is plain.
UNBUILT = "unbuilt"

# ---- Keys of `Module.assigned`, for a wrapper that comes out of a checkpoint
FIRST_BOUND, EVAL_CALLED = "<first bound>", "<eval called>"

# The built-in functions that a value `survives`: given it, they give something that acts alike.
_COLLECTIONS = ("list", "tuple", "iter", "sorted", "reversed", "set")


class Shape(Value):
    """A tensor's shape."""

    survives = _COLLECTIONS


class GuessedDtype(str):
    """The name of a dtype that only a habit suggests. It stays so through every copy of a value."""

    __slots__ = ()


@dataclass(slots=True, eq=False)
class Array(Value):
    """NumPy's. Only a Mac follows its dtype, and there it may stand for one of NumPy's scalars."""

    dtype: str | None = None
    is_sized: bool = True


@lru_cache(maxsize=None, typed=True)
def array_of(dtype: str, is_sized: bool = True) -> Array:
    """Alike arrays are one object, so that a loop over them settles."""
    return Array(dtype, is_sized)


SHAPE, ARRAY = Shape(), Array()
# A Python float in a data set's sample, which a loader turns into float64.
FLOAT = Value()
# The layer of an attribute of a library's model, which may be a submodule or anything else.
PART = "part"
# The layer of a whole module that comes out of a checkpoint.
UNPICKLED = "unpickled"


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
    # The guesses by which it is there.
    basis: Basis = PROVED
    # Of a device: the kind of GPU that it names.
    backend: str | None = field(default=None, kw_only=True)

    @property
    def is_conditional(self) -> bool:
        return any(guard.test is not None for guard in self.guards)

    def then(self, trail: Step) -> At:
        return At(self.place, trail, self.guards, self.literal, self.presumed, False, self.basis)

    def given(self, guards: tuple[Guard, ...]) -> At:
        return replace(self, guards=(*self.guards[-4:], *guards))


@dataclass(slots=True, eq=False)
class Presumption:
    """A place that counts once something supports it, which may be seen only later."""

    supported: bool = False
    # What a fact rests on if it is supported, and if it is not; None is too little for a fact.
    strong: Basis = PROVED
    weak: Basis | None = None

    @property
    def basis(self) -> Basis | None:
        return self.strong if self.supported else self.weak


@dataclass(slots=True, eq=False)
class Tensor(Value):
    is_never_none = True

    at: At | None
    rank: int | None = None
    dtype: str | None = None
    # A leaf that needs gradients.
    trainable: bool = False
    # The move that made this copy of a trainable leaf.
    copied: Site | None = None


@dataclass(slots=True, eq=False)
class Opaque(Unknown):
    """Something of unknown type with an identity, so that its uses can tell what it is."""

    # Where it is, should it be a tensor or hold some.
    at: At | None = None
    # It is a tensor if its parent is.
    parent: Opaque | None = None
    # How sure its uses make us that it is a tensor; see `tensor_level`.
    evidence: int = 0
    not_tensor: bool = False
    # If it is a tensor, there is a bug.
    suspected: bool = False
    # It is a slice of its parent, and so of the same kind.
    is_slice: bool = False
    # It is used as a size, or tested against a number.
    counts: bool = False
    # Its shape or its device is read.
    measured: bool = False
    rank: int | None = SOME
    # It comes from a library that the analysis cannot read.
    foreign: bool = False
    # It was unpacked from a loop's item.
    unpacked: bool = False
    # It is a loop's whole item.
    looped: bool = False
    # A class that the analysis cannot read was called to make it.
    constructed: bool = False
    # It is a program's parsed options, or one of them, which its user can set to anything.
    is_option: bool = False
    # After a move whose result was dropped, it was an operand, or a model's input.
    fed: bool = False
    # A framework has put it on its device; if it is a loader, its batches are there.
    prepared: bool = False
    # `.to` was called on it, which may have moved what it holds.
    moved: bool = False
    # The layer of which it is an unlisted attribute, or a part of one, and so may be a weight.
    owning_layer: Module | None = None
    device: Device | None = None
    checkpoint: Checkpoint | None = None

    @property
    def is_received(self) -> bool:
        """Whether it is still as a caller who is out of sight has passed it."""
        return bool(self.at and self.at.trail and self.at.trail.event == "received")

    def tensor_level(self) -> int:
        """0, `LIKELY` or `CERTAIN`: the best evidence for it, or for what it was made from."""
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
    # It is surely a `torch.device`, and no string.
    is_object: bool = False

    @property
    def as_string(self) -> Value | None:
        if self.at is None or self.at.place.kind == "caller":
            return None
        if self.at.place.kind == "cpu":
            return Const("cpu")
        return Text(f"{self.at.backend or 'cuda'}*", meaning=self)


@dataclass(slots=True, eq=False)
class Generator(Value):
    at: At | None


@dataclass(slots=True, eq=False)
class Distribution(Value):
    parameters: Tensor


class Batch(Map):
    """A library's mapping of tensors, whose `.to` moves every item in place."""

    __slots__ = ()


@dataclass(slots=True, eq=False)
class Module(Instance):
    # The torch class that gives it its behaviour.
    layer: str = ""
    # It holds weights that the analysis does not list one by one.
    weighted: bool = False
    parent: Module | None = None
    settings: dict[str | int, object] = field(default_factory=dict)
    # When it was last called or given a layer.
    used: int = 0

    @property
    def is_never_none(self) -> bool:
        return self.layer != PART

    @property
    def at(self) -> At | None:
        return home(self.cells)


@dataclass(slots=True, eq=False)
class Framework(Instance):
    """A library's object that puts things on a device, such as a trainer."""

    driver: Driver | None = None


@dataclass(slots=True, eq=False)
class LibraryFunction(Value):
    """A function that a library has built, such as a transform."""

    effect: Effect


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


# The values that are tensors, or may turn out to be.
TENSOR_LIKE = (Tensor, Weight, Opaque)


@dataclass(slots=True, eq=False)
class Parameters(Value):
    survives = _COLLECTIONS

    owner: Module | Opaque
    buffers: bool = False


@dataclass(slots=True, eq=False)
class Optimizer(Value):
    is_never_none = True

    name: str
    # The cells that say where its parameters are.
    homes: list[Cells]
    cells: Cells
    stateful: bool = True
    basis: Basis = PROVED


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
    basis: Basis = PROVED


@dataclass(slots=True, eq=False)
class StateDict(Value):
    at: At | None
    # Whether the keys start with "module."; None where that is not known.
    prefixed: bool | None
    checkpoint: Checkpoint | None = None
    # Whether they start with "_orig_mod."; None where they do on only some paths.
    compiled: bool | None = False


# What a description of a state dict has for its name, by `compiled`.
STATE_NAMES = {False: None, True: "compiled", None: "maybe compiled"}


@dataclass(slots=True, eq=False)
class Checkpoint:
    """One `torch.load`, and what has become of its result."""

    site: Site
    saved: Saved | None
    restores: bool = False
    direct: bool = False
    # What its pairing with `saved` rests on.
    basis: Basis = PROVED
    # The name of its file, or else what stands for that.
    file: Hashable = None
    # It is made under a test that asks neither for an option nor whether the file is there.
    may_be_own: bool = False


@dataclass(slots=True, eq=False)
class Dataset(Value):
    sample: Value


@dataclass(slots=True, eq=False)
class Loader(Value):
    is_never_none = True
    survives = _COLLECTIONS[1:]

    site: Site
    batch: Value
    dataset: Value
    gpu_moves: list[Site] = field(default_factory=list)
    targets: list[Site] = field(default_factory=list)
    escaped: bool = False


def home(cells: Cells) -> At | None:
    """Where the module or the weight with these cells is now."""
    at = cells.get(HOME)
    return at if isinstance(at, At) else None
