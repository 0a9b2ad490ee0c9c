"""Programs that work on some machine and tempt a wrong fix, run before and after the safe ones."""

import pytest
from harm import Runs
from outcomes import changes, findings, fixed, listed
from program_samples import BEYOND_PROOF, TEMPTING, TRAPS

# These run on every machine, and have no fault of their own.
FAULTLESS = [
    "built-under-a-device-context",
    "cuda-as-a-probe",
    "failure-is-caught",
    "flag-picks-the-class",
    "moved-by-a-decorator",
    "moved-by-a-hook",
    "moved-by-context-manager",
]
# Of the programs that fail on some machine, the least share that safe fixes make run on all.
CURED = 0.6
SAMPLES = TEMPTING + BEYOND_PROOF + TRAPS


@pytest.fixture(scope="module")
def runs(run_program):
    return Runs(run_program)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_safe_fixes_harm_no_run(sample, runs):
    result = fixed(sample, unsafe=False)
    if result.changed:
        assert not all(runs.statuses(sample)), "expected the fixture to run somewhere"
        found = list(runs.harms(sample, result.program))
        assert not found, "\n".join([*found, changes(sample, result.program)])


def test_most_are_cured_all_the_same(runs):
    reported = [sample for sample in TEMPTING + BEYOND_PROOF if findings(sample)]
    results = [fixed(sample, unsafe=False) for sample in reported]
    cured = [it for it in results if it.changed and not any(runs.statuses(it.program))]
    assert len(cured) >= CURED * len(reported), f"{len(cured)} of {len(reported)} are cured"


@pytest.mark.parametrize("name", FAULTLESS)
def test_a_faultless_program_has_no_error(name):
    (sample,) = (it for it in SAMPLES if it.name.endswith(f"/{name}"))
    errors = [found for found in findings(sample) if found.severity == "error"]
    assert not errors, f"expected no error, got {listed(errors)}"
