"""An optimizer's state that its module's move leaves behind."""

from __future__ import annotations

import ast
import re
from dataclasses import replace

from devfix.data.code import dotted_names
from devfix.data.known import CPU
from devfix.verify.scenarios.operation import Operation
from devfix.verify.snippets.draft import Draft
from devfix.verify.snippets.expressions import Copier
from devfix.verify.source.route import Unsliceable, Visit


class Resume(Operation):
    """An optimizer gets state, its module moves, and it steps with another gradient."""

    def write(self, draft: Draft, visits: list[Visit]) -> None:
        draft.variables.follows_moves = False
        if draft.variant == "baseline":
            self._module = _moved_module(draft, visits)
        self._optimizer: str | None = None
        for visit, following in zip(visits, [*visits[1:], None], strict=True):
            events = {stop.event for stop in visit.stops}
            if "restored" in events:
                self._restore(draft, draft.copier(visit))
            elif visit.event == "fails" and not visit.edits:
                draft.heading(visit)
            else:
                self._construct(draft, copier := draft.copier(visit))
                draft.write(copier, following)
        if self._optimizer is None:
            raise Unsliceable("the optimizer's state is not made in a statement that can be copied")
        draft.fails_from = len(draft.lines) + 1
        draft.add(f"give_gradients({self._optimizer}, -0.5)\n{self._optimizer}.step()")
        moved = f"next({self._parameters(draft)}).device.type == gpu.type"
        draft.assertion(moved, "the module is no longer moved")

    def _parameters(self, draft: Draft) -> str:
        return f"{draft.variables.load(*self._module, 'module')}.parameters()"

    def _construct(self, draft: Draft, copier: Copier) -> None:
        """An optimizer that the statement builds gets the parameters of the module that moves."""
        for node in ast.walk(copier.visit.statement):
            if isinstance(node, ast.Call) and (copier.target(node.func) or "").startswith(
                "torch.optim."
            ):
                given = [*node.args[:1], *(it.value for it in node.keywords if it.arg == "params")]
                if given and not re.fullmatch(r"[\w.]+\.parameters\(\)", ast.unparse(given[0])):
                    copier.swaps[given[0]] = self._parameters(draft)

    def _restore(self, draft: Draft, copier: Copier) -> None:
        visit = copier.visit
        call = visit.node(next(stop for stop in visit.stops if stop.event == "restored"))
        if not isinstance(call, ast.Call):
            return
        if copier.target(call.func) and isinstance(visit.statement, ast.Assign):
            self._construct(draft, copier)  # Adagrad makes its state as it is built
            draft.write(copier)
            self._optimizer = copier.source(visit.statement.targets[0])
            return
        receiver = getattr(call.func, "value", call.func)
        known, parts = copier.known(receiver), dotted_names(receiver)
        if parts and (draft.variables.is_made(visit, parts) or draft.variables.has(known)):
            self._optimizer = copier.source(receiver)
        else:
            name = (
                known.name if known.name in draft.namespace.vocabulary.names else "torch.optim.Adam"
            )
            momentum = ", momentum=0.9" * (name == "torch.optim.SGD")
            parameters = self._parameters(draft)
            self._optimizer = (
                draft.variables.store(visit, parts, known) if parts else draft.own("optimizer")
            )
            draft.add(f"{self._optimizer} = {name}({parameters}{momentum})")
        if getattr(call.func, "attr", None) == "load_state_dict":
            for state in (*call.args, *(it.value for it in call.keywords)):
                copier.swaps[state] = f"trained_state({self._optimizer})"
            draft.write(copier)
        else:
            draft.heading(visit)
            draft.add(f"give_gradients({self._optimizer}, 1.0)\n{self._optimizer}.step()")


def _moved_module(draft: Draft, visits: list[Visit]) -> tuple[Visit, list[str]]:
    """The path of the module that moves too late. Its stand-in starts on the CPU."""
    for visit in visits:
        for stop in visit.stops:
            move = visit.node(stop) if stop.event == "moved" else None
            for parts in filter(None, map(dotted_names, ast.walk(move))) if move else ():
                if visit.known(".".join(parts)).kind == "module":
                    part = draft.namespace.parts[draft.variables.load(visit, parts, "module")]
                    part.known = replace(part.known, place=CPU)
                    return visit, parts
    raise Unsliceable("the module that moves has no plain name")
