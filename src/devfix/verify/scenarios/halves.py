"""Statements in mixed precision: under autocast, or before a `GradScaler` steps."""

from __future__ import annotations

import ast
from dataclasses import replace

from devfix.analysis.index.syntax import receiver
from devfix.data.known import CPU, Known
from devfix.verify.scenarios.operation import Operation
from devfix.verify.scenarios.ranks import OnGpus, on_stand_in
from devfix.verify.snippets.draft import Draft
from devfix.verify.snippets.expressions import Copier
from devfix.verify.source.route import Unsliceable, Visit
from devfix.verify.standins.options import GPU


class Half(Operation):
    expected = "unsafe to autocast|without overflow|BFloat16|dtype|scalar type"
    is_autocast = "torch.cuda.is_available()"

    def write(self, draft: Draft, visits: list[Visit]) -> None:
        stop, wanted = self.witness.stops[-1], self.witness.saved
        visit = next((it for it in visits if stop in it.stops), None) or visits[-1]
        if draft.variant == "baseline":
            self._failing = visit.node(stop)
        added = visit.statement if isinstance(visit.statement, ast.With) else None
        if added is not None:
            visit = replace(visit, nest=[*visit.nest, added.body[0]], whole=False)
        copier = draft.copier(visit)
        self._lower(draft, copier, f"torch.{wanted and wanted.dtype}")
        with draft.under(f'with torch.autocast("cuda", enabled={self.is_autocast}):'):
            if added is not None:
                with draft.under(f"with {copier.source(added.items[0].context_expr)}:"):
                    self._call_alone(draft, copier)
            elif isinstance(self._failing, ast.Call) and not visit.node(stop, *visit.edits):
                self._call_alone(draft, copier)
            else:
                draft.operation(copier, stop)

    def _call_alone(self, draft: Draft, copier: Copier) -> None:
        copier.failing = self._same_call(copier.visit)
        draft.heading(copier.visit)
        draft.add(f"{draft.own('result')} = {copier.source(copier.failing)}")

    def _same_call(self, visit: Visit) -> ast.expr:
        """The failing call, in a statement that the rewrite has put into a block."""
        callee = ast.dump(getattr(self._failing, "func", visit.statement))
        for node in ast.walk(visit.statement):
            if isinstance(node, ast.Call) and ast.dump(node.func) == callee:
                return node
        raise Unsliceable("the rewrite leaves nothing of the call that fails")

    def _lower(self, draft: Draft, copier: Copier, dtype: str) -> None:
        visit, half = copier.visit, draft.own("half")
        nodes = [it for it in ast.walk(visit.statement) if isinstance(it, ast.expr)]
        alike = [it for it in nodes if visit.code.segment(it) == self.witness.subject]
        if not alike:
            raise Unsliceable("the tensor in half precision is not in plain sight")
        full = draft.variables.hole(visit, "full", "tensor", Known("tensor", GPU, dtype="float32"))
        move = ".cpu()" if copier.known(alike[0]).place == CPU else ""
        draft.add(f"{half} = lowered({full}, {dtype}){move}")
        copier.swaps |= dict.fromkeys(alike, half)
        for node in nodes:
            if isinstance(node, ast.Attribute) and node.value in alike and node.attr == "dtype":
                copier.swaps[node] = f"{half}.dtype"
            elif isinstance(node, ast.Call) and receiver(node) in alike:
                copier.swaps[node.func] = f"{half}.{getattr(node.func, 'attr', '')}"


class Mixed(Half):
    expected = "same dtype|should be the same|scalar type"
    is_autocast = "False"


class Scaled(OnGpus):
    expected = "unscale FP16 gradients"

    def first(self, draft: Draft) -> None:
        draft.add(f"{draft.own('module')} = Layer().cuda()")

    def check(self, draft: Draft, copier: Copier, node: ast.expr) -> None:
        stop = self.witness.stops[-1]
        cast = copier.visit.version.old.text[stop.span.start : stop.span.end]
        is_kept = copier.visit.code.segment(node) == cast
        if is_kept:
            draft.add(on_stand_in(copier, node, draft.own("module")))

    def finish(self, draft: Draft) -> None:
        draft.add(f"step_with_scaler({draft.own('module')})")
