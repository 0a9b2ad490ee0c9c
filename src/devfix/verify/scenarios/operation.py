"""The plain scenario, in which the last statement raises a device error."""

from __future__ import annotations

import ast
import re

from devfix.data.code import dotted_names
from devfix.data.findings import Witness
from devfix.libraries import errors
from devfix.verify.snippets.draft import Draft
from devfix.verify.snippets.expressions import Copier
from devfix.verify.source import binding
from devfix.verify.source.route import Unsliceable, Visit
from devfix.verify.standins.options import is_wrapper

NEEDS_CPU = "|".join(map(re.escape, errors.NEEDS_CPU))
# A snippet does nothing else that these looser words could be about.
_LOOSER = ("same device", "not available", "CUDA error", "must not be negative")
DEVICE_ERROR = "|".join(map(re.escape, (*errors.DEVICE_ERRORS, *_LOOSER)))
ASSERTION = "^AssertionError: (?!Torch not compiled|Invalid device id)"


class Operation:
    """The last stop raises a device error."""

    expected = DEVICE_ERROR

    def __init__(self, witness: Witness) -> None:
        self.witness = witness
        self.changes = set(witness.changes)
        self._query: str | None = None
        self._asked: str | None = None

    def write(self, draft: Draft, visits: list[Visit]) -> None:
        last, failed = self.witness.stops[-1], False
        for visit, following in zip(visits, [*visits[1:], None], strict=True):
            copier = draft.copier(visit)
            if any(stop is last for stop in visit.stops):
                self.last(draft, copier)
                failed = True
            elif failed and visit.edits:
                draft.aside(copier)
            else:
                draft.write(copier, following)

    def last(self, draft: Draft, copier: Copier) -> None:
        visit, stop = copier.visit, self.witness.stops[-1]
        node = visit.node(stop)
        attribute = node.func if isinstance(node, ast.Call) else node
        if draft.variant != "after" and node and isinstance(attribute, ast.Attribute):
            # These fail on any machine, so the baseline is what they are meant to do.
            receiver = copier.known(attribute.value)
            if attribute.attr in ("to", "cuda", "cpu") and receiver.kind in _UNMOVABLE:
                self.expected = f"AttributeError: .* no attribute '{attribute.attr}'"
                if draft.variant == "baseline":
                    copier.swaps[node] = attribute.value
            elif is_wrapper(receiver) and attribute.attr not in draft.namespace.vocabulary.module:
                self.expected = "AttributeError: 'DataParallel' object has no attribute"
                if parts := dotted_names(attribute.value):
                    inner = draft.variables.load(
                        visit, [*parts, "module", attribute.attr], "module"
                    )
                    if draft.variant == "baseline":
                        copier.swaps[attribute] = inner
        if isinstance(node, ast.Attribute | ast.Name) and draft.variant == "baseline":
            target = copier.target(node) or ""
            self._query = copier.source(node) if target.endswith(".is_available") else None
        self._complete_lists(draft, copier, node)
        draft.variables.move_holders()
        draft.operation(copier, stop)
        if draft.variant == "baseline":
            self._asked = self._asked_device(copier, node)
        if self._asked:
            there = f"torch.empty(0, device={self._asked}).device"
            draft.assertion(f"{draft.own('result')}.device == {there}", "it is on another device")
        if self._query:
            # An uncalled function is true on every machine, and that raises nothing by itself.
            self.expected = ASSERTION
            self.changes.add("format")
            draft.assertion(f"bool({draft.own('result')}) == {self._query}()", "it is always true")

    def _asked_device(self, copier: Copier, node: ast.expr | None) -> str | None:
        """The variable that a failing factory takes its device from: the result belongs there."""
        if not (
            isinstance(node, ast.Call) and self.witness.machine and len(self.witness.stops) == 1
        ):
            return None
        given = [it.value for it in node.keywords if it.arg == "device" and dotted_names(it.value)]
        is_factory = (copier.target(node.func) or "").startswith("torch.")
        alone = copier.visit.node(self.witness.stops[0], *copier.visit.edits) is node
        return copier.source(given[0], "device") if given and is_factory and alone else None

    def _complete_lists(self, draft: Draft, copier: Copier, node: ast.expr | None) -> None:
        """Give a list of CPU tensors the GPU tensor that statements outside the snippet add."""
        fellow = self.witness.fellow
        if fellow is None or fellow.kind != "tensor" or node is None:
            return
        for name in sorted(binding.names_in(node)):
            if copier.visit.known(name).name == "list" and copier.is_followed(ast.Name(name)):
                items = draft.variables.load(copier.visit, [name], "empty")
                item = draft.variables.hole(copier.visit, f"{name}_item", "tensor", fellow)
                draft.add(f"{items}.append({item})")

    def subject(self, draft: Draft, visit: Visit) -> str:
        parts = dotted_names(ast.parse(self.witness.subject or "...", mode="eval").body)
        if parts is None:
            raise Unsliceable("the value to check has no plain name")
        return draft.variables.load(visit, parts, "tensor")


_UNMOVABLE = ("sequence", "mapping", "state", "array", "optimizer")
