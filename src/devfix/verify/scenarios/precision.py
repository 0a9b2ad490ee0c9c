"""Statements in mixed precision: under autocast, or before a `GradScaler` steps."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis.index.syntax import receiver
from devfix.data.known import CPU, Known
from devfix.verify.errors import NoSnippet
from devfix.verify.scenarios.gpu_only import GpuOnly, on_stand_in
from devfix.verify.scenarios.operation import FailingOperation
from devfix.verify.snippets.expressions import Copier
from devfix.verify.snippets.writer import SnippetWriter
from devfix.verify.source.visits import Visit
from devfix.verify.standins.options import GPU


class UnderAutocast(FailingOperation):
    expected = "unsafe to autocast|without overflow|BFloat16|dtype|scalar type"
    is_autocast = "torch.cuda.is_available()"

    def write(self, writer: SnippetWriter, visits: list[Visit]) -> None:
        stop, wanted = self.witness.stops[-1], self.witness.saved
        visit = next((it for it in visits if stop in it.stops), None) or visits[-1]
        if writer.variant == "baseline":
            self._failing = visit.node(stop)
        added = visit.statement if isinstance(visit.statement, ast.With) else None
        if added is not None:
            visit = replace(visit, nesting=[*visit.nesting, added.body[0]], is_whole_change=False)
        copier = writer.copier(visit)
        self._lower(writer, copier, f"torch.{wanted and wanted.dtype}")
        with writer.under(f'with torch.autocast("cuda", enabled={self.is_autocast}):'):
            if added is not None:
                with writer.under(f"with {copier.source(added.items[0].context_expr)}:"):
                    self._call_alone(writer, copier)
            elif isinstance(self._failing, ast.Call) and not visit.node(stop, *visit.edits):
                self._call_alone(writer, copier)
            else:
                writer.operation(copier, stop)

    def _call_alone(self, writer: SnippetWriter, copier: Copier) -> None:
        copier.failing = self._same_call(copier.visit)
        writer.heading(copier.visit)
        writer.add(f"{writer.own_variable('result')} = {copier.source(copier.failing)}")

    def _same_call(self, visit: Visit) -> ast.expr:
        """The failing call, in a statement that the rewrite has put into a block."""
        callee = ast.dump(getattr(self._failing, "func", visit.statement))
        for node in ast.walk(visit.statement):
            if isinstance(node, ast.Call) and ast.dump(node.func) == callee:
                return node
        raise NoSnippet("the rewrite leaves nothing of the call that fails")

    def _lower(self, writer: SnippetWriter, copier: Copier, dtype: str) -> None:
        visit, half = copier.visit, writer.own_variable("half")
        nodes = [it for it in ast.walk(visit.statement) if isinstance(it, ast.expr)]
        alike = [it for it in nodes if visit.code.segment(it) == self.witness.subject]
        if not alike:
            raise NoSnippet("the tensor in half precision is not in plain sight")
        full = writer.variables.stand_in(
            visit, "full", "tensor", Known("tensor", GPU, dtype="float32")
        )
        move = ".cpu()" if copier.known(alike[0]).place == CPU else ""
        writer.add(f"{half} = lowered({full}, {dtype}){move}")
        copier.swaps |= dict.fromkeys(alike, half)


class OutsideAutocast(UnderAutocast):
    expected = "same dtype|should be the same|scalar type"
    is_autocast = "False"


class ScalerStep(GpuOnly):
    expected = "unscale FP16 gradients"

    def set_up(self, writer: SnippetWriter) -> None:
        writer.add(f"{writer.own_variable('module')} = Layer().cuda()")

    def check(self, writer: SnippetWriter, copier: Copier, node: ast.expr) -> None:
        old = copier.visit.before_rewrite().node(self.witness.stops[-1])
        module = old and receiver(old)
        # A rewrite that only drops the cast leaves the expression for the module.
        if module is None or ast.dump(node) != ast.dump(module):
            if receiver(node) is None:
                raise NoSnippet("the weights are not cast by a method of the module")
            writer.add(on_stand_in(copier, node, writer.own_variable("module")))

    def finish(self, writer: SnippetWriter) -> None:
        writer.add(f"step_with_scaler({writer.own_variable('module')})")
