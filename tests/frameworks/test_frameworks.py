"""`devfix run` with the real libraries, which `make test-frameworks` installs."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parents[1] / "fixtures" / "frameworks"
BUGS = {"hf_trainer": 3, "accelerate_teacher": 3, "accelerate_wrapped": 1, "lightning_metrics": 3}
TORCHRUN = ["torchrun", "--standalone", "--nproc_per_node", "2"]


@pytest.fixture
def devfix_run(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "devfix", "run", "--python", sys.executable]
        command += ["--output-format", "json", "--output-file", "findings.json", *arguments]
        variables = os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
        variables["TMPDIR"] = str(tmp_path)  # torchrun leaves a folder there
        ran = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=900
        )
        return ran, json.loads((tmp_path / "findings.json").read_text())

    return run


def accelerate_launch():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    options = ["--multi_gpu", "--num_processes", "2", "--main_process_port", port]
    return ["accelerate", "launch", *options]


@pytest.mark.parametrize(("name", "bugs"), BUGS.items())
def test_a_broken_program_is_repaired_and_then_runs_clean(devfix_run, tmp_path, name, bugs):
    shutil.copy(PROGRAMS / "broken" / f"{name}.py", tmp_path / "train.py")
    ran, found = devfix_run("--fix", "--unsafe-fixes", "train.py")
    assert ran.returncode == 0, ran.stderr
    assert len(found) >= bugs
    ran, found = devfix_run("--strict", "train.py")
    assert (ran.returncode, found) == (0, []), ran.stderr


def test_a_repair_on_one_gpu_holds_on_two_ranks(devfix_run, tmp_path):
    shutil.copy(PROGRAMS / "broken" / "accelerate_wrapped.py", tmp_path / "train.py")
    devfix_run("--fix", "train.py")
    assert "accelerator.device" in (tmp_path / "train.py").read_text()
    ran, found = devfix_run("--strict", *accelerate_launch(), "train.py")
    assert (ran.returncode, found) == (0, []), ran.stderr


@pytest.mark.parametrize("name", ["with_accelerate", "with_trainer", "with_lightning"])
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_correct_program_has_no_finding(devfix_run, tmp_path, name, ranks):
    shutil.copy(PROGRAMS / "correct" / f"{name}.py", tmp_path / "train.py")
    launchers = {"with_accelerate": accelerate_launch(), "with_trainer": TORCHRUN}
    launcher = launchers.get(name, []) if ranks > 1 else []  # Lightning starts its own ranks
    ran, found = devfix_run("--gpus", str(ranks), *launcher, "train.py")
    assert (ran.returncode, found) == (0, []), ran.stderr
    for rank in range(ranks):
        assert f"trained on cuda:{rank} of {ranks}" in ran.stdout.replace("cuda of", "cuda:0 of")
