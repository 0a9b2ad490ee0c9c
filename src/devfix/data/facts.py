"""Plain facts about a program. The analysis and a traced run make them; the rules read them."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Literal

from devfix.data.code import Span
from devfix.data.findings import EntryName
from devfix.data.grades import PROVED, Basis
from devfix.data.known import Known, Place
from devfix.data.machine import Backend, Machine
from devfix.data.sites import Site, Step
from devfix.libraries.pytorch import CAST_METHODS


@dataclass(frozen=True, slots=True)
class Operand:
    # The operand's expression in the operation, where it has one of its own.
    node: ast.expr | None
    known: Known
    trail: Step | None
    # It has this value on only some paths.
    sometimes: bool = False


@dataclass(frozen=True, slots=True)
class Fact:
    site: Site
    # The number of GPUs of the machine on which this holds.
    machine: int
    basis: Basis = field(default=PROVED, kw_only=True)
    # The function that was being read for any caller; None for a program.
    entry: EntryName | None = field(default=None, kw_only=True)
    backend: Backend = field(default="cuda", kw_only=True)

    @property
    def on(self) -> Machine:
        return Machine(self.machine, self.backend)


Meeting = Literal[
    "combine",  # operands of one operation
    "update",  # the same, and the stray is changed in place
    "index",  # the stray is indexed by the partner
    "layer",  # a module and its input; either can be the stray
    "state",  # the stray is a recurrent layer's state
    "weight",  # the stray is a loss's class weights, or the loss that holds them
    "replicate",  # the stray is a module that `DataParallel` needs on its first GPU
]


@dataclass(frozen=True, slots=True)
class Clash(Fact):
    """Two places meet. The stray is on the CPU, or on a GPU that a literal names."""

    meeting: Meeting
    stray: Operand
    partner: Operand


def history(clash: Clash) -> list[Step]:
    return clash.stray.trail.history() if clash.stray.trail else []


@dataclass(frozen=True, slots=True)
class HandedOver(Fact):
    """A tensor that is made on the CPU, at `site`, goes to a caller who may work on a GPU."""

    how: str


@dataclass(frozen=True, slots=True)
class NeedsCpu(Fact):
    """An accelerator tensor, or a list of them, reaches something that takes only CPU tensors."""

    sink: Literal["numpy", "argument"]
    # The function or the parameter, for the message.
    name: str
    operand: Operand


@dataclass(frozen=True, slots=True)
class DroppedMove(Fact):
    """The result of a tensor's move is thrown away."""

    step: Step
    source: Place | None
    target: Place | None
    changes_dtype: bool
    # The value is read afterwards.
    read: bool


def moved_variable(move: ast.expr) -> ast.expr:
    """What a move is applied to, looking through casts: `x` for `x.float().to(device)`."""
    node = move
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        if node is not move and node.func.attr not in CAST_METHODS:
            break
        node = node.func.value
    return node


@dataclass(frozen=True, slots=True)
class MissingGpu(Fact):
    """A move or a factory asks for a GPU that this machine lacks."""

    index: int
    # The `"cuda:1"` or the `.cuda()` call that names it.
    literal: Site
    # Device expressions at the literal that follow the machine, best first.
    alternatives: tuple[str, ...] = ()
    # The program itself runs into it, not just a caller who has no GPU.
    certain: bool = True
    # Wherever there are GPUs, the first alternative is the one that the literal names.
    is_same_gpu: bool = False
    # The rest of the program's work is on MPS.
    works_on_mps: bool = False


@dataclass(frozen=True, slots=True)
class NeedsCuda(Fact):
    """A call such as `torch.cuda.synchronize()`, on a machine without CUDA."""

    name: str


@dataclass(frozen=True, slots=True)
class TooWide(Fact):
    """A call would put a tensor on MPS whose dtype it lacks."""

    dtype: str
    # That of the CPU tensor which is moved, if one is.
    trail: Step | None = None


@dataclass(frozen=True, slots=True)
class MissingOperator(Fact):
    """A call on MPS reaches an ATen operator that has no kernel there."""

    operator: str


@dataclass(frozen=True, slots=True)
class TypeString(Fact):
    """`.type(...)` is given what `.type()` says of a tensor on MPS."""


@dataclass(frozen=True, slots=True)
class DeviceLeftOut(Fact):
    """A call leaves a parameter at a default that names a GPU, though its caller has a device."""

    name: str
    default: Site


@dataclass(frozen=True, slots=True)
class BadDevice(Fact):
    """A device expression that cannot mean what it says."""

    fault: Literal["uncalled", "spelling", "index", "attribute", "number", "flag", "compared"]
    # Where a misspelt string is written.
    literal: Site | None = None


@dataclass(frozen=True, slots=True)
class LegacyDevice(Fact):
    """A CPU tensor type such as `torch.FloatTensor` is given an accelerator, or a tensor on one."""

    constructor: str
    data: Operand | None
    target: Place | None = None


@dataclass(frozen=True, slots=True)
class StaleState(Fact):
    """An optimizer steps, at `site`, with state that its module's move left behind."""

    restore: Site
    move: Site
    optimizer: Known
    module: Known
    # Between the two, the module is called or changed, so the move cannot go earlier.
    busy: bool
    stepped: bool = True


@dataclass(frozen=True, slots=True)
class NonLeaf(Fact):
    """A trainable tensor is moved, and the copy is stored on a module or optimised."""

    move: Site
    use: Literal["attribute", "optimizer"]
    target: Place


@dataclass(frozen=True, slots=True)
class GeneratorClash(Fact):
    """A random draw's generator is on another kind of device than its result."""

    generator: Operand
    target: Place
    function: str
    # The result's trail, which tells whether it is needed where it is.
    result: Step | None = None


@dataclass(frozen=True, slots=True)
class LoaderGpu(Fact):
    """A loader with workers or pinning, made at `site`, gets accelerator tensors."""

    reason: Literal["workers", "pinning"]
    moves: tuple[Site, ...]
    # The loop targets that receive those tensors; None where a consumer is out of sight.
    targets: tuple[Site, ...] | None


@dataclass(frozen=True, slots=True)
class MoveOnNonTensor(Fact):
    """`.to` or `.cuda` is called on a list, a tuple, a dict, an array or an optimizer."""

    receiver: Operand


@dataclass(frozen=True, slots=True)
class WrapperAttribute(Fact):
    """An attribute of the user's module is read from the `DataParallel` around it."""

    # None for the reverse: `.module` is read from a module that is not wrapped on this machine.
    wrapped: Site | None
    always: bool


@dataclass(frozen=True, slots=True)
class ReplicaParameters(Fact):
    """`next(module.parameters())` runs in a replica of `DataParallel`, which has none."""


@dataclass(frozen=True, slots=True)
class Saved:
    """What a `torch.save` call writes. Unlike a fact, it can be pickled."""

    # The file's name, where the code shows it.
    name: str | None
    span: Span
    machine: int
    contents: Known
    # The expressions that hold a whole module or optimizer, by their key in the checkpoint.
    objects: tuple[tuple[str | int | None, Span], ...] = ()
    # The kind of GPU that the file names.
    tag: Backend = "cuda"


@dataclass(frozen=True, slots=True)
class BareLoad(Fact):
    """A `torch.load` with no `map_location`, in a program that can run on this machine."""

    saved: Saved | None
    # What becomes of the result: it restores a module or optimizer; its tensors are used as well.
    restores: bool
    direct: bool
    # The kind of GPU that the file is seen to name.
    tag: Backend = "cuda"


@dataclass(frozen=True, slots=True)
class PickledWrapper(Fact):
    """A `DataParallel` comes out of a checkpoint, at `site`, on fewer GPUs than it had."""

    saved: Saved
    load: Site
    call: Site
    # The wrapper may be what brings an input to the GPU.
    moves_inputs: bool = False


@dataclass(frozen=True, slots=True)
class SavedWrapper(Fact):
    """A whole `DataParallel` is saved, and no loader in sight needs the whole object."""

    saved: Saved
    always: bool


@dataclass(frozen=True, slots=True)
class KeyMismatch(Fact):
    """`load_state_dict` gets keys with the `module.` prefix where it wants none, or the reverse."""

    saved: Saved | None
    state: Operand
    prefixed: bool


@dataclass(frozen=True, slots=True)
class CompiledKeys(Fact):
    """As `KeyMismatch`, for the `_orig_mod.` prefix of a compiled module."""

    saved: Saved | None
    state: ast.expr | None
    prefixed: bool


# ---- Jobs of several ranks


@dataclass(frozen=True, slots=True)
class InCollective(Clash):
    """The stray is a CPU tensor that NCCL is given. The partner stands for the rank's GPU."""

    name: str
    # The rank has made that GPU the current one.
    has_chosen: bool
    # The variables that hold the rank's number on its machine.
    local_names: frozenset[str]
    # The `init_process_group` call.
    start: Site | None


@dataclass(frozen=True, slots=True)
class Strided(Fact):
    """NCCL is given a tensor that is not contiguous."""

    name: str
    operand: ast.expr | None
    is_written: bool


@dataclass(frozen=True, slots=True)
class SharedGpu(Fact):
    """A rank other than the first works on the first GPU, and fails for it at `site`."""

    # The move or the factory that put a value there; None for an object, which torch puts there.
    placed: Site | None
    # The `init_process_group` call.
    start: Site | None
    # The variables that hold the rank's number on its machine.
    local_names: frozenset[str]
    # The rank has made its own GPU the current one.
    has_chosen: bool
    # The value meets one on the rank's own GPU, which fails on any backend.
    meets_own_gpu: bool = False


@dataclass(frozen=True, slots=True)
class GlobalRank(Fact):
    """The GPU that is asked for at `site` has the number of a rank in the whole job."""

    local_names: frozenset[str]


@dataclass(frozen=True, slots=True)
class MisplacedReplica(Fact):
    """The module that DDP wraps, at `site`, is not on the GPU where it is needed."""

    place: Place
    wanted: Place
    # The move that put it on another GPU.
    move: Site | None = None
    # The `init_process_group` call.
    start: Site | None = None


# ---- Mixed precision


@dataclass(frozen=True, slots=True)
class BannedByAutocast(Fact):
    """The binary cross entropy of probabilities is taken under CUDA's autocast."""


@dataclass(frozen=True, slots=True)
class HalfOverflow(Fact):
    """A float16 tensor is filled with a number that it cannot hold."""


@dataclass(frozen=True, slots=True)
class HalfWrite(Fact):
    """An indexed write, which does not cast, has a source of another dtype than its target."""

    source: str
    target: str


@dataclass(frozen=True, slots=True)
class MixedOperands(Fact):
    """Outside autocast, a layer or a product has operands of two precisions."""

    operand: ast.expr | None
    dtype: str
    wanted: str
    # What has the wanted dtype: a tensor, or else the module that is called.
    partner: ast.expr | None
    is_module: bool


@dataclass(frozen=True, slots=True)
class BfloatToNumpy(Fact):
    """NumPy is to read a bfloat16 tensor."""


@dataclass(frozen=True, slots=True)
class HalfWeights(Fact):
    """A `GradScaler` unscales the gradients of float16 parameters."""

    cast: Site | None
