"""Random programs, with running them as the oracle. `DEVFIX_SEEDS=100:600` tries other seeds."""

import os

import pytest
from programs import program

from devfix import check_text, fix_text

SEEDS = range(*map(int, os.environ.get("DEVFIX_SEEDS", "0:40").split(":")))


def errors_in(text):
    result = check_text(text)
    assert result.problems == ()
    return [finding for finding in result.findings if finding.severity == "error"]


@pytest.fixture
def run(run_program, tmp_path):
    def on_each_machine(text):
        script = tmp_path / "program.py"
        script.write_text(text)
        # Nothing else in these programs can tell two GPUs from one.
        machines = (0, 1, 2) if "DataParallel" in text else (0, 1)
        return [run_program(script, gpus) for gpus in machines]

    return on_each_machine


@pytest.mark.parametrize("seed", SEEDS)
def test_an_error_means_a_failure_and_a_safe_fix_breaks_nothing(seed, run, real_cuda):
    text = program(seed)
    before = run(text)
    if all(ran.status == 0 for ran in before):
        assert errors_in(text) == [], text

    # Unverified, so that the verifier cannot hide a wrong fix.
    fixed, result = fix_text(text, verify=False)
    assert result.problems == ()
    if fixed != text:
        assert fix_text(fixed, verify=False)[0] == fixed, text
        after = run(fixed)
        for old, new in zip(before, after, strict=True):
            shown = f"{text}\n{fixed}\n{new.stderr}"
            assert old.status or new[:2] == old[:2], shown
            # One that failed gets at least as far, with the same values.
            assert new.stdout.startswith(old.stdout), shown
        if all(ran.status == 0 for ran in after):
            assert errors_in(fixed) == [], fixed
            # Emulation computes as the CPU does, so only a wrong fix can change the numbers.
            if not real_cuda and "if use_cuda:" not in text:
                assert len({ran.stdout for ran in after}) == 1, f"{text}\n{fixed}"


def test_the_programs_are_a_mix_of_right_and_wrong():
    flagged = [bool(errors_in(program(seed))) for seed in range(40)]
    assert 10 <= sum(flagged) <= 30
