"""The facts about one file: its top level runs as a program, then each function for any caller.

All of it is done on a machine with one GPU, and again with none or two where that can differ.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from devfix import pytorch
from devfix.facts import Clash, DroppedMove, Fact, GeneratorClash, Saved, Step

# Importing these registers their handlers with `run`.
from devfix.flow import (  # noqa: F401
    builtins,
    calls,
    copies,
    distributions,
    introspection,
    library,
    loops,
    opaque,
    statements,
)
from devfix.flow.entries import (
    Definition,
    any_instance,
    bound_method,
    enter,
    forget_changeable,
    holds_stray,
    intent_of,
    is_exported,
    pasted_receiver,
)
from devfix.flow.machines import Observed, settle_machines
from devfix.flow.names import lookup
from devfix.flow.optimizers import report_stale
from devfix.flow.relevance import body_text, is_main, is_script, relevance
from devfix.flow.run import Exit, Intent, Run, Survey
from devfix.flow.sources import Project, Source, flatten
from devfix.flow.trails import escape
from devfix.flow.values import Class, Function, Instance, Optimizer, Tensor, Value, members
from devfix.flow.views import FrameView

# How many statements of callees are read for a whole program, and for one function.
_PROGRAM_FUEL = 30_000
_ENTRY_FUEL = 1_000
_SETS_DEFAULT = re.compile(r"set_default_(?:device|tensor_type)\(")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Reader:
    """Drives the runs of one file. `only` picks definitions; otherwise the relevant are read."""

    def __init__(
        self,
        survey: Survey,
        make_run: Callable[[Survey, int], Run] = Run,
        only: Callable[[ast.stmt], bool] | None = None,
    ) -> None:
        self.survey, self.source, self.make_run, self.only = survey, survey.source, make_run, only
        self.observed: list[Observed] = []
        # By machine, the functions that can go differently on it; None stands for the top level.
        self.again: dict[int, set[ast.stmt | None]] = {0: set(), 2: set()}
        # The functions that the top level calls.
        self.ran: set[ast.AST] = set()
        # It ends by raising even with a GPU, as `sys.exit(main())` does.
        self.raises = False

    def read(self, machine: int) -> None:
        run = self.make_run(self.survey, machine)
        with self._entry(run, None, Intent.NONE):
            body = self.source.code.tree.body
            if not run.eager and self.only is None:
                # A library's top level only defines things, so each is evaluated when it is used.
                run.globals.lazy = True
                body = [
                    item
                    for item in body
                    if isinstance(item, ast.Import | ast.ImportFrom) and _is_library(item)
                ]
            ended = run.execute(body)
        if machine == 1:
            self.ran, self.raises = set(self.survey.calls), ended is Exit.RAISE
        elif ended is Exit.RAISE and not self.raises:
            self.survey.insists_on_gpu |= machine == 0
            return
        if _SETS_DEFAULT.search(self.source.code.text):
            run.default = None
        for name in sorted(self.source.rebound_globals & run.globals.cells.keys()):
            run.store(run.globals.cells, name, run.opaque())
        for statement in flatten(self.source.code.tree.body):
            if isinstance(statement, ast.ClassDef):
                self._read_class(run, statement)
            elif isinstance(statement, _DEFINITIONS):
                receiver = pasted_receiver(run, statement)
                function = Function(statement, self.source, run.globals, None, receiver)
                if self._is_wanted(run, statement, is_main(self.source, statement)):
                    self._read_function(run, statement, function)

    def _is_wanted(self, run: Run, node: Definition, matters: bool = False) -> bool:
        if self.only is not None:
            return self.only(node)
        if run.machine != 1:
            return node in self.again[run.machine]
        return matters or bool(relevance(run, Function(node, self.source, run.globals)))

    @contextmanager
    def _entry(self, run: Run, node: Definition | None, intent: Intent) -> Iterator[None]:
        """Collect the facts of one function, or of the top level."""
        run.entry, run.intent = node, intent
        run.exported = node is not None and is_exported(self.source, node)
        run.eager = is_main(self.source, node) if node else is_script(self.source)
        run.fuel = _PROGRAM_FUEL if run.eager else _ENTRY_FUEL
        run.pending, run.habitual, run.sensitive, run.path = [], set(), set(), []
        run.visits.clear()
        inherited = len(run.optimizers)
        yield
        for optimizer in run.optimizers[inherited:]:
            report_stale(run, optimizer, None)
        self.observed.append(Observed(node, intent, run.pending))
        for machine in run.sensitive if run.machine == 1 else ():
            self.again[machine].add(node)

    def _read_function(self, run: Run, node: Definition, function: Function) -> None:
        intent = intent_of(function)
        if node in self.ran and intent < Intent.STATED and self.only is None:
            return  # the program's own calls say how it is used
        with _undone(run), self._entry(run, node, intent):
            if node in self.ran:
                _forget_program_state(run)
            if isinstance(function.receiver, Instance) and function.owner is not None:
                forget_changeable(run, function.receiver, node)
            _hand_back(run, enter(run, function))
            self._read_closures(run, node)

    def _read_closures(self, run: Run, node: Definition) -> None:
        """Inner functions that nothing in sight calls: callbacks, and what a factory returns."""
        frame = self.survey.calls[node][-1]
        for value in list(frame.cells.values()):
            is_inner = isinstance(value, Function) and isinstance(value.node, _DEFINITIONS)
            if isinstance(value, Function) and is_inner and value.node not in self.survey.calls:
                run.intent = Intent.NONE
                enter(run, value)

    def _read_class(self, run: Run, node: ast.ClassDef) -> None:
        methods = [item for item in flatten(node.body) if isinstance(item, _DEFINITIONS)]
        wanted = [method for method in methods if self._is_wanted(run, method)]
        if not wanted:
            return
        cls = lookup(run, run.globals, node.name)
        if not isinstance(cls, Class) or cls.node is not node:
            cls = Class(node, self.source, run.globals)
        constructor = next((method for method in methods if method.name == "__init__"), None)
        with _undone(run):
            with self._entry(run, constructor or wanted[0], Intent.NONE):
                if not self.ran.isdisjoint(methods):
                    _forget_program_state(run)
                instance = any_instance(run, cls)
            strays = [
                f"self.{name}" for name, value in instance.cells.items() if holds_stray(value)
            ]
            for method in methods:
                trips = bool(strays) and self._reaches(method, strays)
                if method is not constructor and self._is_wanted(run, method, trips):
                    self._read_function(run, method, bound_method(instance, cls, method))

    def _reaches(self, method: Definition, strays: list[str]) -> bool:
        text = body_text(self.source, method)
        return method.name in pytorch.FORWARD_METHODS or any(name in text for name in strays)


@contextmanager
def _undone(run: Run) -> Iterator[None]:
    """What one function does is not seen by the next."""
    outer = run.optimizers, run.loaders, run.files, run.default, run.current_gpu
    run.optimizers, run.loaders, run.files = list(outer[0]), list(outer[1]), dict(outer[2])
    run.begin()
    yield
    run.rollback()
    run.optimizers, run.loaders, run.files, run.default, run.current_gpu = outer


def _is_library(statement: ast.Import | ast.ImportFrom) -> bool:
    """An import of torch, whose names a fix may need."""
    return (getattr(statement, "module", None) or statement.names[0].name).startswith("torch")


def _hand_back(run: Run, result: Value) -> None:
    """The caller may need the result where it is, unless the function tried to move it."""
    if not any(isinstance(item, Optimizer) for item in (result, *members(result))):
        only_returned = run.survey.dropped - run.survey.pinned
        escape(run, result)
        run.survey.pinned -= only_returned


def _forget_program_state(run: Run) -> None:
    """The globals are as the program left them, which may not be how a function found them."""
    for name, value in list(run.globals.cells.items()):
        if isinstance(value, (Tensor, Instance, Optimizer)):
            run.store(run.globals.cells, name, run.opaque())


def survey_file(project: Project, source: Source, saves: Sequence[Saved] = ()) -> Survey:
    survey = Survey(project, source, FrameView, saves)
    text = source.code.text
    survey.framework_moves_batches = "oader" in text and bool(pytorch.BATCH_MOVERS.search(text))
    reader = Reader(survey)
    reader.read(1)
    for machine in (0, 2):
        if reader.again[machine]:
            reader.read(machine)
    survey.facts = settle_machines(survey, reader.observed)
    for fact in survey.facts:
        step = _trail_to_move(fact)
        while step is not None:
            step.pinned = step.site.node in survey.pinned
            step = step.previous
    return survey


def _trail_to_move(fact: Fact) -> Step | None:
    if isinstance(fact, Clash):
        return fact.stray.trail
    if isinstance(fact, DroppedMove):
        return fact.step
    return fact.result if isinstance(fact, GeneratorClash) else None
