"""Datasets that hand GPU tensors to a loader."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from devfix.data.findings import Stop
from devfix.data.known import CPU, UNKNOWN, Known
from devfix.verify.errors import ASSERTION, NoSnippet
from devfix.verify.scenarios.operation import FailingOperation
from devfix.verify.snippets.expressions import Copier
from devfix.verify.snippets.writer import SnippetWriter
from devfix.verify.source import binding
from devfix.verify.source.visits import Visit
from devfix.verify.standins.options import GPU


class DatasetSamples(FailingOperation):
    """A dataset's samples must be on the CPU, and each batch must reach the GPU all the same."""

    expected = ASSERTION

    def write(self, writer: SnippetWriter, visits: list[Visit]) -> None:
        batches: list[str] = []
        for visit in visits:
            copier = writer.copier(visit)
            if moves := [stop for stop in visit.stops if stop.event == "moved"]:
                for stop in moves:
                    self._sample(writer, copier, stop)
            elif visit.event == "batch" and not visit.edits:
                self._check(writer, batches)
                batches = [
                    path for stop in visit.stops for path in self._batch(writer, visit, stop)
                ]
            else:
                writer.write(copier)
        self._check(writer, batches)

    def _sample(self, writer: SnippetWriter, copier: Copier, stop: Stop) -> None:
        visit = copier.visit
        _, start, end = visit.version.forward(stop.span)
        inside = [edit for edit in visit.edits if start <= edit.start <= end]
        node = visit.node(stop, *inside)
        if node is None:
            raise NoSnippet("the dataset's move is no expression")
        writer.heading(visit)
        source = copier.source(node, "tensor")
        for variable in writer.namespace.free.values():
            if variable.known.place is None and "tensor" in variable.roles:
                variable.known = replace(
                    variable.known, place=CPU
                )  # data is read into the CPU's memory
        writer.add(f"{writer.own_variable('sample')} = {source}")
        writer.assertion(
            f'{writer.own_variable("sample")}.device.type == "cpu"', "a sample is on the GPU"
        )

    def _batch(self, writer: SnippetWriter, visit: Visit, stop: Stop) -> Iterator[str]:
        """The loop's variables that held GPU tensors, which now come from the loader on the CPU."""
        target = visit.node(stop)
        for name in sorted(binding.names_in(target)) if target else ():
            known = visit.known(name)
            known = Known("tensor", GPU) if known == UNKNOWN else known
            if known == _on_cpu(known) and known.kind != "tensor":
                continue
            source = writer.variables.stand_in(
                visit, f"{name}_from_loader", "tensor", _on_cpu(known)
            )
            path = writer.variables.store(visit, [name], UNKNOWN)
            writer.add(f"{path} = {source}")
            yield path

    def _check(self, writer: SnippetWriter, batches: list[str]) -> None:
        for path in batches:
            moved = f"any(it.device == gpu for it in contents_of({path}) if torch.is_tensor(it))"
            writer.assertion(moved, "the batch is no longer on the GPU")


def _on_cpu(known: Known) -> Known:
    items = {key: _on_cpu(item) for key, item in known.items.items()}
    return replace(known, place=known.place and CPU, items=items)
