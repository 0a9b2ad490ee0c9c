"""Switches off each rule's fix in turn, and exits with 1 unless the suite notices every time.

Usage: python tests/programs/without_fixes.py [RULE...]

The suite fails if one of its tests does, so only a few are run for each rule. Each must be one
that `make test` runs, must pass with the fixes on, and must fail an assertion with the fix off.
"""

import io
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from program_samples import FAILING
from sampling import SAMPLED_RULES, representatives

from devfix.data.findings import Finding

TESTS = Path(__file__).parents[1]
FOR_EACH_RULE = (
    "programs/test_programs.py::test_a_bug_has_its_repair",
    "programs/test_program_runs.py::test_a_repaired_bug_runs_where_it_failed_and_elsewhere",
)
# Random programs show some rules only, so these are run with every fix off.
FOR_ALL_RULES = [
    "rules/test_properties.py::test_most_failing_programs_are_cured_and_then_have_no_error",
    "rules/test_properties.py::test_a_safe_fix_breaks_nothing",
]


def switch_off(rules):
    """From now on, the rules' findings are made with no fix."""
    make = Finding.__init__

    def make_without_fix(finding, *arguments, **keywords):
        make(finding, *arguments, **keywords)
        if finding.rule in rules:
            object.__setattr__(finding, "fix", None)

    Finding.__init__ = make_without_fix


class Outcomes(list):
    """A pytest plugin that notes how each test ends. One that is not run leaves no note."""

    def pytest_runtest_makereport(self, call):
        if call.when == "call":
            self.append(call.excinfo.typename if call.excinfo else "passed")


def run_tests(tests, rules_off):
    switch_off(rules_off)
    outcomes = Outcomes()
    with redirect_stdout(io.StringIO()) as output:
        pytest.main(
            ["-q", "-p", "no:cacheprovider", *(f"{TESTS}/{it}" for it in tests)], [outcomes]
        )
    return list(outcomes), output.getvalue()


def all_end_in(expected, tests, rules_off, title):
    # A process of its own, so that neither the switch nor a cached result outlives the run.
    with ProcessPoolExecutor(1) as process:
        outcomes, output = process.submit(run_tests, tests, rules_off).result()
    holds = outcomes == [expected] * len(tests)
    verb = "pass" if expected == "passed" else "fail"
    print(f"{title}: {outcomes.count(expected)} of {len(tests)} tests {verb}", flush=True)
    if not holds:
        print(output)
    return holds


def main(rules):
    samples = representatives(FAILING)
    if lacking := [rule for rule in rules if rule not in samples]:
        sys.exit(f"no sample is a repaired bug of: {', '.join(lacking)}")
    tests = {rule: [f"{test}[{samples[rule].name}]" for test in FOR_EACH_RULE] for rule in rules}
    every_test = [test for some in tests.values() for test in some] + FOR_ALL_RULES
    if not all_end_in("passed", every_test, (), "with every fix on"):
        return 1

    trials = [(tests[rule], [rule], f"without {rule} ({samples[rule].name})") for rule in rules]
    trials.append((FOR_ALL_RULES, SAMPLED_RULES, "without any fix (random programs)"))
    unnoticed = [trial[-1] for trial in trials if not all_end_in("AssertionError", *trial)]
    print(f"Not noticed: {'; '.join(unnoticed)}" if unnoticed else "The suite notices each one.")
    return 1 if unnoticed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or SAMPLED_RULES))
