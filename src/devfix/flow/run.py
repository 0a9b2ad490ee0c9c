"""One abstract run of a file on one machine, and the tables through which its parts call back."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import Any, TypeVar

from devfix.facts import Fact, Saved, Site, Step, View
from devfix.findings import Event
from devfix.flow.sources import Project, Source
from devfix.flow.state import Cells, Changes, State
from devfix.flow.values import (
    ITEMS,
    UNKNOWN,
    At,
    Call,
    Class,
    FunctionNode,
    Guard,
    Items,
    Loader,
    Map,
    Module,
    Opaque,
    Optimizer,
    Presumption,
    Seq,
    Value,
)
from devfix.known import CPU

Handler = TypeVar("Handler", bound=Callable[..., Any])


class Table(dict[Any, Any]):
    """Handlers by node type, value type or dotted name. `@table.on(key)` adds one."""

    def on(self, *keys: Hashable) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.update(dict.fromkeys(keys, handler))
            return handler

        return register


EXPRESSIONS = Table()  # (run, node) -> Value
STATEMENTS = Table()  # (run, node) -> Exit | None
CALLS = Table()  # (run, callee, call) -> Value, by the callee's type
METHODS = Table()  # (run, receiver, method, call) -> Value, by the receiver's type
ATTRIBUTES = Table()  # (run, value, name, node) -> Value, by the value's type
LIBRARY = Table()  # (run, name, call) -> Value, by dotted name


class Intent(IntEnum):
    """How clearly an entry is meant to work on any device."""

    NONE = 0
    IMPLIED = 1  # it takes tensors, among code that minds devices
    STATED = 2  # it reads or takes a device
    FORWARD = 3  # it is a module's forward pass
    MODEL = 4  # and the module has weights, so it is no data transform


class Exit(Enum):
    RETURN = 1
    LOOP = 2
    RAISE = 3


@dataclass(slots=True, eq=False)
class Frame:
    source: Source
    cells: Cells
    function: FunctionNode | None = None
    closure: Frame | None = None
    caller: Site | None = None
    owner: Class | None = None
    receiver: Value | None = None
    in_module: bool = False
    # An imported file's globals, which are evaluated one by one as they are needed.
    lazy: bool = False
    statement: ast.stmt | None = None
    seen: dict[ast.expr, Value] = field(default_factory=dict)
    returns: list[tuple[Value, tuple[Guard, ...]]] = field(default_factory=list)
    yields: list[Value] | None = None
    # What the paths that left early had changed.
    returned: list[Changes] = field(default_factory=list)
    left_loop: list[Changes] = field(default_factory=list)
    outer_names: dict[str, Frame] | None = None
    path_start: int = 0
    arguments: dict[str, Value] = field(default_factory=dict)
    # What its imported, lazy and unbound globals have turned out to be.
    imported: dict[str, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Survey:
    """What the runs of one file on all machines learn together."""

    project: Project
    source: Source
    make_view: Callable[[Survey, Frame, int], View]
    saves_elsewhere: Sequence[Saved] = ()
    facts: list[Fact] = field(default_factory=list)
    saves: list[Saved] = field(default_factory=list)
    loads: set[str | None] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    calls: dict[FunctionNode, list[Frame]] = field(default_factory=dict)
    # Expressions whose value has a use that may need it where it is.
    pinned: set[ast.expr] = field(default_factory=set)
    dropped: set[ast.expr] = field(default_factory=set)
    # Operations that some caller in this file runs wholly on the CPU.
    on_cpu: set[ast.expr] = field(default_factory=set)
    # Cells that hold a value on only some paths, with the value and the time.
    unsure: dict[tuple[int, Hashable], tuple[Value, int]] = field(default_factory=dict)
    # By machine: each move or factory that names a device, and whether that was a GPU.
    requests: dict[int, dict[ast.expr, Site | None]] = field(default_factory=dict)
    # `"cuda"` strings that are reached without a GPU; those under an unknown test; those then used.
    unguarded: set[ast.expr] = field(default_factory=set)
    guarded: set[ast.expr] = field(default_factory=set)
    required: set[ast.expr] = field(default_factory=set)
    # That batches from loaders of unknown data are on the CPU: moving one supports it.
    batches: Presumption = field(default_factory=Presumption)
    framework_moves_batches: bool = False
    relevance: dict[tuple[FunctionNode, int], int] = field(default_factory=dict)
    # Functions that are called without a GPU, and with no test of a device on the way.
    reached: set[FunctionNode] = field(default_factory=set)
    # The program ends itself where there is no GPU.
    insists_on_gpu: bool = False
    # Loads of a file that the same run has just written.
    reloads: set[ast.expr] = field(default_factory=set)
    # The program sets a default device, so no file's plain factories are sure to be on the CPU.
    sets_default: bool = False


class Run(State):
    def __init__(self, survey: Survey, machine: int) -> None:
        super().__init__()
        self.survey = survey
        self.machine = machine
        self.globals = self.frame = Frame(survey.source, Cells(0))
        self.namespaces: dict[str, Frame] = {}
        self.resolved: dict[Hashable, Value] = {}
        # The undecided conditions that lead here, through all frames.
        self.path: list[Guard] = []
        self.stack: list[FunctionNode] = []
        self.fuel = 0
        self.visits: Counter[FunctionNode] = Counter()
        self.loops = 0
        self.unrolled = 0
        # The call that always raised, or ended the program.
        self.fatal_call: ast.expr | None = None
        # How often a module has been moved from an accelerator to the CPU.
        self.sent_home = 0
        # Above zero inside code whose errors the program expects.
        self.muted = 0
        self.default: At | None = At(CPU)
        self.current_gpu: int | None = 0
        # The other machines on which what has run so far may go differently.
        self.sensitive: set[int] = set()
        # The function being read for all its callers; None while the file runs as a program.
        self.entry: FunctionNode | None = None
        self.pending: list[Callable[[], Fact | None]] = []
        # Sources of the callers' values that the code itself treats as being on the CPU.
        self.habitual: set[int] = set()
        self.intent = Intent.NONE
        # The entry is a package's function on tensors, which callers elsewhere may use anywhere.
        self.exported = False
        # Every call is followed, as befits a whole program.
        self.eager = False
        # While a class's constructor is read for all its users.
        self.sketching = False
        self.files: dict[Hashable, Saved] = {}
        self.optimizers: list[Optimizer] = []
        self.loaders: list[Loader] = []
        self.pickled: dict[Module, tuple[Saved, Site]] = {}

    def eval(self, node: ast.expr) -> Value:
        value: Value = EXPRESSIONS.get(type(node), _unknown)(self, node)
        self.frame.seen[node] = value
        return value

    def bound(self, node: ast.Name, value: Value) -> None:
        self.frame.seen[node] = value

    def execute(self, body: list[ast.stmt]) -> Exit | None:
        frame = self.frame
        self.fuel -= len(body)
        for statement in body:
            frame.statement = statement
            if handler := STATEMENTS.get(type(statement)):
                left: Exit | None = handler(self, statement)
                if left:
                    return left
        return None

    def call(self, callee: Value, call: Call) -> Value:
        result: Value = (CALLS.get(type(callee)) or CALLS[Value])(self, callee, call)
        return result

    def attribute(self, value: Value, name: str, node: ast.expr | None = None) -> Value:
        handler = ATTRIBUTES.get(type(value)) or ATTRIBUTES[Value]
        result: Value = handler(self, value, name, node)
        return result

    def site(self, node: ast.expr) -> Site:
        frame = self.frame
        assert frame.statement is not None
        return Site(
            frame.source.code,
            node,
            frame.statement,
            frame.function,
            frame.cells.born,
            frame.caller,
            self.survey.make_view(self.survey, frame, self.clock),
            frame.in_module,
        )

    def step(
        self, event: Event, node: ast.expr, previous: Step | None = None, detail: str = ""
    ) -> Step:
        return Step(event, self.site(node), previous, detail)

    def report(self, fact: Fact) -> None:
        if not self.muted:
            self.pending.append(lambda: fact)

    def report_later(self, settle: Callable[[], Fact | None]) -> None:
        """Decide on a fact when the entry has run to its end, and every use has been seen."""
        if not self.muted:
            self.pending.append(settle)

    def opaque(self, at: At | None = None, parent: Opaque | None = None) -> Opaque:
        return Opaque(self.clock, at, parent)

    def sequence(self, kind: str, values: Iterable[Value], exact: bool = True) -> Seq:
        cells = Cells(self.clock)
        cells[ITEMS] = Items(tuple(values), exact)
        return Seq(kind, cells)

    def mapping(self, items: Iterable[tuple[Hashable, Value]] = ()) -> Map:
        cells = Cells(self.clock)
        cells.update(items)
        return Map(cells)


def _unknown(run: Run, node: ast.expr) -> Value:
    return UNKNOWN
