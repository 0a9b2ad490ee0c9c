"""The facts about one file: its top level runs as a program, then each function for any caller.

All of it is done on a machine with one GPU, and again with none or two where that can differ.
A file that picks MPS, or imports one that does, is then read on a Mac, and one that starts a
job, uses mixed precision or compiles a model is read as a rank of a job.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from devfix.analysis import guesses
from devfix.analysis.devices.handed_over import check_result
from devfix.analysis.devices.optimizers import report_stale
from devfix.analysis.devices.parallel import report_unused_wrapper
from devfix.analysis.devices.relevance import relevance
from devfix.analysis.devices.run import Checkpoints, Entry, Intent, Observations, Run
from devfix.analysis.devices.semantics import DeviceRun
from devfix.analysis.devices.signs import imports_a_gpu_package, is_main, is_script
from devfix.analysis.devices.values import Optimizer, Tensor
from devfix.analysis.entries.arguments import enter
from devfix.analysis.entries.device_intent import intent_of, is_exported
from devfix.analysis.entries.receivers import (
    any_instance,
    bound_method,
    forget_changeable,
    holds_stray,
    pasted_receiver,
)
from devfix.analysis.index.file import File
from devfix.analysis.index.project import Project
from devfix.analysis.index.syntax import DEFINITIONS, IMPORTS, Definition, flatten, imported_modules
from devfix.analysis.mac.merging import is_meant_for_mac, with_mac
from devfix.analysis.mac.run import MacRun
from devfix.analysis.machines import settle_machines
from devfix.analysis.python.interpreter import Exit, Reading
from devfix.analysis.python.names import lookup
from devfix.analysis.python.unions import Path
from devfix.analysis.python.values import Class, Function, Instance, Value, alternatives, members
from devfix.analysis.training import merging as training
from devfix.analysis.training.run import TrainingRun
from devfix.data.facts import Clash, DroppedMove, Fact, GeneratorClash, Saved
from devfix.data.findings import EntryName
from devfix.data.machine import MAC, NO_GPU, ONE_GPU, TWO_GPUS, Machine
from devfix.data.sites import Step
from devfix.libraries import pytorch

# How many statements of callees are read for a whole program, and for one function.
_PROGRAM_FUEL = 30_000
_ENTRY_FUEL = 1_000


class Reader:
    """Drives the runs of one file. `only` picks definitions; otherwise the relevant are read."""

    def __init__(
        self,
        observed: Observations,
        make_run: Callable[[Observations, Machine], Run] = DeviceRun,
        only: Callable[[ast.stmt], bool] | None = None,
    ) -> None:
        self.observed, self.make_run, self.only = observed, make_run, only
        self.file = observed.reading.file
        # The entries that were read, on all machines.
        self.entries: list[Entry] = []
        # By machine, the functions that can go differently on it; None stands for the top level.
        self.again: dict[Machine, set[ast.stmt | None]] = {NO_GPU: set(), TWO_GPUS: set()}
        # The functions that the top level calls.
        self.ran: set[ast.AST] = set()
        # It ends by raising even with a GPU, as `sys.exit(main())` does.
        self.raises = False
        # The machine that is read first, and in full.
        self.first: Machine | None = None

    def read(self, machine: Machine) -> None:
        run, self.first = self.make_run(self.observed, machine), self.first or machine
        with self._entry(run, Entry(eager=is_script(self.file))):
            body = self.file.code.tree.body
            if not run.entry.eager and self.only is None:
                # A library's top level only defines things, so each is evaluated when it is used.
                run.globals.lazy = True
                body = [item for item in body if _is_torch_import(item)]
            ended = run.execute(body)
            if run.has_unbound:
                run.entry.basis |= guesses.PASTED
        if machine == self.first:
            self.ran, self.raises = set(self.observed.reading.calls), ended is Exit.RAISE
        elif ended is Exit.RAISE and not self.raises:
            self.observed.demands.insists_on_gpu |= machine == NO_GPU
            return
        if self.file.mentions("set_default_device", "set_default_tensor_type"):
            run.world.default = None
        for name in sorted(self.file.rebound_globals & run.globals.cells.keys()):
            run.store(run.globals.cells, name, run.opaque())
        for statement in flatten(self.file.code.tree.body):
            if isinstance(statement, ast.ClassDef):
                self._read_class(run, statement)
            elif isinstance(statement, DEFINITIONS):
                receiver = pasted_receiver(run, statement)
                function = Function(statement, self.file, run.globals, None, receiver)
                if self._is_wanted(run, statement, is_main(self.file, statement)):
                    self._read_function(run, statement, function)

    def _is_wanted(self, run: Run, node: Definition, matters: bool = False) -> bool:
        if self.only is not None:
            return self.only(node)
        if run.machine != self.first:
            return node in self.again[run.machine]
        return matters or bool(relevance(run, Function(node, self.file, run.globals)))

    def _function_entry(self, node: Definition, owner: Class | None, intent: Intent) -> Entry:
        name = EntryName(self.file.code.path, owner.node.name if owner else None, node.name)
        exported, eager = is_exported(self.file, node), is_main(self.file, node)
        return Entry(node, name, intent, exported, eager, basis=guesses.HAS_A_CALLER)

    @contextmanager
    def _entry(self, run: Run, entry: Entry) -> Iterator[None]:
        """Collect the facts of one function, or of the top level."""
        run.entry, run.path = entry, Path()
        run.fuel = run.allowance = _PROGRAM_FUEL if entry.eager else _ENTRY_FUEL
        run.visits.clear()
        inherited = len(run.world.optimizers)
        yield
        for optimizer in run.world.optimizers[inherited:]:
            report_stale(run, optimizer, None)
        for wrapper in run.world.pickled:
            report_unused_wrapper(run, wrapper)
        self.entries.append(entry)
        for machine in entry.sensitive if run.machine == ONE_GPU else ():
            self.again[machine].add(entry.node)

    def _read_function(self, run: Run, node: Definition, function: Function) -> None:
        intent = intent_of(function)
        is_settled = intent < Intent.STATED or is_main(self.file, node)
        if node in self.ran and is_settled and self.only is None:
            return  # the program's own calls say how it is used
        with _undone(run), self._entry(run, self._function_entry(node, function.owner, intent)):
            unsure = run.globals.cells if node in self.ran else self.file.rebound_after(node)
            _forget_program_state(run, unsure)
            if isinstance(function.receiver, Instance) and function.owner is not None:
                forget_changeable(run, function.receiver, node)
            result = enter(run, function)
            check_result(run, result)
            _hand_back(run, result)
            self._read_closures(run, node)

    def _read_closures(self, run: Run, node: Definition) -> None:
        """Inner functions that nothing in sight calls: callbacks, and what a factory returns."""
        calls = self.observed.reading.calls
        held = list(calls[node][-1].cells.values())
        for value in (option for whole in held for option in alternatives(whole)):
            is_inner = isinstance(value, Function) and isinstance(value.node, DEFINITIONS)
            if isinstance(value, Function) and is_inner and value.node not in calls:
                run.fuel = max(run.fuel, _ENTRY_FUEL)
                enter(run, value, min(run.entry.intent, Intent.IMPLIED))

    def _read_class(self, run: Run, node: ast.ClassDef) -> None:
        methods = [item for item in flatten(node.body) if isinstance(item, DEFINITIONS)]
        wanted = [method for method in methods if self._is_wanted(run, method)]
        if not wanted:
            return
        cls = lookup(run, run.globals, node.name)
        if not isinstance(cls, Class) or cls.node is not node:
            cls = Class(node, self.file, run.globals)
        constructor = next((method for method in methods if method.name == "__init__"), None)
        with _undone(run):
            with self._entry(run, self._function_entry(constructor or wanted[0], cls, Intent.NONE)):
                if not self.ran.isdisjoint(methods):
                    _forget_program_state(run, run.globals.cells)
                instance = any_instance(run, cls)
            strays = {name for name, value in instance.cells.items() if holds_stray(value)}
            for method in methods:
                trips = bool(strays) and (
                    method.name in pytorch.FORWARD_METHODS
                    or not strays.isdisjoint(self.file.contents(method).attributes)
                )
                if method is not constructor and self._is_wanted(run, method, trips):
                    self._read_function(run, method, bound_method(instance, cls, method))


@contextmanager
def _undone(run: Run) -> Iterator[None]:
    """What one function does is not seen by the next."""
    outer, run.world = run.world, run.world.copy()
    run.begin()
    yield
    run.rollback()
    run.world = outer


def _is_torch_import(statement: ast.stmt) -> bool:
    """A fix may need torch's names."""
    return isinstance(statement, IMPORTS) and imported_modules(statement)[0].startswith("torch")


def _hand_back(run: Run, result: Value) -> None:
    """The caller may need the result where it is, unless the function tried to move it."""
    if not any(isinstance(item, Optimizer) for item in (result, *members(result))):
        only_returned = run.uses.dropped - run.uses.pinned
        run.escape(result)
        run.uses.pinned -= only_returned


def _forget_program_state(run: Run, names: Iterable[object]) -> None:
    """The globals are as the program left them, which may not be how a function found them."""
    for name in [name for name in names if name in run.globals.cells]:
        value = run.globals.cells[name]
        if any(isinstance(each, (Tensor, Instance, Optimizer)) for each in alternatives(value)):
            run.store(run.globals.cells, name, run.opaque())


class FileFacts(NamedTuple):
    observed: Observations
    facts: list[Fact]
    needs_gpu: bool


def read_file(project: Project, file: File, saves: Sequence[Saved] = ()) -> FileFacts:
    observed = Observations(Reading(project, file), Checkpoints(saves))
    observed.demands.insists_on_gpu = imports_a_gpu_package(file)
    reader = Reader(observed)
    reader.read(ONE_GPU)
    for machine in (NO_GPU, TWO_GPUS):
        if reader.again[machine]:
            reader.read(machine)
    facts, needs_gpu = settle_machines(observed, reader.entries)
    pinned_on_mac: set[ast.expr] = set()
    if is_meant_for_mac(observed.reading, reader.entries, needs_gpu):
        # Observations of its own, so that what a Mac does changes no fact of another machine.
        mac = Reader(Observations(Reading(project, file), Checkpoints(saves)), MacRun)
        mac.read(MAC)
        observed.reading.imports |= mac.observed.reading.imports
        if reader.raises or not mac.raises:
            facts = with_mac(observed, facts, reader.entries, mac.entries)
            pinned_on_mac = mac.observed.uses.pinned
    for fact in facts:
        pins = [pinned_on_mac] if fact.on.is_mac else []
        # The move that a module gets only with CUDA is no sign that it is meant to stay behind.
        if not (pins and isinstance(fact, Clash) and fact.stray.known.kind == "module"):
            pins.append(observed.uses.pinned)
        _pin(fact, pins)
    if training.is_wanted(observed):
        facts = training.merged(facts, _of_training(observed))
    return FileFacts(observed, facts, needs_gpu)


def _of_training(observed: Observations) -> list[Fact]:
    reading = Reading(observed.reading.project, observed.reading.file)
    own = Observations(reading, Checkpoints(observed.checkpoints.saves_elsewhere))
    reader = Reader(own, TrainingRun)
    reader.read(TWO_GPUS)
    observed.reading.imports |= reading.imports
    training.note_keys(observed, own)
    facts = list(training.own_facts(reader.entries))
    for fact in facts:
        _pin(fact, [own.uses.pinned])
    return facts


def _pin(fact: Fact, pins: Sequence[set[ast.expr]]) -> None:
    step = _trail_to_move(fact)
    while step is not None:
        step.pinned = any(step.site.node in each for each in pins)
        step = step.previous


def _trail_to_move(fact: Fact) -> Step | None:
    if isinstance(fact, Clash):
        return fact.stray.trail
    if isinstance(fact, DroppedMove):
        return fact.step
    return fact.result if isinstance(fact, GeneratorClash) else None
