"""The interpreter's state, the tables of its handlers, and what it leaves to a domain."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, TypeVar

from devfix.analysis.index.file import File
from devfix.analysis.index.project import Project
from devfix.analysis.index.syntax import FunctionNode
from devfix.analysis.index.users import closure
from devfix.analysis.python.store import Cells, Changes, Store
from devfix.analysis.python.unions import Path, narrowed
from devfix.analysis.python.values import (
    ITEMS,
    UNKNOWN,
    Argument,
    Call,
    Claim,
    Class,
    Const,
    Function,
    Guard,
    Instance,
    Items,
    Map,
    Method,
    Seq,
    Text,
    Union,
    Unknown,
    Value,
)
from devfix.data.code import Span
from devfix.data.findings import Event
from devfix.data.sites import Site, View

Handler = TypeVar("Handler", bound=Callable[..., Any])
# The conditions under which each of two values arose, and whether each was set on its own branch.
Sides = tuple[tuple[Guard, ...], tuple[Guard, ...]]
Fresh = tuple[bool, bool]
_SMALL_PROGRAM = 400  # statements


class Table(dict[Any, Any]):
    """Handlers by node type, value type or dotted name. `@table.on(key)` adds one."""

    def on(self, *keys: Hashable) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.update(dict.fromkeys(keys, handler))
            return handler

        return register

    def __missing__(self, kind: type) -> Any:
        """A type with no handler of its own has that of its nearest base."""
        return next(self[base] for base in kind.__mro__ if base in self)


EXPRESSIONS = Table()  # (run, node) -> Value
STATEMENTS = Table()  # (run, node) -> Exit | None
LIBRARY = Table()  # (run, name, call) -> Value, by dotted name
# These go by the type of the second argument.
CALLS = Table()  # (run, callee, call) -> Value
METHODS = Table()  # (run, receiver, method, call) -> Value
ATTRIBUTES = Table()  # (run, value, name, node) -> Value
SET_ATTRIBUTES = Table()  # (run, owner, name or "", owner's node, argument) -> None
ITEMS_READ = Table()  # (run, value, key, node) -> Value
ITEMS_WRITTEN = Table()  # (run, target, key, node, argument) -> None
ITERATIONS = Table()  # (run, value, node) -> Items
ESCAPES = Table()  # (run, value, depth) -> None
CLASS_NAMES = Table()  # (run, value) -> the library classes that it is of, its own first, or None


class Exit(Enum):
    RETURN = 1
    LOOP = 2
    RAISE = 3


@dataclass(slots=True, eq=False)
class Frame:
    file: File
    cells: Cells
    function: FunctionNode | None = None
    closure: Frame | None = None
    caller: Site | None = None
    owner: Class | None = None
    receiver: Value | None = None
    # The domain's mark on this call, which the calls of its inner functions inherit.
    in_module: bool = False
    # An imported file's globals, which are evaluated one by one as they are needed.
    lazy: bool = False
    statement: ast.stmt | None = None
    seen: dict[ast.expr, Value] = field(default_factory=dict)
    # For each test that was not decided, what it shows if it is true, and if it is false.
    claims: dict[ast.expr, tuple[tuple[Claim, ...], tuple[Claim, ...]]] = field(
        default_factory=dict
    )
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
    # What the domain has worked out about this call. A global cache would keep the whole run alive.
    answers: dict[Hashable, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Reading:
    """What all the runs of one file have in common."""

    project: Project
    file: File
    # The other files of the project that were read.
    imports: set[str] = field(default_factory=set)
    calls: dict[FunctionNode, list[Frame]] = field(default_factory=dict)
    # Cells that hold a value on only some paths, with the value and the time.
    unsure: dict[tuple[int, Hashable], tuple[Value, int]] = field(default_factory=dict)
    # The calls and loops that a limit kept from being followed, with what to say of each.
    cut_short: dict[Span, str] = field(default_factory=dict)

    def program_files(self) -> list[File]:
        """The file and all that it imports, on which its findings depend from now on."""
        files = closure(self.project, self.file.code.path)
        self.imports.update(file.code.path for file in files)
        return files


class Interpreter(Store):
    def __init__(self, reading: Reading) -> None:
        super().__init__()
        self.reading = reading
        self.globals = self.frame = Frame(reading.file, Cells(0))
        self.namespaces: dict[str, Frame] = {}
        self.resolved: dict[Hashable, Value] = {}
        # The undecided conditions that lead here, through all frames.
        self.path = Path()
        self.stack: list[FunctionNode] = []
        # How many more statements may be read, and how often each call has been followed.
        self.fuel = self.allowance = 0
        self.visits: Counter[ast.expr] = Counter()
        # How many loops lie around this statement, and how many of them go through several items.
        self.loops = 0
        self.unrolled = 0
        # Above zero while something is done to just one option of a union.
        self.choosing = 0
        # A name has been read that nothing binds, as in a pasted fragment.
        self.has_unbound = False
        # Above zero inside code whose errors the program expects.
        self.muted = 0

    @property
    def is_saving(self) -> bool:
        """A small program is read in full. In a large one, what seldom matters is passed over."""
        return self.allowance - self.fuel > _SMALL_PROGRAM

    def eval_whole(self, node: ast.expr) -> Value:
        """An expression's value, which may be a union."""
        value: Value = EXPRESSIONS.get(type(node), _unknown)(self, node)
        if type(value) is Union:
            value = narrowed(value, self.path.shown())
        self.frame.seen[node] = value
        return value

    def eval(self, node: ast.expr) -> Value:
        """An expression's value, as an operation that is given it would take it."""
        value = self.eval_whole(node)
        return self.principal(value) if type(value) is Union else value

    def argument(self, node: ast.expr) -> Argument:
        value = self.eval_whole(node)
        return self.offer(value, node) if type(value) is Union else Argument(value, node)

    def offer(self, value: Value, node: ast.expr | None = None) -> Argument:
        if type(value) is Union:
            return Argument(self.principal(value), node, value)
        return Argument(value, node)

    def seen(self, node: ast.expr | None) -> Value:
        """What `eval` gave for an expression of this call."""
        value = self.frame.seen.get(node, UNKNOWN) if node else UNKNOWN
        return self.principal(value) if type(value) is Union else value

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
        result: Value = CALLS[type(callee)](self, callee, call)
        return result

    def attribute(self, value: Value, name: str, node: ast.expr | None = None) -> Value:
        result: Value = ATTRIBUTES[type(value)](self, value, name, node)
        return result

    def iterate(self, value: Value, node: ast.expr | None) -> Items:
        items: Items = ITERATIONS[type(value)](self, value, node)
        return items

    def escape(self, value: Value, depth: int = 0) -> None:
        """Hand a value to code that cannot be read, which may change it or what it holds."""
        if depth < 7:
            ESCAPES[type(value)](self, value, depth)

    def site(self, node: ast.expr) -> Site:
        frame = self.frame
        assert frame.statement is not None
        return Site(
            frame.file.code,
            node,
            frame.statement,
            frame.function,
            frame.cells.born,
            frame.caller,
            self.view(),
            frame.in_module,
        )

    def note_limit(self, node: ast.expr, remark: str) -> None:
        self.reading.cut_short.setdefault(self.frame.file.code.span(node), remark)

    def sequence(self, kind: str, values: Iterable[Value], exact: bool = True) -> Seq:
        cells = Cells(self.clock)
        cells[ITEMS] = Items(tuple(values), exact)
        return Seq(kind, cells)

    def mapping(self, items: Iterable[tuple[Hashable, Value]] = ()) -> Map:
        cells = Cells(self.clock)
        cells.update(items)
        return Map(cells)

    # ---- What a domain may define. As they stand, these treat all its values as unknown.

    def view(self) -> View:
        """What is known in this call at this time."""
        raise NotImplementedError

    def opaque(self) -> Unknown:
        return Unknown(self.clock)

    def blend(self, a: Value, b: Value, sides: Sides, fresh: Fresh) -> Value | None:
        """One value for two of the domain's own, or None if they are better kept apart."""
        return None

    def principal(self, union: Union) -> Value:
        """The option that an operation on a union is about; the union itself if none is."""
        return union

    def outline(self, value: Value) -> Hashable:
        """As much of a value as could make a loop's next turn go differently."""
        return None

    def on_first_turn(self, value: Value) -> Value:
        """A value that a loop is about to replace."""
        return value

    def follow(self, value: Value, event: Event, node: ast.expr | None, detail: str = "") -> Value:
        """The value, as it goes from one hand to another."""
        return value

    def keep_in_place(self, value: Value) -> None:
        """The value has a use that is not followed, though the value itself still is."""

    def named(self, value: Value, target: ast.Name, source: ast.expr | None, looped: bool) -> Value:
        """The value that a variable gets."""
        return value

    def unpacked(self, whole: Unknown, looped: bool) -> Value:
        """One of the values that an unknown one is unpacked to."""
        return self.opaque()

    def string(self, value: Const | Text, node: ast.expr) -> Value:
        """A string that is written out."""
        return value

    def compute(self, node: ast.expr, op: ast.AST, *operands: Argument) -> Value:
        """An operator's result, where an operand is no plain value."""
        return UNKNOWN

    def update(self, node: ast.AugAssign, target: Argument, operand: Argument) -> bool:
        """Do an augmented assignment in place, if the target is of a kind that allows it."""
        return False

    def assume(self, node: ast.expr, value: Value) -> bool | None:
        """The outcome of a test that the values alone do not decide."""
        return None

    def execute_chosen(self, test: ast.expr, body: list[ast.stmt]) -> Exit | None:
        """The side of an `if` that its test has decided on."""
        return self.execute(body)

    def is_worth_keeping(self, guard: Guard) -> bool:
        """Whether it matters later that the other side of this test raised."""
        return False

    def discard(self, node: ast.expr) -> Exit | None:
        """An expression statement has been evaluated."""
        return None

    @contextmanager
    def within(self, context: ast.expr) -> Iterator[Value]:
        """The body of a `with` statement, given its context's value."""
        yield self.eval(context)

    def call_unknown(self, call: Call, foreign: bool = False) -> Unknown:
        """The result of a call that cannot be read; `foreign` if it is a library's."""
        for value in (*(argument.whole for argument in call), *call.extra):
            self.escape(value)
        return self.opaque()

    def call_unknown_method(self, method: Method, call: Call) -> Value:
        """A method that a list, a dict or another plain value is not known to have."""
        self.escape(method.receiver)
        return self.call_unknown(call, foreign=True)

    def cut_short(self, function: Function, call: Call, detail: str, limit: str) -> Value:
        """The result of a call that a limit keeps from being followed."""
        self.note_limit(call.node, f"this call was not followed ({limit})")
        self.escape(function)
        return self.call_unknown(call, foreign=True)

    @contextmanager
    def inside(self, frame: Frame) -> Iterator[None]:
        """The body of a function."""
        yield

    def instantiate(self, cls: Class, call: Call) -> Instance | None:
        """A finished instance, for a class whose instances are of the domain's own kind."""
        return None

    def has_attribute(self, owner: Value, name: str) -> bool | None:
        return None


def _unknown(run: Interpreter, node: ast.expr) -> Value:
    return UNKNOWN
