"""Datasets that hand GPU tensors to a loader."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from devfix.data.findings import Stop
from devfix.data.known import CPU, UNKNOWN, Known
from devfix.verify.scenarios.operation import ASSERTION, Operation
from devfix.verify.snippets.draft import Draft
from devfix.verify.snippets.expressions import Copier
from devfix.verify.source import binding
from devfix.verify.source.route import Unsliceable, Visit
from devfix.verify.standins.options import GPU


class Loader(Operation):
    """A dataset's samples must be on the CPU, and each batch must reach the GPU all the same."""

    expected = ASSERTION

    def write(self, draft: Draft, visits: list[Visit]) -> None:
        batches: list[str] = []
        for visit in visits:
            copier = draft.copier(visit)
            if moves := [stop for stop in visit.stops if stop.event == "moved"]:
                for stop in moves:
                    self._sample(draft, copier, stop)
            elif visit.event == "batch" and not visit.edits:
                self._check(draft, batches)
                batches = [path for stop in visit.stops for path in self._batch(draft, visit, stop)]
            else:
                draft.write(copier)
        self._check(draft, batches)

    def _sample(self, draft: Draft, copier: Copier, stop: Stop) -> None:
        visit = copier.visit
        _, start, end = visit.version.forward(stop.span)
        inside = [edit for edit in visit.edits if start <= edit.start <= end]
        node = visit.node(stop, *inside)
        if node is None:
            raise Unsliceable("the dataset's move is no expression")
        draft.heading(visit)
        source = copier.source(node, "tensor")
        for part in draft.namespace.parts.values():
            if part.known.place is None and "tensor" in part.roles:
                part.known = replace(part.known, place=CPU)  # data is read into the CPU's memory
        draft.add(f"{draft.own('sample')} = {source}")
        draft.assertion(f'{draft.own("sample")}.device.type == "cpu"', "a sample is on the GPU")

    def _batch(self, draft: Draft, visit: Visit, stop: Stop) -> Iterator[str]:
        """The loop's variables that held GPU tensors, which now come from the loader on the CPU."""
        target = visit.node(stop)
        for name in sorted(binding.names_in(target)) if target else ():
            known = visit.known(name)
            known = Known("tensor", GPU) if known == UNKNOWN else known
            if known == _on_cpu(known) and known.kind != "tensor":
                continue
            source = draft.variables.hole(visit, f"{name}_from_loader", "tensor", _on_cpu(known))
            path = draft.variables.store(visit, [name], UNKNOWN)
            draft.add(f"{path} = {source}")
            yield path

    def _check(self, draft: Draft, batches: list[str]) -> None:
        for path in batches:
            moved = f"any(it.device == gpu for it in contents_of({path}) if torch.is_tensor(it))"
            draft.assertion(moved, "the batch is no longer on the GPU")


def _on_cpu(known: Known) -> Known:
    items = {key: _on_cpu(item) for key, item in known.items.items()}
    return replace(known, place=known.place and CPU, items=items)
