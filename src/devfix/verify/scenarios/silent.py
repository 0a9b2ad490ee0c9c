"""Bugs that raise nothing, whose snippets end in an assertion."""

from __future__ import annotations

from dataclasses import replace

from devfix.verify.errors import ASSERTION, NoSnippet
from devfix.verify.scenarios.operation import FailingOperation
from devfix.verify.snippets.writer import SnippetWriter
from devfix.verify.source.visits import Visit


class DroppedMove(FailingOperation):
    """A move's result is dropped, and nothing fails."""

    expected = ASSERTION

    def write(self, writer: SnippetWriter, visits: list[Visit]) -> None:
        stop = self.witness.stops[0]
        first = next(visit for visit in visits if visit.has_stop(stop))
        if writer.variant == "baseline":
            self._move = self._dropped(writer, first)
        for visit in visits:
            if visit is first:
                writer.add(f"{writer.own_variable('wanted')} = {self._move}")
            writer.write(writer.copier(visit))
        subject, wanted = self.subject(writer, first), writer.own_variable("wanted")
        writer.assertion(
            f"({subject}.device, {subject}.dtype) == ({wanted}.device, {wanted}.dtype)",
            f"{self.witness.subject} was not moved",
        )

    def _dropped(self, writer: SnippetWriter, visit: Visit) -> str:
        move = visit.node(self.witness.stops[0])
        if move is None:
            raise NoSnippet("the dropped move is no expression")
        source = writer.copier(visit).source(move)
        variable = writer.namespace.free.get(self.subject(writer, visit))
        # Where it starts is the caller's choice: search for one from which the move does something.
        if variable and (variable.known.place is None or variable.known.place.kind == "caller"):
            variable.known = replace(variable.known, kind="tensor", place=None)
        return source


class MovedParameter(FailingOperation):
    """A trainable tensor is moved, which leaves a copy that is not trained."""

    expected = ASSERTION + "|non-leaf Tensor|as parameter"

    def write(self, writer: SnippetWriter, visits: list[Visit]) -> None:
        visits = [
            visit
            for visit in visits
            if visit.event != "fails" or visit.edits or len(visit.stops) > 1
        ]
        for visit, following in zip(visits, [*visits[1:], None], strict=True):
            writer.write(writer.copier(visit), following)
        subject = self.subject(writer, visits[-1])
        writer.assertion(f"{subject}.is_leaf and {subject}.requires_grad", "it is not a leaf")
        writer.assertion(f"{subject}.device.type == gpu.type", "it is no longer moved")
        owner = subject.rpartition(".")[0]
        if owner in writer.namespace.free and writer.namespace.free[owner].is_module:
            registered = f"any(p is {subject} for p in {owner}.parameters())"
            writer.assertion(registered, "it is not among the module's parameters")
