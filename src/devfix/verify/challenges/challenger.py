"""Runs the challenges of one rewrite, and words what they find."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from devfix.cuda.worker.protocol import Job, Verdict
from devfix.data.findings import Witness
from devfix.data.known import CPU
from devfix.verify.challenges.device_definitions import device_definitions, respells_device
from devfix.verify.challenges.module_operations import module_operation_paths
from devfix.verify.challenges.other_kinds import VariedValue, varied_values
from devfix.verify.challenges.path_finder import PathFinder
from devfix.verify.challenges.paths import Path, Step, is_about_machine
from devfix.verify.challenges.script import Script, UnwritableStep
from devfix.verify.challenges.statement_uses import is_named
from devfix.verify.challenges.step_writer import Exposure
from devfix.verify.challenges.unseen_moves import unseen_move
from devfix.verify.errors import NEEDS_CPU
from devfix.verify.snippets.namespace import Vocabulary
from devfix.verify.snippets.slices import Slice
from devfix.verify.source.project import Project
from devfix.verify.source.route import up_to_failure

# How many statements may prove unrunnable, one after another, before none is tried any more.
_MOST_UNRUNNABLE = 4


@dataclass(frozen=True)
class Objection:
    kind: Literal["harm", "not cured", "out of sight"]
    reason: str
    # The run that shows it.
    verdict: Verdict | None = None


class _Everything:
    def __contains__(self, item: object) -> bool:
        return True


class Challenger:
    """`choice` has the stand-ins with which `cure` showed the bug and its cure."""

    def __init__(
        self,
        witness: Witness,
        cure: Slice,
        choice: list[int],
        vocabulary: Vocabulary,
        ask: Callable[[Job], Verdict],
        project: Project,
    ) -> None:
        self._project = project
        self._witness = witness
        self._cure = cure
        self._vocabulary = vocabulary
        self._ask = ask
        chosen = zip(cure.job.stand_ins, choice, strict=True)
        self._proven_options = {line.before: line.options[index] for line, index in chosen}
        self._answers: dict[str, Verdict] = {}
        self._route = up_to_failure(cure.after, witness)

    def objections(self) -> Iterator[Objection]:
        witness = self._witness
        loads = witness.stops[-1].event == "loaded"
        if witness.scenario not in ("operation", "placed", "trained") and not loads:
            return  # the assertions of the other scenarios say what is to change
        if loads and self._loads_the_same():
            return
        if not loads:
            yield from self._other_kinds()
            yield from self._module_operations()
        if witness.scenario == "operation" and (witness.moves_nothing or not witness.machine):
            yield from self._same_devices()
            return
        if respells_device(self._route):
            return  # whatever reads that string is meant to change
        if witness.scenario == "operation":
            yield from self._unseen_move()
        yield from self._other_uses(PathFinder.from_rewrite)
        if witness.scenario == "operation" and not self._route[0].is_changed:
            yield from (
                it for it in self._other_uses(PathFinder.from_cause) if it.kind == "not cured"
            )

    def _loads_the_same(self) -> bool:
        """Whether the load gives what it gave wherever it worked, so that no use can tell."""
        if sum(it.is_changed for it in self._route) > 1 or not self._route[-1].edits:
            return False
        script = self._script(Path((Step("clash", self._route[-1]),)))
        job = script.job(self._proven_options, [1, 2], same_devices=True)
        return self._verdict(job).result == "holds"

    def _other_kinds(self) -> Iterator[Objection]:
        for varied in varied_values(
            self._witness, self._cure.after, self._vocabulary, self._project
        ):
            on_route = varied.visit in self._route
            visits = self._route[self._route.index(varied.visit) :] if on_route else [varied.visit]
            steps = [Step("route" if on_route else "run", it) for it in visits]
            try:
                script = self._script(Path(tuple(steps)), varied)
            except UnwritableStep:
                continue
            if script.varied_variable is not None:
                verdict = self._verdict(script.job(self._proven_options, [self._witness.machine]))
                if verdict.result == "differs":
                    reason = f"`{varied.text}` is {verdict.reason}"
                    if varied.guessed:
                        where = varied.visit.where
                        yield Objection("out of sight", f"if {reason} ({where})", verdict)
                    else:
                        yield Objection("harm", f"where {reason}", verdict)

    def _module_operations(self) -> Iterator[Objection]:
        for path in module_operation_paths(self._route):
            found = self._run(path)
            if isinstance(found, Step):
                last = replace(path.steps[-1], destination="is not run")
                found = self._run(replace(path, steps=(*path.steps[:-1], last)))
            yield from [_not_run(found)] if isinstance(found, Step) else found

    def _same_devices(self) -> Iterator[Objection]:
        """A fix for a machine without CUDA must leave everything where it is on the others."""
        definitions = device_definitions(self._route)
        path = Path((*definitions, *(Step("route", it) for it in self._route)))
        found = self._run(path, same_devices=True)
        for objection in [] if isinstance(found, Step) else found:
            guessed = not definitions and objection.reason.startswith("it moves")
            yield replace(objection, kind="out of sight") if guessed else objection

    def _unseen_move(self) -> Iterator[Objection]:
        reason = unseen_move(self._route[-1])
        if reason is None:
            return
        script = self._script(Path(tuple(Step("route", it) for it in self._route)))
        for variable in script.namespace.free.values():
            if variable.known.kind in ("module", "tensor") and variable.known.place not in (
                None,
                CPU,
            ):
                variable.known, variable.may_be_on_cpu = replace(variable.known, place=None), True
        verdict = self._verdict(script.job(self._proven_options, [self._witness.machine]))
        if verdict.result != "holds":
            yield Objection("out of sight", reason)

    def _other_uses(self, find: Callable[[PathFinder], list[Path]]) -> Iterator[Objection]:
        unrunnable: set[ast.stmt] = set()
        for attempt in range(_MOST_UNRUNNABLE + 1):
            last = attempt == _MOST_UNRUNNABLE
            skipped = _Everything() if last else frozenset(unrunnable)
            paths = find(PathFinder(self._witness, self._cure.after, self._vocabulary, skipped))
            results = [(it, self._run(it)) for it in paths if _is_worth_running(it)]
            stuck = [(path, it) for path, it in results if isinstance(it, Step)]
            fresh = {it.visit.statement for _, it in stuck if it.action != "route"} - unrunnable
            if fresh and not last:
                unrunnable |= fresh
                continue
            for path, found in results:
                if not isinstance(found, Step):
                    yield from found
                elif not path.fails:
                    yield _not_run(found)
            return

    def _run(self, path: Path, same_devices: bool = False) -> list[Objection] | Step:
        """What a path shows, or the step that keeps it from running."""
        try:
            script = self._script(path)
        except UnwritableStep as error:
            return error.step
        depends_on_machine = is_about_machine(path)
        machines = [0] * ("no gpu" in self._cure.job.also and not depends_on_machine)
        # On a GPU a parameter that was not trained is meant to change.
        machines += [1, 2] * (self._witness.scenario != "trained")
        verdict = self._verdict(script.job(self._proven_options, machines, same_devices))
        if verdict.result in ("never ran", "no machine"):
            return path.steps[-1 if verdict.step is None else verdict.step]
        found = list(_exposed(script, verdict))
        at = "" if verdict.step is None else f" ({path.steps[verdict.step].visit.where})"
        reason = script.explained(f"{verdict.reason}{at}")
        if re.search(NEEDS_CPU, verdict.gpu_error) and _may_mix_devices(script):
            where = path.steps[-1].visit.where
            mixed = f"the uses up to {where} may work with a file that is only partly on the GPU"
            found.append(Objection("out of sight", mixed))
        if verdict.result == "differs" and not (verdict.hypothetical or depends_on_machine):
            found.append(Objection("harm", reason, verdict))
        elif verdict.result == "differs" and (
            verdict.before_result == "runs" or not depends_on_machine
        ):
            why = (
                "if that branch is taken there"
                if depends_on_machine
                else "if what it meets is on the CPU"
            )
            found.append(Objection("out of sight", f"{why}, {reason}", verdict))
        elif verdict.result == "raises" and not depends_on_machine:
            found.append(Objection("not cured", f"another use still fails: {reason}", verdict))
        return found

    def _script(self, path: Path, varied: VariedValue | None = None) -> Script:
        return Script(self._witness, self._cure, self._vocabulary, path, varied)

    def _verdict(self, job: Job) -> Verdict:
        key = repr(job)
        if key not in self._answers:
            self._answers[key] = self._ask(job)
        return self._answers[key]


def _is_worth_running(path: Path) -> bool:
    """A path that fails and has nothing beside the trail is what the cure was shown on."""
    if any(it.action in ("run", "observe", "clash") for it in path.steps):
        return True
    return not path.fails or (path.updated and any(it.held for it in path.steps))


def _may_mix_devices(script: Script) -> bool:
    """A stand-in for a checkpoint is all on one device, where a real one's parts need not be."""
    loads = script.witness.stops[-1].event == "loaded"
    return (
        loads and len(script.namespace.keys) > 1 and "cuda" in script.path.steps[0].visit.code.text
    )


def _not_run(step: Step) -> Objection:
    return Objection("out of sight", f"the use at {step.visit.where} cannot be run in a snippet")


def _exposed(script: Script, verdict: Verdict) -> Iterator[Objection]:
    for name, exposure in script.exposures.items():
        if _noticeable_changes(script.path, exposure) & {*verdict.changed.get(name, ())}:
            yield Objection("out of sight", exposure.reason)


def _noticeable_changes(path: Path, exposure: Exposure) -> set[str]:
    """The changes to a value that code out of sight could notice."""
    if exposure.kind == "moved":
        return {"values", "link"} if path.fails else {"values", "link", "device"}
    if exposure.kind == "held":
        return {"values", "updates"}
    later = path.steps[exposure.step + 1 :]
    # That code may write to the source, which matters if the moved value is read again.
    is_read = any(is_named(it.visit.statement, it.moved) for it in later)
    return {"values", "memory"} if is_read else {"values"}
