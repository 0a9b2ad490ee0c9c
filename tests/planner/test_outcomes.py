"""How the commands tell of a fix that has a risk, or that cures only some uses."""

import json

import pytest
from planning import PREAMBLE

from devfix.cli import main

RISKY = """
import numpy as np
weights = torch.ones(3, device=device)
array = weights.numpy()
array[0] = 5
print(weights)
"""
RISK = "on the CPU the array shares the tensor's memory, and a copy would miss the writes"
# NumPy needs `total` on the CPU, so the sum can take a copy and the update cannot.
PARTLY = """
total = torch.zeros(2)
out = model(torch.ones(4, device=device)).detach()
print(total.numpy())
print(out + total)
total.add_(out)
"""


@pytest.fixture
def script(tmp_path):
    return tmp_path / "train.py"


@pytest.fixture
def devfix(script, capfd):
    def run(body, *arguments):
        script.write_text(PREAMBLE + body)
        status = main([*arguments, str(script)])
        return status, capfd.readouterr().out

    return run


@pytest.fixture
def as_json(devfix):
    def run(body, *arguments):
        status, text = devfix(body, *arguments, "--output-format=json")
        (finding,) = json.loads(text)
        return status, finding

    return run


def test_a_risk_is_told_and_its_fix_is_not_made(devfix, script):
    status, text = devfix(RISKY, "fix", "--no-verify")
    assert f"unsafe because {RISK}" in text
    assert (status, script.read_text()) == (1, PREAMBLE + RISKY)


def test_json_has_the_risk_of_an_unsafe_fix_only(as_json):
    risky = as_json(RISKY, "check")[1]["fix"]
    safe = as_json(RISKY.replace("array[0] = 5", ""), "check")[1]["fix"]
    assert (risky["safety"], risky["risk"]) == ("unsafe", RISK)
    assert (safe["safety"], safe["risk"]) == ("safe", None)


def test_a_partial_fix_is_written_and_called_so(devfix, script):
    status, text = devfix(PARTLY, "fix", "--no-verify")
    assert "partly fixed: " in text
    assert "print(out + total.to(out.device))" in script.read_text()
    assert status == 1


def test_a_partial_fix_keeps_its_finding_and_is_not_verified(as_json):
    status, finding = as_json(PARTLY, "fix")
    assert (finding["fix"]["applied"], finding["fix"]["partial"]) == (True, True)
    assert (status, finding["fixed"], finding["proof"]["status"]) == (1, False, "unverified")


def test_the_same_fix_is_whole_without_the_other_use(as_json):
    status, finding = as_json(PARTLY.replace("total.add_(out)", ""), "fix")
    assert (status, finding["fix"]["partial"], finding["proof"]["status"]) == (0, False, "verified")


def test_a_partial_fix_is_withheld_if_verified_ones_are_required(devfix, script):
    status, text = devfix(PARTLY, "fix", "--require-verified")
    assert "not fixed: " in text and "--require-verified was given" in text
    assert (status, script.read_text()) == (1, PREAMBLE + PARTLY)
