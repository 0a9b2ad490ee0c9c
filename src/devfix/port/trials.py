"""The runs of one program, as it was and as it is in the draft, on each kind of machine."""

from __future__ import annotations

from collections.abc import Sequence

from devfix.data.code import Span
from devfix.data.findings import Finding
from devfix.data.machine import MAC, NO_GPU, ONE_GPU, Machine
from devfix.engine.store import Codes
from devfix.port.draft import Draft, Obstacle
from devfix.run.concluding import conclude, user_files
from devfix.run.launching import Launcher, Outcome
from devfix.run.runs import Interrupted, served
from devfix.sources import Source

MACHINES = (NO_GPU, ONE_GPU, MAC)


def failure(outcome: Outcome) -> str | None:
    """A run that met no device error has had nothing moved for it, so it is a strict one."""
    return next((it["error"].partition("\n")[0] for it in outcome.faults), outcome.failure)


def devices(outcome: Outcome) -> set[str]:
    """Those of the parameters that were stepped."""
    return {device for step in outcome.of("stepped") for device in step["devices"]}


class Trials:
    def __init__(self, launcher: Launcher, draft: Draft, script: str) -> None:
        self._launcher, self._draft, self.script = launcher, draft, script
        launcher.defaults["MPLBACKEND"] = "Agg"  # or each run would wait for a window to be closed
        self._outcomes: dict[object, Outcome] = {}

    def original(self, machine: Machine, strict: bool = False, again: bool = False) -> Outcome:
        return self._run(machine, {}, strict=strict, again=again)

    def current(self, machine: Machine) -> Outcome:
        return self._run(machine, {new.path: new for _, new in self._draft.changes()})

    def _run(
        self, machine: Machine, drafts: dict[str, Source], strict: bool = False, again: bool = False
    ) -> Outcome:
        key = machine, again, tuple((path, it.python) for path, it in drafts.items())
        known = self._outcomes.get((key, False))
        if known is None:
            known = self._outcomes.get((key, True))
            known = known if strict or (known and not failure(known)) else None
        if known is None:
            known = self._outcomes[key, strict] = self._launch(machine, drafts, {}, strict, again)
        return known

    def _launch(
        self,
        machine: Machine,
        drafts: dict[str, Source],
        watched: dict[str, list[int]],
        strict: bool = False,
        again: bool = False,
    ) -> Outcome:
        texts = served(self._draft.workspace, drafts)
        outcome = self._launcher.run_on(machine, texts, watched, strict, again)
        if outcome.interrupted:
            raise Interrupted(outcome.status)
        return outcome

    def findings(self, machine: Machine) -> list[Finding]:
        workspace, outcome = self._draft.workspace, self.current(machine)
        for path in user_files(outcome):
            workspace.files.setdefault(path, False)
        before = dict(workspace.files)
        seen = conclude(outcome, workspace, Codes(workspace.store))
        for path in workspace.files:  # what was read as evidence was not given to be changed
            workspace.files[path] = before.get(path, False)
        return [one.finding for one in seen]

    def unreached(self, doubts: Sequence[Obstacle]) -> list[Obstacle]:
        """Those at lines that the ported program does not come to, with CUDA."""
        places = {it: self._draft.locate(it, written=True) for it in doubts}
        watched: dict[str, list[int]] = {}
        for at in places.values():
            watched.setdefault(at.path, []).append(at.line)
        if not watched:
            return []
        drafts = {new.path: new for _, new in self._draft.changes()}
        reached = {
            (e["path"], e["line"]) for e in self._launch(ONE_GPU, drafts, watched).of("reached")
        }
        return [it for it, at in places.items() if (at.path, at.line) not in reached]

    def where_it_failed(self, outcome: Outcome, reason: str) -> Obstacle:
        """For a run of the current text."""
        stacks = [it["stack"] for it in (*outcome.faults, *outcome.of("crash"))]
        frames = [frame for stack in stacks for frame in reversed(stack)]
        path, line = next(((it["path"], it["position"][0]) for it in frames), (self.script, 1))
        code = self._draft.workspace.store.load(path)
        start = code.line_starts[min(line or 1, len(code.line_starts)) - 1] if code else 0
        return self._draft.obstacle(Span(path if code else self.script, start, start), reason)
