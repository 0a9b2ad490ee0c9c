"""Writes a path out as a job for the worker."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field, replace
from typing import Literal

from devfix.cuda.worker.protocol import Challenge, Job, StandIn
from devfix.data.code import dotted_names, dotted_text
from devfix.data.findings import Witness
from devfix.data.known import CPU, Known
from devfix.libraries import aliasing
from devfix.verify.challenges.effects import is_named
from devfix.verify.challenges.kinds import Union
from devfix.verify.challenges.reading import Reading, mentions
from devfix.verify.challenges.steps import Path, Step
from devfix.verify.scenarios import SCENARIOS
from devfix.verify.scenarios.checkpoint import saving
from devfix.verify.snippets.draft import Draft, Variant
from devfix.verify.snippets.expressions import Trail
from devfix.verify.snippets.jobs import Slice, prepare
from devfix.verify.snippets.namespace import Namespace, Part, Vocabulary
from devfix.verify.snippets.preamble import preamble
from devfix.verify.source import binding
from devfix.verify.source.definitions import header
from devfix.verify.source.route import Unsliceable, Visit
from devfix.verify.standins.options import GPU

_VARIANTS: tuple[Variant, ...] = ("baseline", "before", "after")


class Unwritable(Exception):
    """A step's statement cannot go in a snippet."""

    def __init__(self, step: Step) -> None:
        self.step = step


@dataclass(frozen=True)
class Exposure:
    """A value that leaves the snippet's sight."""

    kind: Literal["moved", "source", "held"]
    # The index of its step, and a sentence that says where it goes.
    step: int
    reason: str


@dataclass
class Script:
    """A path, in the original and the rewritten code, with the names that they share."""

    witness: Witness
    cure: Slice
    vocabulary: Vocabulary
    path: Path
    # A value that is to be tried as each of its kinds.
    varied: Union | None = None
    exposures: dict[str, Exposure] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.namespace = Namespace(self.vocabulary, self.witness.machine, lenient=False)
        self._trail = Trail(self.cure.reduced)
        self._scenario = SCENARIOS[self.witness.scenario](self.witness)
        self._starts: dict[str, list[int]] = {}
        self._observed: dict[Variant, set[str]] = {}
        for visits in (self.cure.before, self.cure.after):
            prepare(visits, self.namespace, self._trail)
        for step in self.path.steps:
            self._follow(step)
        if (varied := self.varied) and not dotted_names(_name(f"({varied.text})")):
            self._trail.holes[varied.visit.frame, varied.text] = _plain(varied)
        self._drafts = [self._draft(variant) for variant in _VARIANTS]
        if not self.witness.machine:
            self._place_for_gpus()
        if self.witness.scenario == "placed":
            self._free_subject()
        # The stand-in of the varied value, unless the snippet has no use for it.
        self.union = self._part_at(self.varied.visit, self.varied.text) if self.varied else None
        if self.varied and self.union:
            self.union.kinds = self.varied.others

    def explained(self, reason: str) -> str:
        """The worker's reason, with a place for each of the snippet's own variables."""

        def place(found: re.Match[str]) -> str:
            return f"what is computed at {self.path.steps[int(found[1]) - 1].visit.where}"

        return re.sub(r"`?\bseen_(\d+)[^ `]*`?", place, reason)

    def job(self, proved: dict[str, str], machines: list[int], same_devices: bool = False) -> Job:
        """`proved` has the option of each stand-in with which the bug was shown."""
        bodies = ["\n".join(draft.lines) for draft in self._drafts]
        stand_ins = self.namespace.stand_ins(bodies[2])
        if self._trail.uses_checkpoint:
            files = [saving(self.witness, self.namespace.keys, it) for it in ("tensor", "state")]
            stand_ins.append(StandIn("", "", files, ["file"] * 2, []))
        lines, union = [it.before for it in stand_ins], self.union and f"{self.union.path} = "
        at = lines.index(union) if union and union in lines else None
        start = [
            it.options.index(proved[it.before]) if proved.get(it.before) in it.options else 0
            for it in stand_ins
        ]
        start = [0 if n == at or not stand_ins[n].before else it for n, it in enumerate(start)]
        paths = [*self.namespace.parts, *(it for d in self._drafts for it in d.variables.made)]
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

    def _part_at(self, visit: Visit, text: str) -> Part | None:
        parts = text.split(".")
        root = self.namespace.named((binding.owner(visit, parts[0]), parts[0]))
        hole = self.namespace.named((visit.frame, text, "hole"))
        return self.namespace.parts.get(hole or ".".join([root or "", *parts[1:]]))

    def _follow(self, step: Step) -> None:
        if step.action != "route":
            prepare([replace(step.visit, stops=[])], self.namespace, self._trail)
        for path in step.moved | step.sources:
            root, dot, name = path.rpartition(".")
            owner = () if root else binding.owner(step.visit, name)
            self._trail.followed.add((owner, dot + name))

    def _place_for_gpus(self) -> None:
        """With no GPU all is on the CPU. What a device put there is on the GPU if there is one."""
        chooses = any("cuda" in it.code.text for it in self.cure.before)
        for part in self.namespace.parts.values():
            if (place := part.known.place) == CPU and place:
                if part.new or (place.source and chooses):
                    part.known = replace(part.known, place=GPU)
                elif part.roams:
                    part.known = replace(part.known, place=None)

    def _free_subject(self) -> None:
        """A dropped move matters only to a caller whose value is not there already."""
        first = self.cure.before[0]
        part = self._part_at(first, self.witness.subject or "")
        if part and (part.known.place is None or part.known.place.kind == "caller"):
            part.known, part.roams = replace(part.known, kind="tensor", place=None), True

    def _draft(self, variant: Variant) -> Draft:
        draft = Draft(variant, self.namespace, self._trail, self.cure.before)
        draft.asserts = False
        self._starts[variant], self._observed[variant] = [], set()
        visits = [self._in_variant(step, variant) for step in self.path.steps]
        if varied := self.varied:
            assumed = {varied.text: _plain(varied)}
            visits = [
                replace(it, assumed=assumed) if it and it.frame == varied.visit.frame else it
                for it in visits
            ]
        for at, (step, visit) in enumerate(zip(self.path.steps, visits, strict=True)):
            self._starts[variant].append(len(draft.lines) + 1)
            writer = _StepWriter(self, draft, at, self._observed[variant])
            try:
                self.namespace.off_trail = True
                for name in sorted(step.held):
                    writer.hold(name)
                self.namespace.off_trail = step.action != "route" and not _is_on_module(step.visit)
                if visit and step.action == "route":
                    following = (it for it in visits[at + 1 :] if it and it.frame != visit.frame)
                    self._route(draft, visit, next(following, None))
                elif visit:
                    with draft.gradients_as_at(visit):
                        writer.write(visit)
            except Unsliceable as error:
                raise Unwritable(step) from error
        self.namespace.off_trail = False
        return draft

    def _route(self, draft: Draft, visit: Visit, following: Visit | None) -> None:
        last = self.witness.stops[-1]
        if last.event == "fails" and any(stop is last for stop in visit.stops):
            self._scenario.last(draft, draft.copier(visit))
            self._observed[draft.variant].add(draft.own("result"))
        else:
            draft.write(draft.copier(visit), following)

    def _in_variant(self, step: Step, variant: Variant) -> Visit | None:
        """The step's statement in the original code; None if the rewrite has added it."""
        visit = step.visit
        if variant == "after":
            return visit
        if step.action == "route" or visit.whole:
            for old in self.cure.before:
                same_stops = [*map(id, old.stops)] == [*map(id, visit.stops)]
                is_there = (old.frame, old.origin) == (visit.frame, visit.origin)
                if is_there and (old.whole if visit.whole else same_stops):
                    return old
        if visit.whole:
            return None
        return visit.as_it_was()


def _plain(union: Union) -> Known:
    """The value as a kind whose attributes are its own, and get no stand-ins."""
    is_opaque = union.usual.kind in ("unknown", "object", "module")
    return Known("tensor", union.usual.place) if is_opaque else union.usual


def _is_on_module(visit: Visit) -> bool:
    """In a method of a module that is on a GPU, the inputs are taken to be there too."""
    known = visit.known("self")
    return known.kind == "module" and known.place not in (None, CPU)


class _StepWriter:
    """Writes one step that is not on the bug's trail."""

    def __init__(self, script: Script, draft: Draft, at: int, observed: set[str]) -> None:
        self._script = script
        self._draft = draft
        self._at = at
        self._step = script.path.steps[at]
        self._observed = observed
        self._count = 0

    def write(self, visit: Visit) -> None:
        step, draft = self._step, self._draft
        copier = draft.copier(visit)
        if self._script.path.updated and step.action in ("run", "look"):
            self._watch_sources(visit)
        if step.action == "define":
            write = draft.compound if isinstance(visit.statement, ast.If) else draft.write
            write(copier)
        elif step.action == "clash":
            draft.operation(copier, visit.stops[-1])
            self._observed.add(draft.own("result"))
        elif step.action == "owner":
            self._on_owner(visit)
        elif step.action == "run" and not isinstance(visit.statement, ast.Expr):
            draft.write(copier)
            for name in sorted(binding.written(visit.statement) - step.moved - step.sources):
                if not visit.is_changed or self._script.witness.scenario == "operation":
                    self._keep("seen", copier.source(_name(name)))
        else:
            draft.heading(visit)
            self._look(visit)

    def hold(self, name: str) -> None:
        visit = self._step.visit
        reason = (
            f"`{name}` is updated in place or handed on, and after the rewrite at {visit.where} "
            "its other holders may not see that"
        )
        source = self._draft.copier(visit).source(_name(name), "tensor")
        self._script.exposures[self._keep("held", source)] = Exposure("held", self._at, reason)

    def _watch_sources(self, visit: Visit) -> None:
        for name in sorted(self._step.sources - self._step.moved):
            if is_named(visit.statement, frozenset({name})):
                reason = f"`{name}` is read at {visit.where}, and may now miss an update in place"
                kept = self._keep("held", self._draft.copier(visit).source(_name(name), "tensor"))
                self._script.exposures[kept] = Exposure("held", self._at, reason)

    def _look(self, visit: Visit) -> None:
        step, copier = self._step, self._draft.copier(visit)
        tracked = step.moved | step.sources
        if step.everything:
            for name in sorted(step.moved):
                self._expose(visit, _name(name), f"`{name}` {step.fate}")
            return
        reading = Reading(visit, tracked, self._script.vocabulary)
        statement, handed = visit.statement, list(reading.handed)
        if isinstance(statement, ast.Return):
            handed += [(it, step.fate or "is returned") for it in reading.computed]
            for node in () if step.fate else reading.shown:
                self._keep("seen", copier.source(node))
        elif step.fate:
            named = [it for part in header(statement) for it in mentions(part, tracked)]
            handed = [(it, step.fate) for it in {dotted_text(it): it for it in named}.values()]
        elif handed:
            fate = "is used in a statement that cannot be run"
            handed += [(it, fate) for p in reading.computed for it in mentions(p, step.moved)]
        else:
            for node in (*reading.shown, *reading.computed):
                self._keep("seen", copier.source(node))
            for node in reading.converted:
                self._keep("seen", f"np.asarray({copier.source(node)})")
        for node, fate in handed:
            where = "" if " at " in fate else f" at {visit.where}"
            self._expose(visit, node, f"`{ast.unparse(node)[:40]}` {fate}{where}")

    def _expose(self, visit: Visit, node: ast.expr, reason: str) -> None:
        is_moved = visit.is_changed or any(mentions(node, self._step.moved))
        name = self._keep("handed", self._draft.copier(visit).source(node, "tensor"))
        reason += ", where a proof cannot follow it"
        self._script.exposures[name] = Exposure("moved" if is_moved else "source", self._at, reason)

    def _on_owner(self, visit: Visit) -> None:
        """The operation, on the module that registers the buffer, and then the buffer itself."""
        step, draft = self._step, self._draft
        assert step.call and step.registration and isinstance(step.call.func, ast.Attribute)
        home, method = draft.copier(step.registration), step.call.func.attr
        (buffer,) = step.moved
        module = home.source(_name(buffer.rpartition(".")[0]), "module")
        copier, statement = draft.copier(step.visit), step.visit.statement
        draft.heading(visit)
        if method in aliasing.MODULE_CASTS:
            given = [*step.call.args, *(it.value for it in step.call.keywords if it.arg == "dtype")]
            spelt = [it for it in given if (copier.target(it) or "").startswith("torch.")]
            # A dtype that is not spelt out may be any.
            dtype = copier.source(spelt[-1]) if spelt else "torch.float16" if given else ""
            if spelt or not given:
                draft.add(f"{module}.{method}({dtype})")
            else:
                draft.add(f"{module}.to({dtype})")
                self._note(visit, f"`{buffer}` is cast with its module", home.source(_name(buffer)))
                return
        else:
            if isinstance(statement, ast.For) and statement.iter is step.call and not step.fate:
                copier.swaps[step.call] = f"{module}.{method}()"
                draft.compound(copier)
            count = f"len(list({module}.buffers()))"
            self._note(visit, f"`{buffer}` joins the buffers that are walked", count)
        self._keep("seen", home.source(_name(buffer)))

    def _note(self, visit: Visit, what: str, source: str) -> None:
        reason = f"{what} at {visit.where}"
        self._script.exposures[self._keep("handed", source)] = Exposure("moved", self._at, reason)

    def _keep(self, stem: str, source: str) -> str:
        self._count += 1
        name = self._draft.own(f"{stem}_{self._at + 1}" + f"_{self._count}" * (self._count > 1))
        self._draft.add(f"{name} = {source}")
        self._observed.add(name)
        return name


def _name(path: str) -> ast.expr:
    return ast.parse(path, mode="eval").body
