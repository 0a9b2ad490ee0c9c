"""Random programs, with running them as the oracle. `DEVFIX_SEEDS=100:600` tries other seeds.

Each property also demands enough programs to hold of, so that doing nothing cannot satisfy it.
"""

import difflib
import os
from typing import NamedTuple

import pytest
from programs import program

from devfix import check_text, fix_text

SEEDS = range(*map(int, os.environ.get("DEVFIX_SEEDS", "0:60").split(":")))
# Of all programs, the least share that works, and the least that fails.
EACH_KIND = 0.25
# Of the failing programs, the least share that has an error, and that safe fixes make run.
FOUND = 0.8
CURED = 0.6


class Version(NamedTuple):
    text: str
    errors: list[str]
    runs: dict  # by the number of GPUs

    @property
    def works(self):
        return all(ran.status == 0 for ran in self.runs.values())


class Trial(NamedTuple):
    seed: int
    before: Version
    after: Version

    def __str__(self):
        old, new = (version.text.splitlines() for version in (self.before, self.after))
        lines = [f"seed {self.seed}, with the fix marked:", *difflib.ndiff(old, new)]
        for name, version in (("before", self.before), ("after", self.after)):
            lines.append(f"{name}: errors {version.errors}")
            lines += [
                f"  {gpus} GPUs: exit status {ran.status}, {ran.stdout!r} {ran.stderr[-200:]!r}"
                for gpus, ran in version.runs.items()
            ]
        return "\n".join(lines)


def safely_fixed(text):
    """Unverified, so that the verifier cannot hide a wrong fix."""
    fixed, result = fix_text(text, verify=False)
    assert result.problems == (), text
    return fixed


def machines(text):
    # Nothing else in these programs can tell two GPUs from one.
    return (0, 1, 2) if "DataParallel" in text else (0, 1)


@pytest.fixture(scope="module")
def trials(run_program, tmp_path_factory):
    script = tmp_path_factory.mktemp("properties") / "program.py"

    def version(text, machines):
        result = check_text(text)
        assert result.problems == (), text
        errors = [finding.rule for finding in result.findings if finding.severity == "error"]
        script.write_text(text)
        return Version(text, errors, {gpus: run_program(script, gpus) for gpus in machines})

    def trial(seed, text):
        before, fixed = version(text, machines(text)), safely_fixed(text)
        return Trial(seed, before, before if fixed == text else version(fixed, machines(text)))

    # On real hardware, one program that needs a second GPU must not skip all the others.
    most = run_program.real_gpus or 2
    texts = {seed: program(seed) for seed in SEEDS}
    return [trial(seed, text) for seed, text in texts.items() if max(machines(text)) <= most]


def enough(trials, share, are, test):
    chosen = [trial for trial in trials if test(trial)]
    others = [trial.seed for trial in trials if not test(trial)]
    assert chosen and len(chosen) >= share * len(trials), (
        f"expected {share:.0%} of {len(trials)} programs to be {are}, got {len(chosen)}; "
        f"not the seeds {others}"
    )
    return chosen


def working(trials):
    return enough(trials, EACH_KIND, "working", lambda trial: trial.before.works)


def failing(trials):
    return enough(trials, EACH_KIND, "failing", lambda trial: not trial.before.works)


def cured(trials):
    return enough(failing(trials), CURED, "cured by safe fixes", lambda trial: trial.after.works)


def changed(trials):
    return enough(trials, EACH_KIND * CURED, "changed", lambda trial: trial.after != trial.before)


def test_a_working_program_has_no_error(trials):
    for trial in working(trials):
        assert trial.before.errors == [], f"expected no error\n{trial}"


def test_most_failing_programs_have_an_error(trials):
    enough(failing(trials), FOUND, "reported as errors", lambda trial: trial.before.errors)


def test_most_failing_programs_are_cured_and_then_have_no_error(trials):
    for trial in cured(trials):
        assert trial.after.errors == [], f"expected no error after the fix\n{trial}"


def test_a_cured_program_prints_the_same_on_every_machine(trials, real_cuda):
    # Emulation computes as the CPU does, so only a wrong fix can change the numbers.
    compared = (lambda output: output.count("\n")) if real_cuda else str
    alike = enough(
        cured(trials), 0.5, "the same everywhere", lambda it: "if use_cuda:" not in it.before.text
    )
    for trial in alike:
        outputs = {compared(ran.stdout) for ran in trial.after.runs.values()}
        assert len(outputs) == 1, f"expected one output after the fix\n{trial}"


def keeps(old, new):
    """A run that worked is the same. One that failed gets at least as far, with the same values."""
    return new.stdout.startswith(old.stdout) if old.status else new[:2] == old[:2]


def test_a_safe_fix_breaks_nothing(trials):
    for trial in changed(trials):
        for gpus, old in trial.before.runs.items():
            assert keeps(old, trial.after.runs[gpus]), f"the run with {gpus} GPUs changed\n{trial}"


def test_a_second_fix_changes_nothing(trials):
    for trial in changed(trials):
        assert safely_fixed(trial.after.text) == trial.after.text, str(trial)
