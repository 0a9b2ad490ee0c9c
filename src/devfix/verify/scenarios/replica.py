"""A method that runs in one of the copies that `DataParallel` makes of its module."""

from __future__ import annotations

from devfix.verify.scenarios.operation import Operation
from devfix.verify.snippets.draft import Draft
from devfix.verify.snippets.expressions import Copier


class Replica(Operation):
    expected = "^StopIteration"

    def last(self, draft: Draft, copier: Copier) -> None:
        module = draft.variables.load(copier.visit, ["self"], "module")
        if draft.variant != "baseline":
            replica = f"torch.nn.parallel.replicate({module}.cuda(), [0, 1])[0]"
            draft.add(f"{module} = {replica} if torch.cuda.device_count() > 1 else {module}")
        super().last(draft, copier)
