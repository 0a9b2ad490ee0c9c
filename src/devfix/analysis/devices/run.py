"""One run of a file on one machine: the state that devices add to the interpreter's."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

from devfix.analysis import guesses
from devfix.analysis.devices.values import (
    At,
    Checkpoint,
    Loader,
    Module,
    Opaque,
    Optimizer,
    Presumption,
)
from devfix.analysis.index.file import File
from devfix.analysis.index.syntax import Definition, FunctionNode
from devfix.analysis.python.interpreter import Interpreter, Reading
from devfix.analysis.python.store import Cells
from devfix.analysis.python.values import NUMBER, Argument, Call, Guard, Instance, Value
from devfix.data.facts import Fact, Saved
from devfix.data.findings import EntryName, Event
from devfix.data.grades import PROVED, Basis
from devfix.data.known import CPU
from devfix.data.machine import ONE_GPU, Machine
from devfix.data.sites import Site, Step


class RememberedCall(NamedTuple):
    result: Value
    # What the callee's uses showed of each argument.
    evidence: tuple[int, ...]
    call: ast.expr


class Intent(IntEnum):
    """How clearly an entry is meant to work on any device."""

    NONE = 0
    IMPLIED = 1  # it takes tensors, among code that minds devices
    STATED = 2  # it reads or takes a device
    FORWARD = 3  # it is a module's forward pass
    MODEL = 4  # and the module has weights, so it is no data transform


@dataclass(eq=False)
class Entry:
    """One function being read for all its callers, or the file's top level as a program."""

    node: Definition | None = None
    name: EntryName | None = None
    intent: Intent = Intent.NONE
    # It is a package's function on tensors, which callers elsewhere may use anywhere.
    exported: bool = False
    # Every call is followed, as befits a whole program.
    eager: bool = False
    # It is a constructor, which is read for all the users of its class.
    constructing: bool = False
    # Calls were left out that go as they did with one GPU, so less is known than there.
    is_partial: bool = False
    # The guesses behind all of its facts.
    basis: Basis = PROVED
    # Its facts, each to be settled once every use has been seen.
    pending: list[Callable[[], Fact | None]] = field(default_factory=list)
    # Sources of the callers' values that the code itself treats as being on the CPU.
    kept_on_cpu: set[int] = field(default_factory=set)
    # The unknown things that have had a state loaded, which are taken for models.
    restored: list[Cells] = field(default_factory=list)
    # What calls have given, by what they were given.
    outcomes: dict[Hashable, RememberedCall] = field(default_factory=dict)
    # It puts something on a device that it names as MPS.
    uses_mps: bool = False
    # The other machines on which it may go differently.
    sensitive: set[Machine] = field(default_factory=set)


@dataclass(eq=False)
class World:
    """torch's own state, and what the program has made so far."""

    default: At | None = field(default_factory=lambda: At(CPU))
    current_gpu: int | None = 0
    # What has been saved under each name, and on which path.
    files: dict[Hashable, tuple[Saved, tuple[Guard, ...]]] = field(default_factory=dict)
    optimizers: list[Optimizer] = field(default_factory=list)
    loaders: list[Loader] = field(default_factory=list)
    pickled: dict[Module, Checkpoint] = field(default_factory=dict)
    # What `set_default_dtype` has chosen, if MPS lacks that.
    default_dtype: str | None = None
    # Objects that have handed themselves to unreadable code, which may have kept them.
    shared: tuple[Instance, ...] = ()

    def copy(self) -> World:
        return replace(
            self,
            files=dict(self.files),
            optimizers=list(self.optimizers),
            loaders=list(self.loaders),
            pickled=dict(self.pickled),
        )


@dataclass(eq=False)
class CpuUses:
    """What becomes of CPU values, on all machines."""

    # Expressions whose value has a use that may need it where it is.
    pinned: set[ast.expr] = field(default_factory=set)
    dropped: set[ast.expr] = field(default_factory=set)
    # Operations that some caller runs wholly on the CPU.
    on_cpu: set[ast.expr] = field(default_factory=set)
    # Those of them that the file runs so as a program, though it has a GPU.
    run_on_cpu: dict[ast.expr, Site] = field(default_factory=dict)
    # The functions, by file and name, that it gives a CPU tensor to.
    given_cpu: set[tuple[str, str]] = field(default_factory=set)
    # That batches from what is only named like a loader are on the CPU: moving one supports it.
    batches: Presumption = field(
        default_factory=lambda: Presumption(False, guesses.LOADER_BY_USE, guesses.LOADER_BY_NAME)
    )


@dataclass(eq=False)
class Demands:
    """What the code asks of the machine, on all machines."""

    # By machine: each move or factory that names a device, and whether that was a GPU.
    requests: dict[Machine, dict[ast.expr, Site | None]] = field(default_factory=dict)
    # Those that a whole program has made, by machine, which say more than a function's own.
    by_program: set[tuple[Machine, ast.expr]] = field(default_factory=set)
    # `"cuda"` strings that are reached without a GPU; those under an unknown test; those then used.
    unguarded: set[ast.expr] = field(default_factory=set)
    guarded: set[ast.expr] = field(default_factory=set)
    required: set[ast.expr] = field(default_factory=set)
    # Functions that are called without a GPU, and with no test of a device on the way.
    reached: set[FunctionNode] = field(default_factory=set)
    # For each call that was followed with one GPU, what in it can go differently elsewhere: the
    # strings whose GPUs it asks for, or None for anything else.
    inside: dict[ast.expr, set[ast.expr | None]] = field(default_factory=dict)
    # Those calls that give or set up an object, which later code may need on any machine.
    builds: set[ast.expr] = field(default_factory=set)
    # Some code names a GPU other than the first.
    names_others: bool = False
    # The program ends itself where there is no GPU.
    insists_on_gpu: bool = False
    # A machine with CUDA has stood in for a Mac, in code that knows no other GPU.
    takes_gpu_for_mps: bool = False
    # The program sets a default device, so no file's plain factories are sure to be on the CPU.
    sets_default: bool = False


@dataclass(eq=False)
class Checkpoints:
    saves_elsewhere: Sequence[Saved] = ()
    saves: list[Saved] = field(default_factory=list)
    loads: set[str | None] = field(default_factory=set)
    # What each load has given, for every caller and on every machine.
    read: dict[ast.expr, list[Checkpoint]] = field(default_factory=dict)
    # Loads of a file that the same run has just written.
    reloads: set[ast.expr] = field(default_factory=set)


@dataclass(eq=False)
class Observations:
    """What the runs of one file on all machines learn together."""

    reading: Reading
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    uses: CpuUses = field(default_factory=CpuUses)
    demands: Demands = field(default_factory=Demands)
    relevance: dict[tuple[FunctionNode, int], int] = field(default_factory=dict)
    plain: dict[ast.AST, bool] = field(default_factory=dict)


class Run(Interpreter):
    # What a function that is spawned gets for the number of its process.
    process_number = NUMBER

    def __init__(self, observed: Observations, machine: Machine) -> None:
        super().__init__(observed.reading)
        self.observed = observed
        self.uses = observed.uses
        self.demands = observed.demands
        self.checkpoints = observed.checkpoints
        self.machine = machine
        self.entry = Entry()
        self.world = World()
        # The guesses by which the code that is being read is reached.
        self.assumed = PROVED
        # When an object last changed in a way that could matter to a call.
        self.epoch = 0
        # Above zero under a test that holds because there is a GPU.
        self.gpu_tests = 0
        # The module of which a copy is being run on the second GPU.
        self.replica: Module | None = None
        # That module keeps something on the first GPU.
        self.replica_is_split = False
        # The calls that are being followed, outermost first.
        self.calls: list[ast.expr] = []
        # The call that always raised, or ended the program.
        self.fatal_call: ast.expr | None = None

    def opaque(self, at: At | None = None, parent: Opaque | None = None) -> Opaque:
        return Opaque(self.clock, at, parent)

    def step(
        self, event: Event, node: ast.expr, previous: Step | None = None, detail: str = ""
    ) -> Step:
        return Step(event, self.site(node), previous, detail)

    def minds(self, file: File, node: FunctionNode) -> bool:
        """Whether this kind of run has to read a function that others may pass over."""
        return False

    def output_of(self, module: Module, call: Call, output: Value) -> Value:
        """What a module's hooks and its caller get."""
        return output

    def on_two_gpus(self, node: ast.expr, here: At, there: At) -> None:
        """The operands of `node` are on two GPUs."""

    def may_differ(self, *machines: Machine, through: ast.expr | None = None) -> None:
        """What is being read may go differently on these machines, if they come to `through`."""
        self.entry.sensitive.update(machines)
        if self.machine == ONE_GPU:
            for call in self.calls:
                self.demands.inside[call].add(through)

    # Only a port follows what becomes of values that are all on the CPU.

    def note_meeting(self, node: ast.expr, operands: Sequence[Argument], exact: bool) -> None:
        """They have to be on one device. Unless `exact`, a 0-dim one may stay on the CPU."""

    def note_lookup(self, table: Value, indices: Sequence[Argument]) -> None:
        """The table has to be wherever an index is that has left the CPU."""

    def note_item(self, node: ast.expr, holder: Value, item: Argument) -> None:
        """It is stored into something unknown, which may be an array or a data frame."""

    def note_conversion(self, node: ast.expr, argument: Argument) -> None:
        """It has to be on the CPU."""

    def note_on_cpu(self, node: ast.expr) -> None:
        """An operation has all its operands on the CPU."""
        if self.machine.gpus:
            self.uses.on_cpu.add(node)
            if self.entry.node is None and node not in self.uses.run_on_cpu:
                self.uses.run_on_cpu[node] = self.site(node)

    def report(self, fact: Fact, basis: Basis = PROVED) -> None:
        self.report_later(lambda: replace(fact, basis=fact.basis | basis))

    def report_later(self, settle: Callable[[], Fact | None]) -> None:
        """Decide on a fact when the entry has run to its end, and every use has been seen."""
        if self.muted:
            return
        entry, assumed, backend = self.entry, self.assumed, self.machine.backend

        def with_basis() -> Fact | None:
            fact = settle()
            return fact and replace(
                fact, basis=fact.basis | assumed | entry.basis, entry=entry.name, backend=backend
            )

        entry.pending.append(with_basis)
