"""Programs that work on some machine and tempt a wrong fix, run before and after the safe ones."""

import pytest
from outcomes import changes, findings, fixed, listed, written
from program_samples import TEMPTING, TRAPS

MACHINES = (0, 1, 2)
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
SAMPLES = TEMPTING + TRAPS


@pytest.fixture(scope="module")
def runs(run_program):
    """The exit status and the output on each machine."""
    done = {}

    def run(program, gpus):
        with written(program) as folder:
            if "prepare.py" in program.files:
                assert run_program(folder / "prepare.py", 1).status == 0
            return run_program("app.py" if "app.py" in program.files else "main.py", gpus, folder)

    def on_each_machine(program):
        if program not in done:
            most = run_program.real_gpus or max(MACHINES)
            done[program] = [run(program, gpus) for gpus in MACHINES if gpus <= most]
        return done[program]

    return on_each_machine


def harms(before, after, numbers_agree):
    for gpus, (old, new) in enumerate(zip(before, after, strict=True)):
        if old.status == 0 and new[:2] != old[:2]:
            yield f"with {gpus} GPUs, {old.stdout!r} became {new.stdout!r} {new.stderr[-300:]}"
        is_cured = old.status and not new.status and not before[0].status
        if is_cured and numbers_agree and new.stdout != before[0].stdout:
            yield f"with {gpus} GPUs it prints {new.stdout!r}, and with none {before[0].stdout!r}"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_safe_fixes_harm_no_run(sample, runs, real_cuda):
    result = fixed(sample, unsafe=False)
    if result.changed:
        before = runs(sample)
        assert any(ran.status == 0 for ran in before), "expected the fixture to run somewhere"
        found = list(harms(before, runs(result.program), numbers_agree=not real_cuda))
        assert not found, "\n".join([*found, changes(sample, result.program)])


def test_most_are_cured_all_the_same(runs):
    reported = [sample for sample in TEMPTING if findings(sample)]
    results = [fixed(sample, unsafe=False) for sample in reported]
    cured = [it for it in results if it.changed and not any(ran.status for ran in runs(it.program))]
    assert len(cured) >= CURED * len(reported), f"{len(cured)} of {len(reported)} are cured"


@pytest.mark.parametrize("name", FAULTLESS)
def test_a_faultless_program_has_no_error(name):
    (sample,) = (it for it in SAMPLES if it.name.endswith(f"/{name}"))
    errors = [found for found in findings(sample) if found.severity == "error"]
    assert not errors, f"expected no error, got {listed(errors)}"
