"""Statements of a job, as one of its ranks runs them. NCCL is there as a group of one."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import callee_name, passed
from devfix.verify.errors import ASSERTION, DEVICE_ERROR, NoSnippet
from devfix.verify.scenarios.gpu_only import GpuOnly, on_stand_in
from devfix.verify.snippets.expressions import Copier
from devfix.verify.snippets.writer import SnippetWriter


class RankOnOwnGpu(GpuOnly):
    expected = ASSERTION

    def set_up(self, writer: SnippetWriter) -> None:
        if self.witness.stops[0].event != "entered":
            writer.add("torch.cuda.set_device(1)")

    def check(self, writer: SnippetWriter, copier: Copier, node: ast.expr) -> None:
        if callee_name(node) == "cuda":
            source = on_stand_in(copier, node, "torch.zeros(1)")
        else:
            # What else can fail is an operation on whichever GPU is the current one.
            is_device = isinstance(node, ast.Constant) or copier.visit.edits
            device = copier.source(node, "device") if is_device else '"cuda"'
            source = f"torch.zeros(1, device={device})"
        writer.add(f"{writer.own_variable('result')} = {source}")
        writer.assertion(
            f"{writer.own_variable('result')}.device.index == 1", "rank 1 is on rank 0's GPU"
        )


class LocalGpuIndex(GpuOnly):
    def check(self, writer: SnippetWriter, copier: Copier, node: ast.expr) -> None:
        for inner in ast.walk(node):
            if (
                isinstance(inner, ast.expr)
                and copier.visit.code.segment(inner) in copier.visit.assumed
            ):
                copier.swaps[inner] = str(copier.known(inner).value)
        device = f'torch.device("cuda", {copier.source(node, "int")})'
        writer.add(f"{writer.own_variable('result')} = torch.zeros(1, device={device})")
        writer.assertion(
            f"{writer.own_variable('result')}.device.index == 1", "it is not the rank's GPU"
        )


class ContiguousInCollective(GpuOnly):
    expected = "must be contiguous"

    def check(self, writer: SnippetWriter, copier: Copier, node: ast.expr) -> None:
        copier.choices.stand_in_fails = True
        source = copier.source(node, "tensor")
        writer.add("alone_in_a_job()")
        writer.add(f"torch.distributed.broadcast({source}.detach(), 0)")


class WrappedInDdp(GpuOnly):
    expected = DEVICE_ERROR + "|device_ids and output_device"

    def set_up(self, writer: SnippetWriter) -> None:
        # A move that the snippet holds is what decides where the module is.
        writer.variables.follows_moves = len(self.witness.stops) == 1

    def check(self, writer: SnippetWriter, copier: Copier, node: ast.expr) -> None:
        module, listed = passed(node, 0, "module"), passed(node, 1, "device_ids")
        if module is None:
            raise NoSnippet("the module is not passed in plain sight")
        given = [copier.source(module, "module"), "[1]" if listed else "None"]
        writer.add("alone_in_a_job()")
        wrapper = f"nn.parallel.DistributedDataParallel({', '.join(given)})"
        writer.add(f"{writer.own_variable('wrapper')} = {wrapper}")
        if listed:
            weight = f"next({writer.own_variable('wrapper')}.parameters())"
            writer.add(
                f"{weight}.sum()[None] + torch.ones(2, device=1)  # an input goes to its GPU"
            )
