import os
import subprocess
import sys

import pytest

GPU_TESTS = """
import pytest, torch
from conftest import GPUS

def test_the_conftest_file_saw_the_gpus():
    assert GPUS == 2

@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_correct_use():
    assert (torch.ones(2, device="cuda:1") * 2).device.index == 1

def test_a_device_bug():
    torch.ones(2, device="cuda") + torch.ones(2)

def test_a_graph():
    torch.cuda.CUDAGraph()
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "pytest", "-p", "devfix.pytest_plugin", "-rs", *arguments]
        environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def test_gpu_tests_run_fail_or_are_skipped_as_they_should(run_pytest, tmp_path):
    (tmp_path / "conftest.py").write_text("import torch\nGPUS = torch.cuda.device_count()\n")
    (tmp_path / "test_gpu.py").write_text(GPU_TESTS)
    output = run_pytest("--emulate-cuda=2").stdout
    assert "devfix: 2 emulated GPU(s)" in output
    assert "1 failed, 2 passed, 1 skipped" in output
    assert "Expected all tensors to be on the same device" in output
    assert "\ntest_gpu.py:13: RuntimeError\n" in output
    assert "CUDA graphs are not emulated" in output


def test_a_path_after_the_bare_flag_is_a_path(run_pytest, tmp_path):
    (tmp_path / "test_one.py").write_text(
        "import torch\ndef test(): assert torch.cuda.device_count() == 1\n"
    )
    (tmp_path / "test_other.py").write_text("def test(): assert False\n")
    ran = run_pytest("--emulate-cuda", "test_one.py")
    assert ran.returncode == 0 and "1 passed" in ran.stdout, ran.stdout + ran.stderr


def test_without_the_flag_torch_is_not_imported(run_pytest, tmp_path):
    (tmp_path / "test_plain.py").write_text(
        "import sys\ndef test(): assert 'torch' not in sys.modules\n"
    )
    ran = run_pytest()
    assert ran.returncode == 0 and "devfix:" not in ran.stdout, ran.stdout


def test_a_bad_number_is_a_usage_error(run_pytest):
    ran = run_pytest("--emulate-cuda=many")
    assert ran.returncode == 4 and "takes a number of GPUs, not 'many'" in ran.stderr
