"""An optimizer's state that its module's move leaves behind."""

from __future__ import annotations

import ast
import re
from dataclasses import replace

from devfix.data.code import dotted_names
from devfix.data.known import CPU
from devfix.verify.errors import NoSnippet
from devfix.verify.scenarios.operation import FailingOperation
from devfix.verify.snippets.expressions import Copier
from devfix.verify.snippets.writer import SnippetWriter
from devfix.verify.source.visits import Visit


class ResumedOptimizer(FailingOperation):
    """An optimizer gets state, its module moves, and it steps with another gradient."""

    def write(self, writer: SnippetWriter, visits: list[Visit]) -> None:
        writer.variables.follows_moves = False
        if writer.variant == "baseline":
            self._module = _moved_module(writer, visits)
        self._optimizer: str | None = None
        for visit, following in zip(visits, [*visits[1:], None], strict=True):
            events = {stop.event for stop in visit.stops}
            if "restored" in events:
                self._restore(writer, writer.copier(visit))
            elif visit.event == "fails" and not visit.edits:
                writer.heading(visit)
            else:
                self._construct(writer, copier := writer.copier(visit))
                writer.write(copier, following)
        if self._optimizer is None:
            raise NoSnippet("the optimizer's state is not made in a statement that can be copied")
        writer.fails_from = len(writer.lines) + 1
        writer.add(f"give_gradients({self._optimizer}, -0.5)\n{self._optimizer}.step()")
        moved = f"next({self._parameters(writer)}).device.type == gpu.type"
        writer.assertion(moved, "the module is no longer moved")

    def _parameters(self, writer: SnippetWriter) -> str:
        return f"{writer.variables.load(*self._module, 'module')}.parameters()"

    def _construct(self, writer: SnippetWriter, copier: Copier) -> None:
        """An optimizer that the statement builds gets the parameters of the module that moves."""
        for node in ast.walk(copier.visit.statement):
            if isinstance(node, ast.Call) and copier.qualified(node.func).startswith(
                "torch.optim."
            ):
                given = [*node.args[:1], *(it.value for it in node.keywords if it.arg == "params")]
                if given and not re.fullmatch(r"[\w.]+\.parameters\(\)", ast.unparse(given[0])):
                    copier.swaps[given[0]] = self._parameters(writer)

    def _restore(self, writer: SnippetWriter, copier: Copier) -> None:
        visit = copier.visit
        call = visit.node(next(stop for stop in visit.stops if stop.event == "restored"))
        if not isinstance(call, ast.Call):
            return
        if copier.qualified(call.func) and isinstance(visit.statement, ast.Assign):
            self._construct(writer, copier)  # Adagrad makes its state as it is built
            writer.write(copier)
            self._optimizer = copier.source(visit.statement.targets[0])
            return
        receiver = getattr(call.func, "value", call.func)
        known, parts = copier.known(receiver), dotted_names(receiver)
        if parts and (writer.variables.is_made(visit, parts) or writer.variables.has(known)):
            self._optimizer = copier.source(receiver)
        else:
            name = (
                known.name
                if known.name in writer.namespace.vocabulary.names
                else "torch.optim.Adam"
            )
            momentum = ", momentum=0.9" * (name == "torch.optim.SGD")
            parameters = self._parameters(writer)
            self._optimizer = (
                writer.variables.store(visit, parts, known)
                if parts
                else writer.own_variable("optimizer")
            )
            writer.add(f"{self._optimizer} = {name}({parameters}{momentum})")
        if getattr(call.func, "attr", None) == "load_state_dict":
            for state in (*call.args, *(it.value for it in call.keywords)):
                copier.swaps[state] = f"trained_state({self._optimizer})"
            writer.write(copier)
        else:
            writer.heading(visit)
            writer.add(f"give_gradients({self._optimizer}, 1.0)\n{self._optimizer}.step()")


def _moved_module(writer: SnippetWriter, visits: list[Visit]) -> tuple[Visit, list[str]]:
    """The path of the module that moves too late. Its stand-in starts on the CPU."""
    for visit in visits:
        for stop in visit.stops:
            move = visit.node(stop) if stop.event == "moved" else None
            for parts in filter(None, map(dotted_names, ast.walk(move))) if move else ():
                if visit.known(".".join(parts)).kind == "module":
                    variable = writer.namespace.free[writer.variables.load(visit, parts, "module")]
                    variable.known = replace(variable.known, place=CPU)
                    return visit, parts
    raise NoSnippet("the module that moves has no plain name")
