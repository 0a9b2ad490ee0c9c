"""What the rules report, as frozen data that every later stage shares and workers can pickle."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from devfix.data.code import Span
from devfix.data.edits import Edit
from devfix.data.grades import Basis, Severity, grade
from devfix.data.known import Known
from devfix.data.machine import Backend, Machine

Safety = Literal["safe", "unsafe"]

Event = Literal[
    "made",  # a factory call
    "built",  # a module's or an optimizer's constructor call
    "batch",  # a loop target that takes its value from a loader
    "loaded",  # a `torch.load` call
    "received",  # a parameter whose caller is not in sight
    "moved",  # a move whose result is used, or any move of a module
    "dropped",  # a move of a tensor whose result is thrown away
    "bound",  # the right side of an assignment to a name
    "stored",  # the value put in an attribute or a container
    "passed",  # an argument of a call into the user's code
    "returned",  # a call into the user's code that gave the value back
    "restored",  # a `load_state_dict` call, or the step that made an optimizer's state
    "entered",  # a call into the user's code, in which the next stop lies
    "saved",  # a `torch.save` call
    "fails",  # the operation that fails
]

Scenario = Literal[
    "operation",  # the last stop raises a device error
    "placed",  # silent: `subject` must be where the dropped move at the first stop sends it
    "trained",  # silent: `subject` must be a leaf, and registered if it is a module's attribute
    "resume",  # an optimizer's state is made, its module moves, and a step follows
    "checkpoint",  # the file that is loaded holds `saved`, written on another machine
    "replica",  # the last stop runs in a replica that `DataParallel` has made of `self`
    "loader",  # the first stop runs in a loader's worker, or its result is pinned
    "startup",  # the fix acts while torch is being loaded, which no snippet can repeat
    "own gpu",  # silent: on rank 1, the GPU that the last stop names must be the second
    "gpu number",  # the last stop is the number of a GPU, for a rank on a second machine
    "contiguous",  # the last stop is given to NCCL
    "wrapped",  # the last stop wraps a module in DDP
    "half",  # the last stop runs under autocast, where `subject` has the dtype of `saved`
    "mixed",  # the same, outside autocast
    "scaled",  # the last stop casts a module, which a `GradScaler` then steps
]
# "half": on a GPU, values and dtypes are those of half precision.
Change = Literal["values", "dtype", "format", "half"]


@dataclass(frozen=True, slots=True)
class Stop:
    """One point on the way from a bug's cause to its failure, with what is known there."""

    event: Event
    span: Span
    # The names that are bound here, and the attributes reached from them ("self.fc").
    scope: Mapping[str, Known]
    # The value of each name, attribute, subscript and call evaluated in this function call.
    values: Mapping[Span, Known]


@dataclass(frozen=True, slots=True)
class Witness:
    """What the verifier needs to show a bug in the user's own statements."""

    scenario: Scenario
    # The number of GPUs with which the bug shows.
    machine: int
    # In the order in which they run.
    stops: tuple[Stop, ...]
    subject: str | None = None
    saved: Known | None = None
    # What the fix is meant to change on a machine where the code already ran.
    changes: frozenset[Change] = frozenset()
    # The value's further uses, for what is known at other statements that the fix changes.
    asides: tuple[Stop, ...] = ()
    # The tensor that the stray meets, where both are items of one list.
    fellow: Known | None = None
    # The calls into the user's code within which the last stop lies.
    calls: tuple[Span, ...] = ()
    backend: Backend = "cuda"
    # The kind of GPU that `saved` names.
    tag: Backend = "cuda"
    # The fix is for a Mac, and leaves every value where it is on the other machines.
    moves_nothing: bool = False
    # What some expressions are on the rank that fails, by their text.
    numbers: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True, slots=True)
class NoOtherCaller:
    """Nothing outside the files that were `seen` uses this function or class."""

    path: str
    name: str
    seen: frozenset[str]

    @property
    def risk(self) -> str:
        return f"`{self.name}` has callers out of sight, which may need it as it is"


@dataclass(frozen=True, slots=True)
class NoModuleCast:
    """Nothing casts a module of this file, or goes through its buffers."""

    path: str

    @property
    def risk(self) -> str:
        return "a buffer is cast with its module, and is among its `buffers()`"


@dataclass(frozen=True, slots=True)
class NoWriter:
    """No function of this name in the project writes into an argument."""

    path: str
    name: str

    @property
    def risk(self) -> str:
        return f"`{self.name}` writes into what it is given, and would now write into a copy"


@dataclass(frozen=True, slots=True)
class NoOtherStore:
    """No file but those that were `seen` gives this attribute something that may be no tensor."""

    path: str
    name: str
    seen: frozenset[str]

    @property
    def risk(self) -> str:
        return f"another file sets `{self.name}`, perhaps to something that has no `.to`"


# Something about the rest of the project that a fix is safe only with.
Proviso = NoOtherCaller | NoModuleCast | NoWriter | NoOtherStore


@dataclass(frozen=True, slots=True)
class Fix:
    """Edits that are applied together or not at all. They may span files."""

    title: str
    edits: tuple[Edit, ...]
    witness: Witness
    # How it could change a run that works today.
    risk: str | None = None
    provisos: tuple[Proviso, ...] = ()
    # What takes its place where a proviso does not hold.
    otherwise: Fix | None = None
    # A program's numbers are meant to change: other parameters are trained, or in another dtype.
    retrains: bool = False

    @property
    def safety(self) -> Safety:
        return "unsafe" if self.risk else "safe"


class EntryName(NamedTuple):
    path: str
    cls: str | None
    function: str


@dataclass(frozen=True, slots=True)
class Related:
    span: Span
    message: str


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    basis: Basis
    message: str
    span: Span
    # The number of GPUs with which the bug shows.
    machine: int
    # A few words to print under the span.
    label: str = ""
    related: tuple[Related, ...] = ()
    fix: Fix | None = None
    # What to do, where no fix is right.
    advice: str | None = None
    # The operand that fails, where two findings may blame different causes for it.
    operand: Span | None = None
    entry: EntryName | None = None
    backend: Backend = "cuda"
    # The classes and functions around it, if a run has shown it.
    within: str = ""
    # The calls in other files that lead to it, innermost first.
    calls: tuple[Span, ...] = field(default=(), compare=False)

    @property
    def on(self) -> Machine:
        return Machine(self.machine, self.backend)

    @property
    def severity(self) -> Severity:
        return grade(self.basis)

    def resting_on(self, basis: Basis) -> Finding:
        """The finding with this basis. A fix for what is only possible is never safe."""
        fix = self.fix
        if fix is not None and grade(basis) == "possible":
            fix = replace(fix, risk=fix.risk or "the finding is only possible")
        return replace(self, basis=basis, fix=fix)

    def in_project(self, holds: Callable[[Proviso], bool], at_any_risk: bool = False) -> Finding:
        """The finding with the fix that suits what the rest of its project does.

        A fix whose proviso fails gives way to another, or with `at_any_risk` becomes unsafe.
        """
        if self.fix is None or not self.fix.provisos:
            return self
        fix = self.fix
        while failed := next((it for it in fix.provisos if not holds(it)), None):
            if at_any_risk or fix.otherwise is None:
                fix = replace(fix, risk=fix.risk or failed.risk)
                break
            fix = fix.otherwise
        return replace(self, fix=replace(fix, provisos=(), otherwise=None)).resting_on(self.basis)


@dataclass(frozen=True, slots=True)
class Proof:
    status: Literal["verified", "refuted", "unverified"]
    # Where the failure was shown; None when no snippet ran.
    cuda: Literal["real", "emulated"] | None = None
    reason: str | None = None
    # The snippets, and what each did on the finding's machine.
    before: str | None = None
    after: str | None = None
    before_result: str | None = None
    after_result: str | None = None
    # `before` ran and did not fail, so the finding itself is in doubt and `fix` writes nothing.
    never_failed: bool = False
    # `before` fails the rule's assertion, not with a device error.
    by_assertion: bool = False
    # The failing call is a stand-in, not the user's own.
    stand_in_fails: bool = False
    # The bug showed and is cured, and nothing that ran was harmed. If the proof is unverified all
    # the same, the reason names a use that is out of its sight.
    cured: bool = False
    # The rewritten statements still raise a device error.
    still_fails: bool = False
    # It holds only if the pass's other rewrites of the same files are made too.
    joint: bool = False
    # The kind of GPU that `cuda` speaks of.
    backend: Backend = "cuda"
