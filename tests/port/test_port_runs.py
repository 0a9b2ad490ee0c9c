"""`devfix port --run`: what the runs repair, prove and refuse."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("forked_runs")

TRAINING = """\
import torch

model = torch.nn.Linear(4, 2).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
open("log.txt", "w").close()
while True:
    model(torch.ones(3, 4).cuda()).sum().backward()
    optimizer.step()
"""
# It makes no optimizer, whose imports would cost each run a second.
INFERENCE = """\
import torch

model = torch.nn.Linear(4, 2)
print(model(torch.ones(3, 4)).sum().item())
"""


def text():
    return Path("main.py").read_text()


def table(said):
    return [re.split(r"  +", line) for line in said.out.splitlines()[-3:]]


def test_the_table_shows_each_machine_and_the_writes_are_held_back(devfix):
    said = devfix("port", "--run", "main.py", "--max-steps", "2", main=TRAINING)
    assert said.status == 0
    assert table(said) == [
        ["no GPU", "ran 2 steps", "cpu", "the same"],
        ["emulated CUDA", "ran 2 steps", "cuda", "the same (its own machine)"],
        ["emulated MPS", "ran 2 steps", "mps", "the same"],
    ]
    assert "emulated devices, not real ones" in said.err
    assert ".cuda()" not in text()
    assert not Path("log.txt").exists()


def test_a_run_repairs_what_reading_cannot_see(devfix, run_program):
    program = (
        INFERENCE + "extra = getattr(torch, 'ONES'.lower())(3, 4)\nprint(model(extra).shape)\n"
    )
    assert devfix("port", "--run", "python main.py", main=program).status == 0
    assert run_program("main.py", 1).status == 0


def test_a_device_from_a_file_gets_a_fallback(devfix, run_program):
    Path("device.txt").write_text("cuda")
    program = INFERENCE.replace("\nmodel", "\ndevice = open('device.txt').read()\nmodel")
    program = program.replace("2)", "2).to(device)").replace("(3, 4)", "(3, 4).to(device)")
    assert devfix("port", "--run", "main.py", main=program).status == 0
    assert run_program("main.py", 0).status == 0


def test_a_file_above_the_working_folder_is_ported_with_its_script(devfix, monkeypatch, tmp_path):
    helper = tmp_path / "helper.py"
    helper.write_text("import torch\nONES = torch.ones(3).cuda()\n")
    script = tmp_path / "code" / "train.py"
    script.parent.mkdir()
    script.write_text(f"import sys\nsys.path.append({str(tmp_path)!r})\nimport helper\n")
    monkeypatch.chdir(script.parent)
    assert devfix("port", "--run", str(script)).status == 0
    assert ".cuda()" not in helper.read_text()


def test_diff_runs_the_port_and_writes_nothing(devfix):
    said = devfix("port", "--diff", "--run", "main.py", main=INFERENCE)
    assert (said.status, text()) == (0, INFERENCE)
    assert "+model = torch.nn.Linear(4, 2).to(device)" in said.out
    assert "emulated MPS" in said.err


def test_a_second_port_changes_nothing(devfix):
    devfix("port", "--run", "main.py", main=INFERENCE)
    ported = text()
    assert devfix("port", "--run", "main.py").status == 0
    assert text() == ported != INFERENCE


@pytest.mark.parametrize("move", ["", ".cuda()"])
def test_a_program_that_fails_for_another_cause_gets_its_error(devfix, move):
    program = INFERENCE.replace("2)", f"2){move}").replace("print", "open('data.csv')\nprint")
    said = devfix("port", "--run", "main.py", main=program)
    assert (said.status, text()) == (2, program)
    assert "main.py:4: FileNotFoundError" in said.err


def test_a_failure_on_what_cannot_be_ported_is_for_a_person(devfix):
    program = f"import apex\n{TRAINING}"
    said = devfix("port", "--run", "main.py", main=program)
    assert (said.status, text()) == (1, program)
    assert "main.py:1: apex needs CUDA" in said.err


def test_a_port_that_would_break_a_working_program_is_withheld(devfix):
    program = INFERENCE + "assert str(model.weight.device) in ('cpu',)\n"
    said = devfix("port", "--run", "main.py", main=program)
    assert (said.status, text()) == (1, program)
    assert "main.py:5: on a machine with 1 GPU the ported program fails" in said.out


def test_float64_in_another_program_does_not_keep_this_one_off_mps(devfix):
    helper = "import torch\ndef ones():\n    return torch.ones(3, 4).cuda()\n"
    program = "from helper import ones\n" + INFERENCE.replace("torch.ones(3, 4)", "ones()")
    program = program.replace("2)", "2).cuda()")
    wide = program + "torch.ones(1).double().cuda()\n"
    said = devfix("port", "--run", "main.py", main=program, wide=wide, helper=helper)
    assert said.status == 1
    assert said.out.startswith("helper.py:1: this file picks MPS")
    assert "mps" in text()


def test_float64_that_only_a_run_shows_keeps_a_mac_on_its_cpu(devfix, run_program):
    Path("wide.txt").write_text("0.5 0.25")
    program = INFERENCE.replace("2)", "2).cuda()").replace("(3, 4)", "(3, 4).cuda()")
    program += (
        "import numpy\nprint(torch.tensor(getattr(numpy, 'load' + 'txt')('wide.txt')).cuda())\n"
    )
    said = devfix("port", "--run", "main.py", main=program)
    assert said.status == 1
    assert "MPS has no float64" in said.out
    assert run_program("main.py", 1, mps=True).status == 0
