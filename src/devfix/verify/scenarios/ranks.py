"""Statements of a job, as one of its ranks runs them. NCCL is there as a group of one."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import callee_name, passed
from devfix.data.known import Known
from devfix.verify.scenarios.operation import ASSERTION, DEVICE_ERROR, Operation
from devfix.verify.snippets.draft import Draft
from devfix.verify.snippets.expressions import Copier
from devfix.verify.source.route import Unsliceable, Visit


def on_stand_in(copier: Copier, call: ast.expr, stand_in: str) -> str:
    """The user's call of a method, on another receiver."""
    assert isinstance(call, ast.Call)
    given = [copier.source(it) for it in call.args]
    given += [f"{it.arg}={copier.source(it.value)}" for it in call.keywords if it.arg]
    return f"{stand_in}.{callee_name(call)}({', '.join(given)})"


class OnGpus(Operation):
    """The statements have no meaning on the CPU, so there they are passed over."""

    def write(self, draft: Draft, visits: list[Visit]) -> None:
        numbers = {text: Known("constant", value=number) for text, number in self.witness.numbers}
        last = self.witness.stops[-1]
        failing = [it for it in visits if any(stop is last for stop in it.stops)]
        with draft.under("if torch.cuda.is_available():"):
            self.first(draft)
            for visit in visits:
                visit.assumed = numbers
                if visit not in failing and (visit.event != "entered" or visit.is_changed):
                    draft.write(draft.copier(visit))
            for visit in failing:
                node = visit.node(last, *visit.edits) or visit.node(last)
                if node is None:
                    raise Unsliceable("what fails is no expression")
                draft.heading(visit)
                self.check(draft, draft.copier(visit), node)
            self.finish(draft)

    def first(self, draft: Draft) -> None:
        pass

    def check(self, draft: Draft, copier: Copier, node: ast.expr) -> None:
        raise NotImplementedError

    def finish(self, draft: Draft) -> None:
        pass


class OwnGpu(OnGpus):
    expected = ASSERTION

    def first(self, draft: Draft) -> None:
        if self.witness.stops[0].event != "entered":
            draft.add("torch.cuda.set_device(1)")

    def check(self, draft: Draft, copier: Copier, node: ast.expr) -> None:
        if callee_name(node) == "cuda":
            source = on_stand_in(copier, node, "torch.zeros(1)")
        else:
            device = copier.source(node) if isinstance(node, ast.Constant) else '"cuda"'
            source = f"torch.zeros(1, device={device})"
        draft.add(f"{draft.own('result')} = {source}")
        draft.assertion(f"{draft.own('result')}.device.index == 1", "rank 1 is on rank 0's GPU")


class GpuNumber(OnGpus):
    def check(self, draft: Draft, copier: Copier, node: ast.expr) -> None:
        for inner in ast.walk(node):
            if (
                isinstance(inner, ast.expr)
                and copier.visit.code.segment(inner) in copier.visit.assumed
            ):
                copier.swaps[inner] = str(copier.known(inner).value)
        device = f'torch.device("cuda", {copier.source(node, "int")})'
        draft.add(f"{draft.own('result')} = torch.zeros(1, device={device})")
        draft.assertion(f"{draft.own('result')}.device.index == 1", "it is not the rank's GPU")


class Contiguous(OnGpus):
    expected = "must be contiguous"

    def check(self, draft: Draft, copier: Copier, node: ast.expr) -> None:
        copier.trail.stand_in_fails = True
        source = copier.source(node, "tensor")
        draft.add("alone_in_a_job()")
        draft.add(f"torch.distributed.broadcast({source}.detach(), 0)")


class Wrapped(OnGpus):
    expected = DEVICE_ERROR + "|device_ids and output_device"

    def first(self, draft: Draft) -> None:
        # A move that the snippet holds is what decides where the module is.
        draft.variables.follows_moves = len(self.witness.stops) == 1

    def check(self, draft: Draft, copier: Copier, node: ast.expr) -> None:
        module, listed = passed(node, 0, "module"), passed(node, 1, "device_ids")
        if module is None:
            raise Unsliceable("the module is not passed in plain sight")
        given = [copier.source(module, "module"), "[1]" if listed else "None"]
        draft.add("alone_in_a_job()")
        wrapper = f"nn.parallel.DistributedDataParallel({', '.join(given)})"
        draft.add(f"{draft.own('wrapper')} = {wrapper}")
        if listed:
            weight = f"next({draft.own('wrapper')}.parameters())"
            draft.add(f"{weight}.sum()[None] + torch.ones(2, device=1)  # an input goes to its GPU")
