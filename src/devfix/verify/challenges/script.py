"""Writes a path out as a job for the worker."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from devfix.cuda.worker.protocol import Challenge, Job, StandIn
from devfix.data.code import dotted_names
from devfix.data.findings import Witness
from devfix.data.known import CPU, Known
from devfix.verify.challenges.other_kinds import VariedValue
from devfix.verify.challenges.paths import Path, Step, parse_path
from devfix.verify.challenges.step_writer import Exposure, StepWriter
from devfix.verify.errors import NoSnippet
from devfix.verify.scenarios import SCENARIOS
from devfix.verify.scenarios.checkpoint import saving
from devfix.verify.snippets.expressions import SharedChoices
from devfix.verify.snippets.namespace import FreeVariable, Namespace, Vocabulary
from devfix.verify.snippets.preamble import preamble
from devfix.verify.snippets.slices import Slice, prepare
from devfix.verify.snippets.writer import SnippetWriter, Variant
from devfix.verify.source import binding
from devfix.verify.source.visits import Visit
from devfix.verify.standins.options import GPU

_VARIANTS: tuple[Variant, ...] = ("baseline", "before", "after")


class UnwritableStep(Exception):
    """A step's statement cannot go in a snippet."""

    def __init__(self, step: Step) -> None:
        self.step = step


@dataclass
class Script:
    """A path, in the original and the rewritten code, with the names that they share."""

    witness: Witness
    cure: Slice
    vocabulary: Vocabulary
    path: Path
    # A value that is to be tried as each of its kinds.
    varied: VariedValue | None = None
    exposures: dict[str, Exposure] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.namespace = Namespace(self.vocabulary, self.witness.machine)
        self._choices = SharedChoices(self.cure.reduced)
        self._scenario = SCENARIOS[self.witness.scenario](self.witness)
        self._starts: dict[str, list[int]] = {}
        self._observed: dict[Variant, set[str]] = {}
        for visits in (self.cure.before, self.cure.after):
            prepare(visits, self.namespace, self._choices)
        for step in self.path.steps:
            self._follow(step)
        if (varied := self.varied) and not dotted_names(parse_path(f"({varied.text})")):
            self._choices.stood_in[varied.visit.frame, varied.text] = _usual_kind(varied)
        self._writers = [self._write_body(variant) for variant in _VARIANTS]
        if not self.witness.machine:
            self._place_for_gpus()
        if self.witness.scenario == "placed":
            self._free_subject()
        # The stand-in of the varied value, unless the snippet has no use for it.
        self.varied_variable = (
            self._variable_at(self.varied.visit, self.varied.text) if self.varied else None
        )
        if self.varied and self.varied_variable:
            self.varied_variable.kinds = self.varied.others

    def explained(self, reason: str) -> str:
        """The worker's reason, with a place for each of the snippet's own variables."""

        def place(found: re.Match[str]) -> str:
            return f"what is computed at {self.path.steps[int(found[1]) - 1].visit.where}"

        return re.sub(r"`?\bseen_(\d+)[^ `]*`?", place, reason)

    def job(
        self, proven_options: dict[str, str], machines: list[int], same_devices: bool = False
    ) -> Job:
        """`proven_options` has the option of each stand-in with which the bug was shown."""
        bodies = ["\n".join(writer.lines) for writer in self._writers]
        stand_ins = self.namespace.stand_ins(bodies[2])
        if self._choices.uses_checkpoint:
            files = [saving(self.witness, self.namespace.keys, it) for it in ("tensor", "state")]
            stand_ins.append(StandIn("", "", files, ["file"] * 2, []))
        lines = [it.before for it in stand_ins]
        varied_line = self.varied_variable and f"{self.varied_variable.path} = "
        at = lines.index(varied_line) if varied_line and varied_line in lines else None
        start = [
            it.options.index(proven_options[it.before])
            if proven_options.get(it.before) in it.options
            else 0
            for it in stand_ins
        ]
        start = [0 if n == at or not stand_ins[n].before else it for n, it in enumerate(start)]
        paths = [
            *self.namespace.free,
            *(it for body in self._writers for it in body.variables.made),
        ]
        text = "\n".join([*bodies, *(option for it in stand_ins for option in it.options)])
        challenge = Challenge(
            machines,
            start,
            self._starts,
            sorted(self._observed["before"] & self._observed["after"] - self.exposures.keys()),
            sorted(self._observed["before"] & self._observed["after"] & self.exposures.keys()),
            same_devices=same_devices,
            updates=self.path.updated,
            union=at,
        )
        return replace(
            self.cure.job,
            header=preamble(text, self.namespace.imports, self.witness.backend),
            stand_ins=stand_ins,
            baseline=bodies[0],
            before=bodies[1],
            after=bodies[2],
            watched=sorted({it.partition(".")[0] for it in paths}),
            challenge=challenge,
        )

    def _variable_at(self, visit: Visit, text: str) -> FreeVariable | None:
        parts = text.split(".")
        root = self.namespace.named((binding.owner(visit, parts[0]), parts[0]))
        stand_in = self.namespace.named((visit.frame, text, "stand-in"))
        return self.namespace.free.get(stand_in or ".".join([root or "", *parts[1:]]))

    def _follow(self, step: Step) -> None:
        if step.action != "route":
            prepare([replace(step.visit, stops=[])], self.namespace, self._choices)
        for path in step.moved | step.sources:
            root, dot, name = path.rpartition(".")
            owner = () if root else binding.owner(step.visit, name)
            self._choices.followed.add((owner, dot + name))

    def _place_for_gpus(self) -> None:
        """With no GPU all is on the CPU. What a device put there is on the GPU if there is one."""
        chooses = any("cuda" in it.code.text for it in self.cure.before)
        for variable in self.namespace.free.values():
            if (place := variable.known.place) == CPU and place:
                if variable.new or (place.source and chooses):
                    variable.known = replace(variable.known, place=GPU)
                elif variable.may_be_on_cpu:
                    variable.known = replace(variable.known, place=None)

    def _free_subject(self) -> None:
        """A dropped move matters only to a caller whose value is not there already."""
        first = self.cure.before[0]
        variable = self._variable_at(first, self.witness.subject or "")
        if variable and (variable.known.place is None or variable.known.place.kind == "caller"):
            variable.known = replace(variable.known, kind="tensor", place=None)
            variable.may_be_on_cpu = True

    def _write_body(self, variant: Variant) -> SnippetWriter:
        writer = SnippetWriter(variant, self.namespace, self._choices, self.cure.before)
        writer.asserts = False
        self._starts[variant], self._observed[variant] = [], set()
        visits = [self._in_variant(step, variant) for step in self.path.steps]
        if varied := self.varied:
            assumed = {varied.text: _usual_kind(varied)}
            visits = [
                replace(it, assumed=assumed) if it and it.frame == varied.visit.frame else it
                for it in visits
            ]
        for at, (step, visit) in enumerate(zip(self.path.steps, visits, strict=True)):
            self._starts[variant].append(len(writer.lines) + 1)
            step_writer = StepWriter(self, writer, at, self._observed[variant])
            try:
                self.namespace.off_route = True
                for name in sorted(step.held):
                    step_writer.hold(name)
                self.namespace.off_route = step.action != "route" and not _is_on_module(step.visit)
                if visit and step.action == "route":
                    following = (it for it in visits[at + 1 :] if it and it.frame != visit.frame)
                    self._route(writer, visit, next(following, None))
                elif visit:
                    with writer.gradients_as_at(visit):
                        step_writer.write(visit)
            except NoSnippet as error:
                raise UnwritableStep(step) from error
        self.namespace.off_route = False
        return writer

    def _route(self, writer: SnippetWriter, visit: Visit, following: Visit | None) -> None:
        last = self.witness.stops[-1]
        if last.event == "fails" and visit.has_stop(last):
            self._scenario.write_last(writer, writer.copier(visit))
            self._observed[writer.variant].add(writer.own_variable("result"))
        else:
            writer.write(writer.copier(visit), following)

    def _in_variant(self, step: Step, variant: Variant) -> Visit | None:
        """The step's statement in the original code; None if the rewrite has added it."""
        visit = step.visit
        if variant == "after":
            return visit
        if step.action == "route" or visit.is_whole_change:
            for old in self.cure.before:
                same_stops = [*map(id, old.stops)] == [*map(id, visit.stops)]
                is_there = (old.frame, old.origin) == (visit.frame, visit.origin)
                if is_there and (old.is_whole_change if visit.is_whole_change else same_stops):
                    return old
        if visit.is_whole_change:
            return None
        return visit.before_rewrite()


def _usual_kind(varied: VariedValue) -> Known:
    """An object is taken for a tensor, so that a kind which lacks an attribute is not given one."""
    is_opaque = varied.usual.kind in ("unknown", "object", "module")
    return Known("tensor", varied.usual.place) if is_opaque else varied.usual


def _is_on_module(visit: Visit) -> bool:
    """In a method of a module that is on a GPU, the inputs are taken to be there too."""
    known = visit.known("self")
    return known.kind == "module" and known.place not in (None, CPU)
