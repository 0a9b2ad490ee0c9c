"""`run --fix` holds a repaired program to the results of the original."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from textwrap import dedent

import pytest

from devfix.data.edits import Replace
from devfix.run import concluding

TRAPS = Path(__file__).parents[1] / "fixtures" / "traps"
pytestmark = pytest.mark.skipif(
    sys.version_info < (3, 11), reason="Python 3.10 tells the line that failed, not the column"
)
START = """
import logging, os, random, sys, time
import numpy as np
import torch
from torch import nn
device = "cuda" if torch.cuda.is_available() else "cpu"
x = torch.ones(3, device=device)
"""
BUG = START + "y = torch.ones(3)\nz = (x + y).sum()\n"
TWOS = "torch.full((3,), 2.0, device=device)"
LAYERS = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(3, 3)
        self.layers = [nn.Linear(3, 3)]
    def forward(self, x):
        return self.layers[0](self.first(x))
net = Net().to(device)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
net(x).sum().backward()
optimizer.step()
"""


@pytest.fixture
def rewrite_as(monkeypatch):
    """Makes the planner write this in place of `torch.ones(3)`."""
    review = concluding.review

    def mislead(text):
        def wrong(finding):
            if finding.rule != "factory-on-cpu" or finding.fix is None:
                return finding
            return replace(finding, fix=replace(finding.fix, edits=(Replace(finding.span, text),)))

        monkeypatch.setattr(concluding, "review", lambda facts: [*map(wrong, review(facts))])

    return mislead


def proofs(ran):
    return [(finding["proof"]["status"], finding["proof"]["reason"]) for finding in ran.findings]


@pytest.mark.parametrize(
    ("end", "wrong", "reason"),
    [
        ("print(z.item())", TWOS, "it printed `9.0` in place of `6.0`"),
        ("logging.warning('sum %s', z.item())", TWOS, "`sum 9.0` in place of `sum 6.0`"),
        ("print(time.perf_counter() % 1, z.item() / 7)", TWOS, "1.2857"),
        (
            "w = x.clone().requires_grad_()\n(w.sum() * z).backward()\ntorch.optim.SGD([w]).step()",
            TWOS,
            "the parameters differed after optimizer step 1",
        ),
        ("", "torch.ones(3).cuda()", "with no GPU, where the program ran, it failed"),
        ("print(z.item())", "x * x.is_cuda", "on a machine with no GPU the results changed"),
    ],
    ids=["printed", "logged", "beside a timing", "stepped", "needs a GPU", "differs with no GPU"],
)
def test_a_rewrite_that_changes_a_result_is_refuted(devfix_run, rewrite_as, end, wrong, reason):
    rewrite_as(wrong)
    ran = devfix_run("--fix", text=BUG + end)
    [(status, why)] = proofs(ran)
    assert (ran.status, status) == (1, "refuted") and reason in why
    assert "y = torch.ones(3)\n" in Path("train.py").read_text()


def test_a_machine_with_more_gpus_must_still_run(devfix_run, rewrite_as):
    rewrite_as("torch.ones(3, device=device)")
    text = START + dedent("""
        x = x.cpu() if torch.cuda.device_count() > 1 else x
        print(x + torch.ones(3))
        """)
    [(status, why)] = proofs(devfix_run("--fix", text=text))
    assert status == "refuted" and "with 2 GPUs, where the program ran" in why


def test_seeds_timings_addresses_and_devices_need_no_further_run(devfix_run):
    end = """
        print(torch.rand(1), random.random(), np.random.rand(), np.random.default_rng().random())
        print(y, y.device, y.type(), y.is_cuda, object(), sys.modules["tempfile"].mkdtemp())
        print(f"took {time.perf_counter()}, {time.perf_counter()} ms", time.strftime("%X"))
        """
    ran = devfix_run("--fix", text=BUG + dedent(end))
    assert proofs(ran) == [("verified", None)]
    assert len(ran.printed) == 4  # before and after, with one GPU and with none


@pytest.mark.parametrize(
    ("end", "wrong", "gap"),
    [
        ("print(os.urandom(8).hex())", None, "two runs of the original differ"),
        (
            "start = time.time()\ntime.sleep(0.2 * (str(y.device) != 'cpu'))\n"
            "print(round(time.time() - start, 1))",
            None,
            "two runs of the original differ",
        ),
        ("print(torch.rand_like(y))", "torch.ones_like(x)", "random draws have moved to a GPU"),
    ],
    ids=["noise", "a bare timing that two runs share", "draws"],
)
def test_the_proof_says_when_numbers_were_not_compared(devfix_run, rewrite_as, end, wrong, gap):
    rewrite_as(wrong or "torch.ones(3, device=device)")
    ran = devfix_run("--fix", text=BUG + end)
    [(status, why)] = proofs(ran)
    assert (ran.status, status) == (0, "verified") and f"numbers were not compared: {gap}" in why


def test_a_fix_that_is_to_train_more_layers_may_change_the_numbers(devfix_run):
    ran = devfix_run("--fix", "--unsafe-fixes", text=START + LAYERS)
    [(status, why)] = proofs(ran)
    assert (ran.status, status) == (0, "verified") and "the numbers changed" in why
    assert "nn.ModuleList" in Path("train.py").read_text()


def test_it_is_no_cover_for_another_fix(devfix_run, rewrite_as):
    rewrite_as(TWOS)
    ran = devfix_run("--fix", "--unsafe-fixes", text=BUG + "print(z.item())\n" + LAYERS)
    assert [finding["fix"]["applied"] for finding in ran.findings] == [False, True]


def test_runs_for_comparison_write_nothing_even_where_writes_are_allowed(devfix_run):
    ran = devfix_run("--fix", "--allow-writes", text=BUG + "open(f'on-{device}', 'w').close()")
    assert len(ran.printed) == 4
    assert [path.name for path in Path().glob("on-*")] == ["on-cuda"]


def test_with_nothing_to_write_there_is_one_run(devfix_run):
    assert len(devfix_run("--fix", text=START + LAYERS).printed) == 1


@pytest.mark.parametrize(
    ("trap", "is_repaired"),
    [
        ("run/update-in-place", True),
        ("run/stays-a-leaf", False),
        ("legacy-constructor-aliases", False),
        ("shares-memory-with-array", True),
        ("buffer-would-be-cast", True),
    ],
)
def test_a_trap_is_repaired_or_left_alone(devfix_run, run_program, tmp_path, trap, is_repaired):
    original = TRAPS / f"{trap}.py"
    script = shutil.copyfile(original, tmp_path / "train.py")
    meant = run_program(script, 0)
    ran = devfix_run("--fix", "--unsafe-fixes", "train.py")
    if is_repaired:
        assert ran.status == 0
        assert [run_program(script, gpus)[:2] for gpus in (0, 1)] == [meant[:2]] * 2
    else:
        assert proofs(ran)[0][0] == "refuted" and script.read_text() == original.read_text()
