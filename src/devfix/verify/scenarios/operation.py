"""The plain scenario, in which the last statement raises a device error."""

from __future__ import annotations

import ast

from devfix.data.code import dotted_names
from devfix.data.findings import Witness
from devfix.libraries.pytorch import MOVE_METHODS
from devfix.verify.errors import ASSERTION, DEVICE_ERROR, NoSnippet
from devfix.verify.snippets.expressions import Copier
from devfix.verify.snippets.writer import SnippetWriter
from devfix.verify.source import binding
from devfix.verify.source.visits import Visit
from devfix.verify.standins.options import is_wrapper

# Kinds of value that have no `.to`.
_UNMOVABLE = ("sequence", "mapping", "state", "array", "optimizer")


class FailingOperation:
    """The last stop raises a device error. The other scenarios build on this one.

    `write` is called for the baseline first, so it can note there what the other two bodies need.
    """

    # A regular expression for the error with which the bug shows.
    expected = DEVICE_ERROR

    def __init__(self, witness: Witness) -> None:
        self.witness = witness
        self.changes = set(witness.changes)
        self._uncalled_query: str | None = None
        self._wanted_device: str | None = None

    def write(self, writer: SnippetWriter, visits: list[Visit]) -> None:
        last, failed = self.witness.stops[-1], False
        for visit, following in zip(visits, [*visits[1:], None], strict=True):
            copier = writer.copier(visit)
            if visit.has_stop(last):
                self.write_last(writer, copier)
                failed = True
            elif failed and visit.edits:
                writer.further_use(copier)
            else:
                writer.write(copier, following)

    def write_last(self, writer: SnippetWriter, copier: Copier) -> None:
        visit, stop = copier.visit, self.witness.stops[-1]
        node = visit.node(stop)
        attribute = node.func if isinstance(node, ast.Call) else node
        if writer.variant != "after" and node and isinstance(attribute, ast.Attribute):
            # These fail on any machine, so the baseline is what they are meant to do.
            receiver = copier.known(attribute.value)
            if attribute.attr in MOVE_METHODS and receiver.kind in _UNMOVABLE:
                self.expected = f"AttributeError: .* no attribute '{attribute.attr}'"
                if writer.variant == "baseline":
                    copier.swaps[node] = attribute.value
            elif is_wrapper(receiver) and attribute.attr not in writer.namespace.vocabulary.module:
                self.expected = "AttributeError: 'DataParallel' object has no attribute"
                if parts := dotted_names(attribute.value):
                    inner = writer.variables.load(
                        visit, [*parts, "module", attribute.attr], "module"
                    )
                    if writer.variant == "baseline":
                        copier.swaps[attribute] = inner
        if isinstance(node, ast.Attribute | ast.Name) and writer.variant == "baseline":
            target = copier.qualified(node)
            self._uncalled_query = copier.source(node) if target.endswith(".is_available") else None
        self._complete_lists(writer, copier, node)
        writer.variables.move_holders()
        writer.operation(copier, stop)
        if writer.variant == "baseline":
            self._wanted_device = self._device_given_to_factory(copier, node)
        if self._wanted_device:
            there = f"torch.empty(0, device={self._wanted_device}).device"
            writer.assertion(
                f"{writer.own_variable('result')}.device == {there}", "it is on another device"
            )
        if self._uncalled_query:
            # An uncalled function is true on every machine, and that raises nothing by itself.
            self.expected = ASSERTION
            self.changes.add("format")
            writer.assertion(
                f"bool({writer.own_variable('result')}) == {self._uncalled_query}()",
                "it is always true",
            )

    def _device_given_to_factory(self, copier: Copier, node: ast.expr | None) -> str | None:
        """The variable that a failing factory takes its device from: the result belongs there."""
        if not (
            isinstance(node, ast.Call) and self.witness.machine and len(self.witness.stops) == 1
        ):
            return None
        given = [it.value for it in node.keywords if it.arg == "device" and dotted_names(it.value)]
        is_factory = copier.qualified(node.func).startswith("torch.")
        alone = copier.visit.node(self.witness.stops[0], *copier.visit.edits) is node
        return copier.source(given[0], "device") if given and is_factory and alone else None

    def _complete_lists(self, writer: SnippetWriter, copier: Copier, node: ast.expr | None) -> None:
        """Give a list of CPU tensors the GPU tensor that statements outside the snippet add."""
        fellow = self.witness.fellow
        if fellow is None or fellow.kind != "tensor" or node is None:
            return
        for name in sorted(binding.names_in(node)):
            if copier.visit.known(name).name == "list" and copier.is_followed(ast.Name(name)):
                items = writer.variables.load(copier.visit, [name], "empty")
                item = writer.variables.stand_in(copier.visit, f"{name}_item", "tensor", fellow)
                writer.add(f"{items}.append({item})")

    def subject(self, writer: SnippetWriter, visit: Visit) -> str:
        parts = dotted_names(ast.parse(self.witness.subject or "...", mode="eval").body)
        if parts is None:
            raise NoSnippet("the value to check has no plain name")
        return writer.variables.load(visit, parts, "tensor")
