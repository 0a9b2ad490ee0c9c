import json
import re
import shutil
from pathlib import Path

import pytest

from devfix import check_paths

FIXTURES = Path(__file__).parents[1] / "fixtures"
CASES = sorted(path.parent for path in FIXTURES.glob("cases/*/case.json"))
GPUS = {"cpu": 0, "cuda1": 1, "cuda2": 2}
DECIMAL = re.compile(r"-?\d+\.\d+")

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def label_of(case):
    return json.loads((case / "case.json").read_text())


def project(case, program, folder):
    """A folder with one of the case's programs, and the one that prepares its files."""
    folder.mkdir(exist_ok=True)
    for name in (program, "prepare.py"):
        if (case / name).exists():
            shutil.copy(case / name, folder)
    return folder / program


def draws_on_another_device(case):
    """Whether `after.py` rewrites a random draw, and so may use another generator than the fix."""
    before, after = ((case / name).read_text().splitlines() for name in ("before.py", "after.py"))
    return any("torch.rand" in line for line in set(after) - set(before))


def comparable(case, output):
    return DECIMAL.sub("", output) if draws_on_another_device(case) else output


def run(run_program, script, label, gpus):
    if "prepare_machine" in label:
        prepared = run_program(script.with_name("prepare.py"), GPUS[label["prepare_machine"]])
        assert prepared.status == 0, prepared.stderr
    return run_program(script, gpus)


@each_case
def test_a_case_is_found_under_its_kind_on_one_of_its_lines(case, tmp_path):
    label, script = label_of(case), project(case, "before.py", tmp_path)
    result = check_paths(tmp_path)
    assert result.problems == ()
    found = {(each.rule, each.location.path, each.location.line) for each in result.findings}
    assert found & {(label["kind"], str(script), line) for line in label["lines"]}, found


@each_case
def test_a_repaired_case_runs_and_prints_what_the_right_program_prints(
    case, fix, run_program, tmp_path
):
    label = label_of(case)
    gpus = GPUS[label["machine"]]
    script = project(case, "before.py", tmp_path / "repaired")
    reports = fix(script.parent, unsafe=True)
    assert reports
    assert [(each.rule, each.fix, each.proof) for each in reports if not each.fixed] == []
    assert check_paths(script.parent).findings == ()

    model = project(case, "after.py", tmp_path / "right")
    repaired, right = (run(run_program, each, label, gpus) for each in (script, model))
    assert repaired.status == 0, repaired.stderr
    assert comparable(case, repaired.stdout) == comparable(case, right.stdout)

    # With no GPU there is only one generator, so the numbers agree as well.
    repaired, right = (run(run_program, each, label, 0) for each in (script, model))
    assert repaired[:2] == right[:2], repaired.stderr


@pytest.mark.parametrize(
    "case", [case for case in CASES if label_of(case)["source"] == "core"], ids=lambda c: c.name
)
def test_a_core_case_has_safe_and_verified_fixes(case, fix, tmp_path):
    project(case, "before.py", tmp_path)
    reports = fix(tmp_path)
    assert {each.fixed for each in reports} == {True}
    assert {each.proof.status for each in reports if each.fix.applied} == {"verified"}


@each_case
def test_a_right_program_has_no_finding(case, tmp_path):
    project(case, "after.py", tmp_path)
    result = check_paths(tmp_path)
    assert (result.findings, result.problems) == ((), ())


@pytest.mark.parametrize("decoy", sorted(FIXTURES.glob("decoys/*.py")), ids=lambda path: path.stem)
def test_a_decoy_has_no_finding(decoy, tmp_path):
    result = check_paths(shutil.copy(decoy, tmp_path))
    assert (result.findings, result.problems) == ((), ())
