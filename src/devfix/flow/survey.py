"""The facts about one file: its top level runs as a program, then each function for any caller.

All of it is done on a machine with one GPU, and again with none or two where that can differ.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from devfix import pytorch
from devfix.facts import Fact, Saved

# These register their handlers with `run`.
from devfix.flow import builtins, distributions, library, loops, opaque, statements  # noqa: F401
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
from devfix.flow.optimizers import report_stale
from devfix.flow.relevance import body_text, is_main, is_script, relevance
from devfix.flow.run import Exit, Intent, Run, Survey
from devfix.flow.sources import Project, Source, flatten
from devfix.flow.trails import escape
from devfix.flow.values import Class, Function, Instance, Module, Optimizer, Tensor, Value
from devfix.flow.views import FrameView

# How many statements of callees are read for a program, and for one function.
_PROGRAM_FUEL = 30_000
_ENTRY_FUEL = 1_500
_SETS_DEFAULT = re.compile(r"set_default_(?:device|tensor_type)\(")


@dataclass
class Reader:
    """Drives the runs of one file."""

    survey: Survey
    make_run: Callable[[Survey, int], Run] = Run
    # Which definitions to read; None for all that are relevant.
    only: Callable[[ast.stmt], bool] | None = None
    observed: list[Observed] = field(default_factory=list)
    # By machine, the definitions that can go differently on it; None stands for the top level.
    again: dict[int, set[ast.stmt | None]] = field(default_factory=lambda: {0: set(), 2: set()})

    def read(self, machine: int) -> None:
        run = self.make_run(self.survey, machine)
        tree = self.survey.source.code.tree
        wanted = self.again.get(machine)
        with self._entry(run, None, Intent.NONE):
            ended = run.execute(tree.body)
        if ended is Exit.RAISE and machine != 1:
            return
        if _SETS_DEFAULT.search(self.survey.source.code.text):
            run.default = None
        for name in self.survey.source.rebound_globals & run.globals.cells.keys():
            run.store(run.globals.cells, name, run.opaque())
        ran = set(self.survey.calls) if machine == 1 else self.ran
        self.ran = ran
        for statement in flatten(tree.body):
            if wanted is not None and statement not in wanted:
                continue
            if self.only is not None and not self.only(statement):
                continue
            if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)):
                function = Function(statement, self.survey.source, run.globals)
                function.receiver = pasted_receiver(run, statement)
                if self.only or relevance(run, function) or is_main(function.source, statement):
                    self._read_function(run, statement, function)
            elif isinstance(statement, ast.ClassDef):
                self._read_class(run, statement)

    ran: set[ast.AST] = field(default_factory=set)

    @contextmanager
    def _entry(
        self, run: Run, owner: ast.stmt | None, intent: Intent, node: Definition | None = None
    ) -> Iterator[None]:
        run.entry, run.intent = node, intent
        run.exported = node is not None and node is owner and is_exported(self.survey.source, node)
        source = self.survey.source
        run.eager = (
            is_script(source) if owner is None else node is not None and is_main(source, node)
        )
        run.fuel = _PROGRAM_FUEL if run.eager else _ENTRY_FUEL
        run.pending, run.habitual, run.sensitive, run.path = [], set(), set(), []
        outer = run.optimizers, run.loaders, run.files, run.default, run.current_gpu
        run.optimizers, run.loaders = list(run.optimizers), list(run.loaders)
        run.files = dict(run.files)
        yield
        for optimizer in run.optimizers[len(outer[0]) :]:
            report_stale(run, optimizer, None)
        self.observed.append(Observed(node, intent, run.pending))
        if run.machine == 1:
            for machine in run.sensitive:
                self.again[machine].add(owner)
        if owner is not None:
            run.optimizers, run.loaders, run.files, run.default, run.current_gpu = outer

    def _read_function(self, run: Run, owner: ast.stmt, function: Function) -> None:
        node = function.node
        assert not isinstance(node, ast.Lambda)
        intent = intent_of(function)
        if node in self.ran and intent < Intent.STATED and self.only is None:
            return  # the program's own calls say how it is used
        run.begin()
        with self._entry(run, owner, intent, node):
            if node in self.ran:
                _forget_program_state(run)
            if isinstance(function.receiver, Instance) and function.owner is not None:
                forget_changeable(run, function.receiver, node)
            result = enter(run, function)
            if not _holds_optimizer(result):
                _hand_back(run, result)
            self._read_closures(run, node)
        run.rollback()

    def _read_closures(self, run: Run, node: Definition) -> None:
        """Inner functions that nothing in sight calls: callbacks, and what a factory returns."""
        frames = [frame for frame in self.survey.calls[node] if frame.caller is None]
        for value in list(frames[-1].cells.values()) if frames else ():
            if isinstance(value, Function) and value.closure is frames[-1]:
                if value.node not in self.survey.calls and not isinstance(value.node, ast.Lambda):
                    run.intent = Intent.NONE
                    enter(run, value)

    def _read_class(self, run: Run, node: ast.ClassDef) -> None:
        source = self.survey.source
        cls = run.globals.cells.get(node.name)
        if not isinstance(cls, Class) or cls.node is not node:
            cls = Class(node, source, run.globals)
        methods = [
            m for m in flatten(node.body) if isinstance(m, (ast.FunctionDef, ast.AsyncFunctionDef))
        ]
        relevant = [m for m in methods if relevance(run, Function(m, source, run.globals))]
        if not relevant and self.only is None:
            return
        run.begin()
        with self._entry(
            run, node, Intent.NONE, next((m for m in methods if m.name == "__init__"), None)
        ):
            if any(method in self.ran for method in methods):
                _forget_program_state(run)
            instance = any_instance(run, cls)
            optimizers = run.optimizers
        outer, run.optimizers = run.optimizers, optimizers
        strays = [f"self.{name}" for name, value in instance.cells.items() if holds_stray(value)]
        for method in methods:
            if self.only is not None:
                wanted = self.only(method)
            else:
                text = body_text(source, method) if strays else ""
                wanted = method in relevant or (bool(strays) and _reaches(method, text, strays))
            if wanted and method.name != "__init__":
                self._read_function(run, node, bound_method(instance, cls, method))
        run.optimizers = outer
        run.rollback()


def _reaches(method: Definition, text: str, strays: list[str]) -> bool:
    return method.name in pytorch.FORWARD_METHODS or any(name in text for name in strays)


def _hand_back(run: Run, result: Value) -> None:
    """The caller may need the result where it is, unless the function tried to move it."""
    pinned = set(run.survey.pinned)
    escape(run, result)
    dropped = {node for node in run.survey.pinned - pinned if node in run.survey.dropped}
    run.survey.pinned -= dropped


def _holds_optimizer(value: object) -> bool:
    held = getattr(getattr(value, "items", None), "members", (value,))
    return any(isinstance(item, Optimizer) for item in held)


def _forget_program_state(run: Run) -> None:
    """The globals are as the program left them, which may not be how a function found them."""
    for name, value in list(run.globals.cells.items()):
        if isinstance(value, (Tensor, Module, Instance, Optimizer)):
            run.store(run.globals.cells, name, run.opaque())


def survey_file(project: Project, source: Source, saves: Sequence[Saved] = ()) -> Survey:
    survey = Survey(project, source, FrameView, saves)
    survey.framework_moves_batches = "oader" in source.code.text and bool(
        pytorch.BATCH_MOVERS.search(source.code.text)
    )
    reader = Reader(survey)
    reader.read(1)
    for machine in (0, 2):
        if reader.again[machine]:
            reader.read(machine)
    survey.facts = settle_machines(survey, reader.observed)
    _mark_pinned(survey, survey.facts)
    return survey


def _mark_pinned(survey: Survey, facts: list[Fact]) -> None:
    for fact in facts:
        for holder in (fact, getattr(fact, "stray", None), getattr(fact, "operand", None)):
            for name in ("trail", "step", "result"):
                step = getattr(holder, name, None)
                while step is not None:
                    step.pinned = step.site.node in survey.pinned
                    step = step.previous
