"""The base of the scenarios whose statements mean nothing without a GPU."""

from __future__ import annotations

import ast

from devfix.analysis.index.syntax import callee_name
from devfix.data.known import Known
from devfix.verify.errors import NoSnippet
from devfix.verify.scenarios.operation import FailingOperation
from devfix.verify.snippets.expressions import Copier
from devfix.verify.snippets.writer import SnippetWriter
from devfix.verify.source.visits import Visit


class GpuOnly(FailingOperation):
    """The statements have no meaning on the CPU, so there they are passed over."""

    def write(self, writer: SnippetWriter, visits: list[Visit]) -> None:
        numbers = {text: Known("constant", value=number) for text, number in self.witness.numbers}
        last = self.witness.stops[-1]
        failing = [it for it in visits if it.has_stop(last)]
        with writer.under("if torch.cuda.is_available():"):
            self.set_up(writer)
            for visit in visits:
                visit.assumed = numbers
                if visit not in failing and (visit.event != "entered" or visit.is_changed):
                    writer.write(writer.copier(visit))
            for visit in failing:
                node = visit.node(last, *visit.edits) or visit.node(last)
                if node is None:
                    raise NoSnippet("what fails is no expression")
                writer.heading(visit)
                self.check(writer, writer.copier(visit), node)
            self.finish(writer)

    def set_up(self, writer: SnippetWriter) -> None:
        pass

    def check(self, writer: SnippetWriter, copier: Copier, node: ast.expr) -> None:
        raise NotImplementedError

    def finish(self, writer: SnippetWriter) -> None:
        pass


def on_stand_in(copier: Copier, call: ast.expr, stand_in: str) -> str:
    """The user's call of a method, on another receiver."""
    assert isinstance(call, ast.Call)
    if callee_name(call) not in copier.variables.namespace.vocabulary.attributes:
        raise NoSnippet(f"`{callee_name(call)}` is not a method of torch's, so no snippet runs it")
    copier.variables.copied.add(call.func)
    given = [copier.source(it) for it in call.args]
    given += [f"{it.arg}={copier.source(it.value)}" for it in call.keywords if it.arg]
    return f"{stand_in}.{callee_name(call)}({', '.join(given)})"
