"""Executes the samples, before and after their repair."""

import re

import pytest
from known_gaps import each
from outcomes import changes, fixed, repaired, written
from program_samples import CORRECT, CORRECT_JOBS, FAILING, RUNNABLE
from sampling import drawn, executed_bugs

SAMPLED = executed_bugs(FAILING) | drawn(CORRECT) | set(RUNNABLE)
# A slip in the fixture itself would fail too, and prove nothing.
SLIP = re.compile(r"^(Name|Syntax|Indentation|Import|ModuleNotFound|FileNotFound)Error", re.M)
MACHINES = {"mac": {"gpus": 1, "mps": True}, "job": {"gpus": 2, "ranks": 2}}


def if_sampled(sample):
    return [] if sample in SAMPLED else [pytest.mark.unsampled]


@pytest.fixture
def run(run_program):
    def in_a_fresh_folder(program, gpus):
        with written(program) as folder:
            if "prepare.py" in program.files:
                prepared = run_program(folder / "prepare.py", 1)
                if prepared.status:
                    pytest.fail(f"expected prepare.py to run with 1 GPU, got {told(prepared)}")
            return run_program(folder / "main.py", **MACHINES.get(gpus, {"gpus": gpus}))

    return in_a_fresh_folder


def told(ran):
    ending = "\n".join(ran.stderr.splitlines()[-12:])
    return f"exit status {ran.status}\n{ending}"


@pytest.mark.parametrize(
    "sample", [pytest.param(it, id=it.name, marks=if_sampled(it)) for it in RUNNABLE + CORRECT]
)
def test_correct_code_runs(sample, run):
    ran = run(sample, 1)
    assert ran.status == 0, f"expected it to run with 1 GPU, got {told(ran)}"


@pytest.mark.parametrize("sample", CORRECT_JOBS, ids=lambda it: it.name)
def test_a_correct_job_runs(sample, run):
    ran = run(sample, "job")
    assert ran.status == 0, f"expected it to run on two ranks, got {told(ran)}"


@each("fails", if_sampled)
def test_a_bug_fails(sample, run):
    ran = run(sample, sample.machine)
    assert ran.status == 1 and not SLIP.search(ran.stderr), (
        f"expected its bug to show with {sample.machine} GPUs, got {told(ran)}"
    )


@each("runs", if_sampled)
def test_a_repaired_bug_runs_where_it_failed_and_elsewhere(sample, run):
    program = repaired(sample).program
    machines = ["job"] if sample.machine == "job" else dict.fromkeys((0, 1, sample.machine))
    runs = {gpus: run(program, gpus) for gpus in machines}
    failures = [f"with {gpus} GPUs, {told(ran)}" for gpus, ran in runs.items() if ran.status]
    assert not failures, "\n".join(
        ["expected the repaired program to run", changes(sample, program), *failures]
    )


@each("kept")
def test_a_safe_fix_keeps_what_worked(sample, run):
    program = fixed(sample, unsafe=False).program
    before, after = run(sample, 1), run(program, 1)
    if before.status:
        pytest.fail(f"expected the fixture to run with 1 GPU, got {told(before)}")
    assert (after.status, after.stdout) == (0, before.stdout), (
        f"expected the output {before.stdout!r}, got {after.stdout!r} and {told(after)}\n"
        f"{changes(sample, program)}"
    )
