import json
import re
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"
CASES = sorted(path.parent for path in FIXTURES.glob("cases/*/case.json"))
GPUS = {"cpu": 0, "cuda1": 1, "cuda2": 2}


@pytest.mark.parametrize(("gpus", "at_least"), [(1, 370), (2, 395)])
def test_every_probe_agrees(run_program, gpus, at_least):
    status, stdout, stderr = run_program(FIXTURES / "probes.py", gpus)
    assert status == 0, stdout + stderr
    agreed, ran = map(int, re.findall(r"^(\d+)/(\d+) agree$", stdout, re.MULTILINE)[0])
    assert agreed == ran >= at_least


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_fails_with_its_error_until_it_is_repaired(run_program, case, tmp_path):
    label = json.loads((case / "case.json").read_text())
    if (case / "prepare.py").exists():
        assert (
            run_program(case / "prepare.py", GPUS[label["prepare_machine"]], tmp_path).status == 0
        )
    before = run_program(case / "before.py", GPUS[label["machine"]], tmp_path)
    assert before.status == 1
    # A CUDA build words the lack of a GPU in its own way.
    assert label["error"] in before.stderr or "not compiled" in label["error"]
    after = run_program(case / "after.py", GPUS[label["machine"]], tmp_path)
    assert after.status == 0, after.stderr


@pytest.mark.parametrize("decoy", sorted(FIXTURES.glob("decoys/*.py")), ids=lambda path: path.stem)
def test_a_correct_program_runs_on_every_machine(run_program, decoy, tmp_path):
    for gpus in (0, 1, 2):
        status, _, stderr = run_program(decoy, gpus, tmp_path)
        assert status == 0, f"with {gpus} GPUs: {stderr}"
