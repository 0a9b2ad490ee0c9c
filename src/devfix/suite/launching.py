"""Runs pytest under the user's interpreter, and goes on past a test that ends the interpreter."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from devfix.cuda.suite.plan import SuitePlan
from devfix.display import counted
from devfix.run.launching import Launcher, Outcome
from devfix.suite.results import has_finished, named, tests_of, unfinished, why_nothing_is_known


class SuiteLauncher(Launcher):
    plan: SuitePlan

    def narrow(self, tests: dict[str, str]) -> None:
        """From now on run only these tests, which are given with their files."""
        self.plan = replace(self.plan, only=tests)

    def run(self, drafts: Mapping[str, bytes], watched: dict[str, list[int]]) -> Outcome:
        return self._to_the_end(replace(self.plan, watched=watched), drafts)

    def run_for_comparison(
        self, drafts: Mapping[str, bytes], gpus: int, again: bool, mps: bool = False
    ) -> Outcome:
        return self._to_the_end(replace(self.plan, gpus=gpus, hides_failure=True), drafts)

    def _to_the_end(self, plan: SuitePlan, drafts: Mapping[str, bytes]) -> Outcome:
        tests = "the tests" if plan.only is None else counted(len(plan.only), "test")
        text = "with rewrites" if drafts else "as they were"
        purpose = f"{tests} {text}, {'promoted' if plan.gpus else 'on the plain CPU'}"
        whole = Outcome(0, [])
        while True:
            part, held = self._launch(replace(plan, done=named(whole, "begun")), drafts, purpose)
            self.held |= held
            whole = Outcome(part.status, whole.events + part.events)
            if part.interrupted or has_finished(part) or not unfinished(part):
                return _judged(whole)
            purpose = f"the tests after {unfinished(part)[0]}"


def _judged(outcome: Outcome) -> Outcome:
    """pytest's status counts failed tests, and here only a run that shows nothing has failed."""
    met = {fault for test in tests_of(outcome).values() for fault in test.faults}
    events = [
        {**event, "expected": False} if event["event"] == "fault" and event["id"] in met else event
        for event in outcome.events
    ]
    status = outcome.status if outcome.interrupted else 2 if why_nothing_is_known(outcome) else 0
    return Outcome(status, events)
