"""A method that runs in one of the copies that `DataParallel` makes of its module."""

from __future__ import annotations

from devfix.verify.scenarios.operation import FailingOperation
from devfix.verify.snippets.expressions import Copier
from devfix.verify.snippets.writer import SnippetWriter


class DataParallelReplica(FailingOperation):
    expected = "^StopIteration"

    def write_last(self, writer: SnippetWriter, copier: Copier) -> None:
        module = writer.variables.load(copier.visit, ["self"], "module")
        if writer.variant != "baseline":
            replica = f"torch.nn.parallel.replicate({module}.cuda(), [0, 1])[0]"
            writer.add(f"{module} = {replica} if torch.cuda.device_count() > 1 else {module}")
        super().write_last(writer, copier)
