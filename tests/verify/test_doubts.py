"""Code that a proof reads and does not run: it doubts a copy only where that code can tell."""

import pytest

HEAD = """import numpy as np
import torch
device = "cuda" if torch.cuda.is_available() else "cpu"
net = torch.nn.Linear(2, 2).to(device)
from helpers import work
"""
ARRAY = "work(net.weight.detach().numpy())\nprint(net(torch.ones(2, device=device)))\n"
# The body of `work(a)`, and the line of helpers.py at which it writes into `a`.
HELPERS = {
    "reads": ("return a.sum()", None),
    "writes to a new array": ("a = a * 2\n    a[0] = 0", None),
    "writes to a list that holds it": ("kept = [a]\n    kept[0] = None", None),
    "writes": ("a[0] = 0", 2),
    "writes through a view": ("row = a.reshape(-1)\n    row += 1", 3),
    "writes on one branch": ("if a.any():\n        a = a * 2\n    a[0] = 0", 4),
    "writes in the next turn": ("b = a * 2\n    for _ in a:\n        b += 1\n        b = a", 4),
    "writes through a callback": ("list(map(lambda row: row.fill(0), a))", 2),
}


@pytest.mark.parametrize(("body", "line"), HELPERS.values(), ids=HELPERS)
def test_a_helper_in_another_file(found, tmp_path, body, line):
    (tmp_path / "helpers.py").write_text(f"def work(a):\n    {body}\n")
    (proof,) = found(HEAD + ARRAY)
    assert proof.status == ("unverified" if line else "verified"), proof.reason
    assert not line or f"written at helpers.py:{line}" in proof.reason


def test_a_write_that_nothing_reads_afterwards_is_no_harm(found, tmp_path):
    (tmp_path / "helpers.py").write_text("def work(a):\n    a[0] = 0\n")
    (proof,) = found(HEAD + "work(net.weight.detach().numpy())\n")
    assert proof.status == "verified", proof.reason


def test_a_helper_is_never_imported(found, tmp_path):
    mark = tmp_path / "imported"
    (tmp_path / "helpers.py").write_text(f"open({str(mark)!r}, 'w')\ndef work(a):\n    a[0] = 0\n")
    (proof,) = found(HEAD + ARRAY)
    assert "helpers.py:3" in proof.reason
    assert not mark.exists()


def test_a_helper_that_does_not_parse_is_passed_over(found, tmp_path):
    (tmp_path / "helpers.py").write_text("def work(a):\n    print a\n")
    (proof,) = found(HEAD + ARRAY)
    assert proof.status == "verified", proof.reason


@pytest.mark.parametrize(("use", "status"), [("", "verified"), ("if flag: ", "unverified")])
def test_a_call_may_work_if_its_bug_lies_on_a_branch(found, use, status):
    step = f"def step(x, flag):\n    work(x)\n    {use}net(x)\nstep(torch.ones(2), input())\n"
    (proof,) = found(HEAD + step, ("ones(2)", "ones(2, device=device)"))
    assert proof.status == status, proof.reason
