"""`devfix run --mps`, and the machine with no GPU."""

import json
import sys
from pathlib import Path

import pytest

from devfix.cuda.trace.plan import Plan
from devfix.run.launching import Launcher

CASES = Path(__file__).parents[1] / "fixtures" / "mac"
FALLBACK = 'os.environ["PYTORCH_ENABLE_MPS_FALLBACK"] = "1"'


def test_one_run_shows_each_bug_once(devfix_run):
    result = devfix_run(
        "--mps",
        text="""
        import numpy as np, torch
        device = "mps" if torch.backends.mps.is_available() else "cpu"
        early = torch.ones(2).cuda()
        x = torch.from_numpy(np.ones(2)).to(device)
        y = (x * 2 + early).exp().float()
        z = torch.ones(2).type(y.type()) + y
        torch.linalg.eig(z.diag())
        print((z + torch.ones(2)).device)
        """,
    )
    assert result.places() == [
        ("hardcoded-cuda", 3),
        ("float64-on-mps", 4),
        ("type-string-on-mps", 6),
        ("operator-missing-on-mps", 7),
        ("factory-on-cpu", 8),
    ]
    assert result.printed == ["mps:0\n"]
    assert "5 findings on emulated MPS" in result.stderr


def test_a_mac_has_no_count_of_gpus(devfix_run):
    result = devfix_run("--mps", "--gpus", "1", text="print()")
    assert (result.status, result.printed) == (2, [])


@pytest.mark.parametrize(
    ("start", "is_late"),
    [(f"{FALLBACK}; import torch", False), (f"import torch; {FALLBACK}", True)],
)
def test_the_fallback_must_be_set_before_torch_is_imported(devfix_run, start, is_late):
    text = f"import os; {start}\ntorch.linalg.eig(torch.eye(2, device='mps'))"
    result = devfix_run("--mps", text=text)
    assert (len(result.findings), "too late" in result.stderr) == (is_late, is_late)


@pytest.mark.parametrize("machine", [["--gpus", "0"], ["--mps"]], ids=" ".join)
def test_calls_that_need_cuda_are_each_reported(devfix_run, machine):
    result = devfix_run(
        *machine,
        text="""
        import torch
        torch.cuda.set_device(-1)
        torch.cuda.set_device(0)
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        print("end")
        """,
    )
    assert result.places() == [("hardcoded-cuda", 3), ("hardcoded-cuda", 4)]
    assert result.printed == ["end\n"]


def test_a_fix_is_proved_on_the_mac_and_compared_elsewhere(devfix_run):
    result = devfix_run(
        *("--mps", "--fix", "--output-format", "json"),
        text="""
        import torch
        device = "mps" if torch.backends.mps.is_available() else "cpu"
        print((torch.ones(2, device=device) + torch.ones(2)).sum().item())
        """,
    )
    [proof] = [finding["proof"] for finding in result.findings]
    assert (proof["status"], proof["cuda"], proof["backend"]) == ("verified", "emulated", "mps")
    assert "with no GPU" in result.stderr and "with 1 GPU" in result.stderr


@pytest.mark.parametrize(
    ("gpus", "mps", "device"), [(0, False, "cpu"), (1, False, "cuda"), (1, True, "mps")]
)
def test_a_step_names_the_devices_of_its_parameters(devfix_run, gpus, mps, device):
    Path("train.py").write_text(
        f"import torch\nlayer = torch.nn.Linear(1, 1).to({device!r})\n"
        "torch.optim.SGD([*layer.parameters(), torch.zeros(1)], lr=1).step()"
    )
    plan = Plan(["train.py"], False, gpus, True, None, ".", compared=True, mps=mps)
    outcome = Launcher(sys.executable, plan, repeats=False, keeps_stdout=True).run({}, {})
    assert [step["devices"] for step in outcome.of("stepped")] == [sorted({"cpu", device})]


@pytest.mark.parametrize("case", sorted(CASES.glob("*/case.json")), ids=lambda it: it.parent.name)
def test_a_reported_bug_shows_at_its_line(devfix_run, case):
    result = devfix_run("--mps", text=case.with_name("before.py").read_text())
    [(_, line)] = result.places()
    assert line in json.loads(case.read_text())["lines"]
