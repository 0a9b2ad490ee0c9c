"""Bugs that raise nothing, whose snippets end in an assertion."""

from __future__ import annotations

from dataclasses import replace

from devfix.verify.scenarios.operation import ASSERTION, Operation
from devfix.verify.snippets.draft import Draft
from devfix.verify.source.route import Unsliceable, Visit


class Placed(Operation):
    """A move's result is dropped, and nothing fails."""

    expected = ASSERTION

    def write(self, draft: Draft, visits: list[Visit]) -> None:
        stop = self.witness.stops[0]
        first = next(visit for visit in visits if any(stop is it for it in visit.stops))
        if draft.variant == "baseline":
            self._move = self._dropped(draft, first)
        for visit in visits:
            if visit is first:
                draft.add(f"{draft.own('wanted')} = {self._move}")
            draft.write(draft.copier(visit))
        subject, wanted = self.subject(draft, first), draft.own("wanted")
        draft.assertion(
            f"({subject}.device, {subject}.dtype) == ({wanted}.device, {wanted}.dtype)",
            f"{self.witness.subject} was not moved",
        )

    def _dropped(self, draft: Draft, visit: Visit) -> str:
        move = visit.node(self.witness.stops[0])
        if move is None:
            raise Unsliceable("the dropped move is no expression")
        source = draft.copier(visit).source(move)
        part = draft.namespace.parts.get(self.subject(draft, visit))
        # Where it starts is the caller's choice: search for one from which the move does something.
        if part and (part.known.place is None or part.known.place.kind == "caller"):
            part.known = replace(part.known, kind="tensor", place=None)
        return source


class Trained(Operation):
    """A trainable tensor is moved, which leaves a copy that is not trained."""

    expected = ASSERTION + "|non-leaf Tensor|as parameter"

    def write(self, draft: Draft, visits: list[Visit]) -> None:
        visits = [
            visit
            for visit in visits
            if visit.event != "fails" or visit.edits or len(visit.stops) > 1
        ]
        for visit, following in zip(visits, [*visits[1:], None], strict=True):
            draft.write(draft.copier(visit), following)
        subject = self.subject(draft, visits[-1])
        draft.assertion(f"{subject}.is_leaf and {subject}.requires_grad", "it is not a leaf")
        draft.assertion(f"{subject}.device.type == gpu.type", "it is no longer moved")
        owner = subject.rpartition(".")[0]
        if owner in draft.namespace.parts and draft.namespace.parts[owner].is_module:
            registered = f"any(p is {subject} for p in {owner}.parameters())"
            draft.assertion(registered, "it is not among the module's parameters")
