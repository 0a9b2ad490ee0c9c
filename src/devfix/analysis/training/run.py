"""The interpreter as a rank of a job, which also follows half precision and compiled modules."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from devfix.analysis import guesses
from devfix.analysis.devices.library_use import LibraryUse, use_of
from devfix.analysis.devices.run import Observations
from devfix.analysis.devices.semantics import DeviceRun
from devfix.analysis.devices.values import At, Module, Tensor
from devfix.analysis.index.contents import words_of
from devfix.analysis.index.file import File
from devfix.analysis.index.syntax import FunctionNode
from devfix.analysis.python.classes import written_in
from devfix.analysis.python.interpreter import Exit, Frame
from devfix.analysis.python.values import UNKNOWN, Argument, Call, Value
from devfix.analysis.training import compiled, halves, jobs, ranks
from devfix.analysis.training.scalers import Scalers
from devfix.data.known import FIRST_GPU
from devfix.data.machine import Machine
from devfix.libraries import distributed, drivers, precision, pytorch

_SOURCES = ("sources",)
_AUTOCASTS = precision.AUTOCASTS | precision.CUDA_AUTOCASTS
_WRAPPER = pytorch.DISTRIBUTED.rpartition(".")[2]
TRAINING_NAMES = (
    *("init_process_group", _WRAPPER, "autocast", "GradScaler"),
    *distributed.LOCAL_RANK_VARIABLES,
    *distributed.GLOBAL_RANK_VARIABLES,
)
_RELEVANT_NAMES = (
    *TRAINING_NAMES,
    "compile",
    *(name.rpartition(".")[2] for name in distributed.COLLECTIVES),
)


def _may_be_autocast(file: File, context: ast.expr) -> bool:
    return file.original_name(getattr(context, "func", context)) not in precision.PLAIN_CONTEXTS


class TrainingRun(DeviceRun):
    process_number = ranks.LOCAL

    def __init__(self, observed: Observations, machine: Machine) -> None:
        super().__init__(observed, machine)
        self._job: jobs.Job | None = None
        self._has_started = self._has_computed_rank = False
        self._autocast: halves.Autocast | None = None
        self._autocasts: dict[Value, halves.Autocast | None] = {}
        # How many blocks and decorators around this statement may have switched autocast on.
        self._precision_blocks = 0
        self._scalers = Scalers(self)

    def minds(self, file: File, node: FunctionNode) -> bool:
        contents = file.contents(node)
        # A helper may move the module that its caller then wraps.
        may_place = contents.mentions(*pytorch.MOVE_METHODS) and self.frame.file.mentions(_WRAPPER)
        return self._autocast is not None or may_place or contents.mentions(*_RELEVANT_NAMES)

    def call(self, callee: Value, call: Call) -> Value:
        self._scalers.check(call)
        if isinstance(callee, Module):
            if callee.layer == precision.BANNED_LOSS and callee.cls is None:
                halves.check_loss(self, self._autocast, call)
            if self._is_plain_float32():
                halves.check_layer(self, callee, call)
            return super().call(callee, call)
        use = use_of(callee, call)
        if use is None:
            return super().call(callee, call)
        if (found := ranks.of_call(use) or compiled.wrapped(use) or self._of_job(use)) is not None:
            return found
        halves.check_call(self, self._autocast, use)
        compiled.check_keys(self, use)
        result = super().call(callee, call)
        if use.function in _AUTOCASTS:
            self._autocasts[result] = halves.autocast_of(self, use, self._autocast)
        elif use.name in distributed.SETTING_THE_GPU and ranks.gpu_named(self, use.subject) == 1:
            self.world.current_gpu = 1
        self._scalers.note(use, result)
        return halves.of_call(self, self._autocast, use, result)

    def _is_plain_float32(self) -> bool:
        """Whether a whole program is outside autocast here, and has cast none of its modules."""
        is_outside = self.entry.eager and not self._precision_blocks
        return is_outside and not self._scalers.has_seen_a_cast and not self._may_set_dtypes

    @cached_property
    def _may_set_dtypes(self) -> bool:
        return jobs.project_mentions(self, *precision.SETTING_DTYPES, *drivers())

    def output_of(self, module: Module, call: Call, output: Value) -> Value:
        return halves.of_layer(self._autocast, module, call, output)

    def _of_job(self, use: LibraryUse) -> Value | None:
        """The result of a call that needs no other handling."""
        ranks.check_numbers(self, use, self._has_computed_rank)
        if use.function == distributed.START:
            self._start(jobs.started(self, use))
        elif use.function == pytorch.DISTRIBUTED:
            jobs.check_wrapped(self, self._job, use)
        elif self._job and use.function == distributed.GET_RANK and not [*use.call]:
            return self._job.rank
        elif self._job and use.function.startswith(distributed.PREFIX):
            jobs.check_collective(self, self._job, use, self.frame.answers.get(_SOURCES, {}))
            return self.opaque() if use.function in distributed.COLLECTIVES else None
        return None

    def _start(self, job: jobs.Job | None) -> None:
        is_alternative = self._has_started and any(guard.test for guard in self.path)
        if is_alternative and (job is None) != (self._job is None):
            job = next(map(jobs.on_some_paths, filter(None, (job, self._job))))
        self._job, self._has_started = job, True

    def named(self, value: Value, target: ast.Name, source: ast.expr | None, looped: bool) -> Value:
        self.frame.answers.setdefault(_SOURCES, {})[target.id] = source
        return super().named(value, target, source, looped)

    def eval_whole(self, node: ast.expr) -> Value:
        value = super().eval_whole(node)
        if isinstance(node, (ast.Subscript, ast.BinOp)):
            value = self.frame.seen[node] = ranks.of_expression(self, node) or value
            self._has_computed_rank |= value is ranks.COMPUTED
        elif isinstance(node, ast.Compare) and ranks.asks_if_first(self, node):
            value = self.frame.seen[node] = UNKNOWN
        return value

    def compute(self, node: ast.expr, op: ast.AST, *operands: Argument) -> Value:
        result = super().compute(node, op, *operands)
        return halves.of_arithmetic(self._autocast, op, [it.value for it in operands], result)

    def execute(self, body: list[ast.stmt]) -> Exit | None:
        for statement in body:
            if left := super().execute([statement]):
                return left
            match statement:
                case ast.Assign([ast.Subscript(owner, index) as node], value):
                    parts = map(self.seen, getattr(index, "elts", [index]))
                    picks = any(isinstance(it, Tensor) and it.rank for it in parts)
                    if picks and isinstance(target := self.seen(owner), Tensor):
                        halves.check_write(self, node, target, self.seen(value))
        return None

    @contextmanager
    def within(self, context: ast.expr) -> Iterator[Value]:
        outer = self._autocast, self._precision_blocks
        with super().within(context) as value:
            self._precision_blocks += _may_be_autocast(self.frame.file, context)
            if value in self._autocasts:
                self._autocast = self._autocasts[value]
            elif any(map(guesses.PRECISION_CONTEXT.is_in, words_of(context))):
                self._autocast = None
            yield value
        self._autocast, self._precision_blocks = outer

    @contextmanager
    def inside(self, frame: Frame) -> Iterator[None]:
        outer = self._autocast, self._precision_blocks
        for decorator in getattr(frame.function, "decorator_list", ()):
            self._precision_blocks += _may_be_autocast(frame.file, decorator)
            if any(map(guesses.PRECISION_CONTEXT.is_in, words_of(decorator))):
                self._autocast = self._autocasts.get(self._decorator(frame, decorator))
        with super().inside(frame):
            yield
        self._autocast, self._precision_blocks = outer

    def _decorator(self, frame: Frame, node: ast.expr) -> Value:
        name = frame.file.qualified(node.func) if isinstance(node, ast.Call) else ""
        if name not in _AUTOCASTS or not frame.closure or not isinstance(frame.function, ast.stmt):
            return UNKNOWN
        with written_in(self, frame.closure, frame.function):
            return self.eval(node)

    def escape(self, value: Value, depth: int = 0) -> None:
        if isinstance(value, Module) and not depth:
            self._scalers.cast(value, None)  # code that cannot be read may cast it back
        super().escape(value, depth)

    def on_two_gpus(self, node: ast.expr, here: At, there: At) -> None:
        first = next((it for it in (here, there) if it.place == FIRST_GPU), None)
        if self._job is None or first is None or any(guard.test for guard in self.path):
            return  # under a test, it may be the first rank that is meant
        if fact := jobs.shared_gpu(self, self._job, self.site(node), first):
            self.report(replace(fact, meets_own_gpu=True))
