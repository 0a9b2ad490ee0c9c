"""The interpreter as a rank of a job, which also follows half precision and compiled modules."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager

from devfix.analysis import guesses
from devfix.analysis.devices.run import Survey
from devfix.analysis.devices.semantics import DeviceRun
from devfix.analysis.devices.uses import Use, use_of
from devfix.analysis.devices.values import At, Module, Tensor
from devfix.analysis.index.contents import words_of
from devfix.analysis.index.file import File
from devfix.analysis.index.syntax import FunctionNode
from devfix.analysis.python.interpreter import Exit, Frame
from devfix.analysis.python.values import UNKNOWN, Argument, Call, Value
from devfix.analysis.training import compiled, halves, jobs, ranks
from devfix.analysis.training.scalers import Scalers
from devfix.known import Place
from devfix.libraries import distributed, precision, pytorch
from devfix.machine import Machine

_SOURCES = ("sources",)
WORDS = (
    *("init_process_group", "DistributedDataParallel", "autocast", "GradScaler"),
    *distributed.LOCAL_RANK_VARIABLES,
    *distributed.GLOBAL_RANK_VARIABLES,
)
_TELLING = (*WORDS, "compile", *(name.rpartition(".")[2] for name in distributed.COLLECTIVES))


class TrainingRun(DeviceRun):
    process_number = ranks.LOCAL

    def __init__(self, survey: Survey, machine: Machine) -> None:
        super().__init__(survey, machine)
        self._job: jobs.Job | None = None
        self._has_computed_rank = False
        self._autocast: halves.Autocast | None = None
        self._autocasts: dict[Value, halves.Autocast | None] = {}
        self._scalers = Scalers(self)

    def minds(self, file: File, node: FunctionNode) -> bool:
        return self._autocast is not None or file.contents(node).mentions(*_TELLING)

    def call(self, callee: Value, call: Call) -> Value:
        self._scalers.check(call)
        if isinstance(callee, Module):
            if callee.layer == precision.BANNED_LOSS and callee.cls is None:
                halves.check_loss(self, self._autocast, call)
            return super().call(callee, call)
        use = use_of(callee, call)
        if use is None:
            return super().call(callee, call)
        if (found := ranks.of_call(use) or compiled.wrapped(use) or self._of_job(use)) is not None:
            return found
        halves.check_call(self, self._autocast, use)
        compiled.check_keys(self, use)
        result = super().call(callee, call)
        if use.function in (*precision.AUTOCASTS, *precision.CUDA_AUTOCASTS):
            self._autocasts[result] = halves.autocast_of(self, use)
        elif use.name in distributed.CHOOSING_A_GPU and ranks.gpu_named(self, use.subject) == 1:
            self.world.current_gpu = 1
        self._scalers.note(use, result)
        return halves.of_call(self, self._autocast, use, result)

    def output_of(self, module: Module, call: Call, output: Value) -> Value:
        return halves.of_layer(self._autocast, module, call, output)

    def _of_job(self, use: Use) -> Value | None:
        """The result of a call that needs no other handling."""
        ranks.check_numbers(self, use, self._has_computed_rank)
        if use.function == distributed.START:
            self._job = jobs.started(self, use)
        elif use.function == pytorch.DISTRIBUTED:
            jobs.check_wrapped(self, self._job, use)
        elif self._job and use.function == distributed.GET_RANK and not [*use.call]:
            return self._job.rank
        elif self._job and use.function.startswith(distributed.PREFIX):
            jobs.check_collective(self, self._job, use, self.frame.answers.get(_SOURCES, {}))
            return self.opaque() if use.function in distributed.COLLECTIVES else None
        return None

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
        outer = self._autocast
        with super().within(context) as value:
            if value in self._autocasts:
                self._autocast = self._autocasts[value]
            elif any(map(guesses.PRECISION_CONTEXT.is_in, words_of(context))):
                self._autocast = None
            yield value
        self._autocast = outer

    @contextmanager
    def inside(self, frame: Frame) -> Iterator[None]:
        outer = self._autocast
        words = (
            word for it in getattr(frame.function, "decorator_list", ()) for word in words_of(it)
        )
        if any(map(guesses.PRECISION_CONTEXT.is_in, words)):
            self._autocast = None
        with super().inside(frame):
            yield
        self._autocast = outer

    def escape(self, value: Value, depth: int = 0) -> None:
        if isinstance(value, Module) and not depth:
            self._scalers.cast(value, None)  # code that cannot be read may cast it back
        super().escape(value, depth)

    def on_two_gpus(self, node: ast.expr, here: At, there: At) -> None:
        first = next((it for it in (here, there) if it.place == Place("gpu", 0)), None)
        if self._job is None or first is None or any(guard.test for guard in self.path):
            return  # under a test, it may be the first rank that is meant
        if fact := jobs.shared_gpu(self, self._job, self.site(node), first):
            self.report(fact)
