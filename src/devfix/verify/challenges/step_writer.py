"""Writes one step of a challenge that is not on the bug's route."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from devfix.data.code import dotted_text
from devfix.libraries import aliasing
from devfix.verify.challenges.paths import parse_path
from devfix.verify.challenges.statement_uses import StatementUses, is_named, mentions
from devfix.verify.snippets.writer import SnippetWriter
from devfix.verify.source import binding
from devfix.verify.source.statements import header
from devfix.verify.source.visits import Visit

if TYPE_CHECKING:
    from devfix.verify.challenges.script import Script


@dataclass(frozen=True)
class Exposure:
    """A value that leaves the snippet's sight."""

    kind: Literal["moved", "source", "held"]
    # The index of its step, and a sentence that says where it goes.
    step: int
    reason: str


class StepWriter:
    def __init__(self, script: Script, writer: SnippetWriter, at: int, observed: set[str]) -> None:
        self._script = script
        self._writer = writer
        self._at = at
        self._step = script.path.steps[at]
        self._observed = observed
        self._count = 0

    def write(self, visit: Visit) -> None:
        step, writer = self._step, self._writer
        copier = writer.copier(visit)
        if self._script.path.updated and step.action in ("run", "observe"):
            self._watch_sources(visit)
        if step.action == "define":
            write = writer.compound if isinstance(visit.statement, ast.If) else writer.write
            write(copier)
        elif step.action == "clash":
            writer.operation(copier, visit.stops[-1])
            self._observed.add(writer.own_variable("result"))
        elif step.action == "module":
            self._module_operation(visit)
        elif step.action == "run" and not isinstance(visit.statement, ast.Expr):
            writer.write(copier)
            for name in sorted(binding.assigned_names(visit.statement) - step.moved - step.sources):
                if not visit.is_changed or self._script.witness.scenario == "operation":
                    self._keep("seen", copier.source(parse_path(name)))
        else:
            writer.heading(visit)
            self._observe(visit)

    def hold(self, name: str) -> None:
        visit = self._step.visit
        reason = (
            f"`{name}` is updated in place or handed on, and after the rewrite at {visit.where} "
            "its other holders may not see that"
        )
        source = self._writer.copier(visit).source(parse_path(name), "tensor")
        self._script.exposures[self._keep("held", source)] = Exposure("held", self._at, reason)

    def _watch_sources(self, visit: Visit) -> None:
        for name in sorted(self._step.sources - self._step.moved):
            if is_named(visit.statement, frozenset({name})):
                reason = f"`{name}` is read at {visit.where}, and may now miss an update in place"
                kept = self._keep(
                    "held", self._writer.copier(visit).source(parse_path(name), "tensor")
                )
                self._script.exposures[kept] = Exposure("held", self._at, reason)

    def _observe(self, visit: Visit) -> None:
        step, copier = self._step, self._writer.copier(visit)
        tracked = step.moved | step.sources
        if step.exposes_all:
            for name in sorted(step.moved):
                self._expose(visit, parse_path(name), f"`{name}` {step.destination}")
            return
        uses = StatementUses(visit, tracked, self._script.vocabulary)
        statement, handed = visit.statement, list(uses.handed)
        if isinstance(statement, ast.Return):
            handed += [(it, step.destination or "is returned") for it in uses.computed]
            for node in () if step.destination else uses.shown:
                self._keep("seen", copier.source(node))
        elif step.destination:
            named = [it for part in header(statement) for it in mentions(part, tracked)]
            handed = [
                (it, step.destination) for it in {dotted_text(it): it for it in named}.values()
            ]
        elif handed:
            destination = "is used in a statement that cannot be run"
            handed += [(it, destination) for p in uses.computed for it in mentions(p, step.moved)]
        else:
            for node in (*uses.shown, *uses.computed):
                self._keep("seen", copier.source(node))
            for node in uses.converted:
                self._keep("seen", f"np.asarray({copier.source(node)})")
        for node, destination in handed:
            where = "" if " at " in destination else f" at {visit.where}"
            self._expose(visit, node, f"`{ast.unparse(node)[:40]}` {destination}{where}")

    def _expose(self, visit: Visit, node: ast.expr, reason: str) -> None:
        is_moved = visit.is_changed or any(mentions(node, self._step.moved))
        name = self._keep("handed", self._writer.copier(visit).source(node, "tensor"))
        reason += ", where a proof cannot follow it"
        self._script.exposures[name] = Exposure("moved" if is_moved else "source", self._at, reason)

    def _module_operation(self, visit: Visit) -> None:
        """The operation, on the module that registers the buffer, and then the buffer itself."""
        step, writer = self._step, self._writer
        assert step.call and step.registration and isinstance(step.call.func, ast.Attribute)
        home, method = writer.copier(step.registration), step.call.func.attr
        (buffer,) = step.moved
        module = home.source(parse_path(buffer.rpartition(".")[0]), "module")
        copier, statement = writer.copier(step.visit), step.visit.statement
        writer.heading(visit)
        if method in aliasing.MODULE_CASTS:
            given = [*step.call.args, *(it.value for it in step.call.keywords if it.arg == "dtype")]
            spelt = [it for it in given if copier.qualified(it).startswith("torch.")]
            # A dtype that is not spelt out may be any.
            dtype = copier.source(spelt[-1]) if spelt else "torch.float16" if given else ""
            if spelt or not given:
                writer.add(f"{module}.{method}({dtype})")
            else:
                writer.add(f"{module}.to({dtype})")
                self._note(
                    visit, f"`{buffer}` is cast with its module", home.source(parse_path(buffer))
                )
                return
        else:
            if (
                isinstance(statement, ast.For)
                and statement.iter is step.call
                and not step.destination
            ):
                copier.swaps[step.call] = f"{module}.{method}()"
                writer.compound(copier)
            count = f"len(list({module}.buffers()))"
            self._note(visit, f"`{buffer}` joins the buffers that are walked", count)
        self._keep("seen", home.source(parse_path(buffer)))

    def _note(self, visit: Visit, what: str, source: str) -> None:
        reason = f"{what} at {visit.where}"
        self._script.exposures[self._keep("handed", source)] = Exposure("moved", self._at, reason)

    def _keep(self, stem: str, source: str) -> str:
        self._count += 1
        name = self._writer.own_variable(
            f"{stem}_{self._at + 1}" + f"_{self._count}" * (self._count > 1)
        )
        self._writer.add(f"{name} = {source}")
        self._observed.add(name)
        return name
