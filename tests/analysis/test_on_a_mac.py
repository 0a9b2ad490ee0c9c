"""The Mac as a machine of `check` and `fix`. The emulated Mac says whether each label is right."""

import json
import re
import shutil
from pathlib import Path

import pytest

from devfix import check_paths
from devfix.analysis import reader
from devfix.libraries import pytorch

FIXTURES = Path(__file__).parents[1] / "fixtures" / "mac"
CASES = sorted(path.parent.name for path in FIXTURES.glob("*/case.json"))
_, *PARTS = re.split(r"^== (.*)\n", (FIXTURES / "snippets.txt").read_text(), flags=re.MULTILINE)
SNIPPETS = dict(zip(PARTS[2::2], (PARTS[1] + body for body in PARTS[3::2]), strict=True))
LABEL = re.compile(r"  # (\S+) (\S+)(?: (\S+))?$")
PICK = 'import torch\ndevice = "mps" if torch.backends.mps.is_available() else "cpu"\n'


def labels(text):
    """The line, rule, grade and, where it is to be tried, the repair of each bug."""
    found = ((n, LABEL.search(line)) for n, line in enumerate(text.splitlines(), 1))
    return [(n, *match.groups()) for n, match in found if match]


BUGS = [name for name, text in SNIPPETS.items() if labels(text)]
REPAIRED = [name for name in BUGS if labels(SNIPPETS[name])[0][3]]


def found(path):
    return [
        (it.location.line, it.rule, it.severity) for it in check_paths(path, possible=True).findings
    ]


def write(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(text)
    return folder / "main.py"


@pytest.mark.parametrize("name", SNIPPETS)
def test_check_reports_what_fails_on_a_mac(name, tmp_path, run_program):
    script = write(tmp_path, main=SNIPPETS[name])
    assert found(script) == [label[:3] for label in labels(SNIPPETS[name])]
    ran = run_program(script, 1, mps=True)
    assert ran.status == (name in BUGS), ran.stderr


@pytest.mark.parametrize("name", REPAIRED)
def test_a_fix_has_its_safety_and_cures_the_mac(name, tmp_path, fix, run_program):
    script = write(tmp_path, main=SNIPPETS[name])
    [(_, rule, _, repair)] = labels(SNIPPETS[name])
    reports = fix(tmp_path, unsafe=True)
    if repair == "none":
        assert script.read_text() == SNIPPETS[name]
        return
    [report] = reports
    verdict = "unverified" if rule == "operator-missing-on-mps" else "verified"
    assert (report.fix.safety, report.proof.status) == (repair, verdict), report.proof.reason
    assert report.proof.backend == "mps"
    ran = run_program(script, 1, mps=True)
    assert ran.status == 0, ran.stderr


@pytest.mark.parametrize("name", CASES)
def test_a_reported_bug_is_found_and_repaired(name, tmp_path, fix, run_program):
    script = Path(shutil.copy(FIXTURES / name / "before.py", tmp_path))
    [(line, _, grade)] = found(script)
    assert line in json.loads((FIXTURES / name / "case.json").read_text())["lines"]
    assert grade != "possible"
    assert found(FIXTURES / name / "after.py") == []
    fix(tmp_path, unsafe=True)
    ran = run_program(script, 1, mps=True)
    assert ran.status == 0, ran.stderr


def test_safe_fixes_cure_a_mac_and_change_no_other_machine(tmp_path, fix, run_program):
    text = (
        (FIXTURES / "two_bugs.py").read_text().replace("model =", "torch.manual_seed(0)\nmodel =")
    )
    script = write(tmp_path, main=text)
    before = [run_program(script, gpus) for gpus in (0, 1)]
    assert [(it.rule, it.proof.status) for it in fix(tmp_path)] == [
        ("float64-on-mps", "verified"),
        ("factory-on-cpu", "verified"),
    ]
    assert [run_program(script, gpus) for gpus in (0, 1)] == before
    assert run_program(script, 1, mps=True)[:2] == (0, before[0].stdout)


def test_a_program_that_does_not_pick_mps_is_not_read_on_a_mac(tmp_path, monkeypatch):
    monkeypatch.delattr(reader, "MacRun")
    text = """import json, torch
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
json.dumps(device.type == "mps")
torch.ones(2, device=device).double()
"""
    result = check_paths(write(tmp_path, main=text), possible=True)
    assert (result.findings, result.problems) == ((), ())


def test_each_call_that_is_said_to_need_cuda_fails_on_a_mac(tmp_path, run_program):
    main = f"""import torch
for name in {sorted(pytorch.NEEDS_CUDA)}:
    try:
        eval(name)(*[0] * ("device" in name and "current" not in name))
    except Exception as error:
        assert not isinstance(error, TypeError), error
    else:
        print(name)
"""
    assert run_program(write(tmp_path, main=main), 1, mps=True)[:2] == (0, "")


def test_the_choice_may_be_in_an_imported_file(tmp_path):
    main = "import torch\nfrom settings import device\ntorch.ones(2, device=device).double()\n"
    assert found(write(tmp_path, main=main, settings=PICK)) == [(3, "float64-on-mps", "error")]


def test_an_imported_file_may_allow_the_fallback(tmp_path):
    settings = 'import os\nos.environ["PYTORCH_ENABLE_MPS_FALLBACK"] = "1"\n'
    main = f"import settings\n{PICK}torch.mode(torch.ones(2, device=device))\n"
    assert found(write(tmp_path, main=main, settings=settings)) == []


def test_a_program_that_ends_itself_without_cuda_is_not_for_a_mac(tmp_path):
    main = f"{PICK}x = torch.ones(2, device=device).double()\nassert torch.cuda.is_available()\n"
    assert found(write(tmp_path, main=main)) == []


def test_a_checkpoint_from_a_mac_does_not_load_on_cuda(tmp_path, fix, run_program):
    model = "model = torch.nn.Linear(2, 2)"
    train = f'{PICK}{model}.to(device)\ntorch.save(model.state_dict(), "weights.pt")\n'
    main = f'import torch\n{model}.cuda()\nmodel.load_state_dict(torch.load("weights.pt"))\n'
    script = write(tmp_path, main=main, train=train)
    assert run_program(tmp_path / "train.py", 1, mps=True).status == 0
    assert "not recognized: mps" in run_program(script, 1).stderr
    [report] = fix(tmp_path)
    assert (report.rule, report.proof.status) == ("load-without-map-location", "verified")
    assert run_program(script, 1).status == 0
