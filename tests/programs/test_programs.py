import os

import pytest
from program_samples import (
    BROKEN,
    CORRECT,
    DELICATE,
    FRAGMENTS,
    FRAMEWORK_BUGS,
    FRAMEWORKS,
    ROOT,
    RUNNABLE,
    RUNNABLE_BUGS,
)

import devfix
from devfix.rules.names import RULE_NAMES

RIGHT = RUNNABLE + FRAMEWORKS + CORRECT + [s for s in FRAGMENTS if not s.rules]
WRONG = RUNNABLE_BUGS + FRAMEWORK_BUGS + BROKEN + [s for s in FRAGMENTS if s.rules]
FAILING = [s for s in WRONG if s.machine is not None]
WORKING = RUNNABLE + CORRECT
if not os.environ.get("DEVFIX_RUN_ALL"):
    FAILING = list({s.rules: s for s in reversed(FAILING) if len(s.rules) == 1}.values())
    WORKING = RUNNABLE

GAPS = {
    tuple(line.split()[:2])
    for line in (ROOT / "known_gaps.txt").read_text().splitlines()
    if line and not line.startswith("#")
}


def each(samples, gap=None):
    known = pytest.mark.xfail(reason=f"known gap: {gap}", strict=False)
    params = [pytest.param(s, id=s.name, marks=[known] * ((gap, s.name) in GAPS)) for s in samples]
    return pytest.mark.parametrize("sample", params)


def found(folder):
    result = devfix.check_paths(folder)
    assert not result.problems
    return result.findings


def test_every_rule_has_a_planted_bug():
    assert {rule for s in WRONG for rule in s.rules} == set(RULE_NAMES)


def test_names_are_unique_and_gaps_name_samples():
    names = [s.name for s in RIGHT + WRONG + DELICATE]
    assert len(set(names)) == len(names)
    assert {name for _, name in GAPS} <= set(names)


@each(RIGHT, "alarm")
def test_correct_code_has_no_finding(sample, tmp_path):
    assert [(f.rule, f.location.line) for f in found(sample.write(tmp_path))] == []


@each(WRONG, "missed")
def test_a_bug_is_found(sample, tmp_path):
    assert sample.rules & {f.rule for f in found(sample.write(tmp_path))}


@each(WRONG, "unrepaired")
def test_a_fix_leaves_no_finding(sample, tmp_path):
    result = devfix.fix_paths(sample.write(tmp_path), unsafe_fixes=True, verify=False)
    assert not result.problems
    if any(f.fix and f.fix.applied for f in result.findings):
        assert [f.rule for f in found(tmp_path)] == []


@each(WORKING)
def test_correct_code_runs(sample, tmp_path, run_program):
    ran = run_program(sample.write(tmp_path) / "main.py", 1)
    assert ran.status == 0, ran.stderr


@each(FAILING, "broken")
def test_a_bug_fails_and_its_fix_runs(sample, tmp_path, run_program):
    assert run_program(sample.write(tmp_path / "before") / "main.py", sample.machine).status == 1
    after = sample.write(tmp_path / "after")
    result = devfix.fix_paths(after, unsafe_fixes=True, verify=False)
    if any(f.fix and f.fix.applied for f in result.findings):
        ran = run_program(after / "main.py", sample.machine)
        assert ran.status == 0, ran.stderr


@each(DELICATE, "broken")
def test_a_safe_fix_keeps_what_worked(sample, tmp_path, run_program):
    script = sample.write(tmp_path) / "main.py"
    text, _ = devfix.fix_text(sample.files["main.py"], script, verify=False)
    if text != sample.files["main.py"]:
        before = run_program(script, 1)
        script.write_text(text)
        after = run_program(script, 1)
        assert (before.status, after.status, after.stdout) == (0, 0, before.stdout), after.stderr
