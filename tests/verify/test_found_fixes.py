"""The rules' fixes for the sample programs are verified, and spoilt ones are refuted."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from proposals import rewrites_in
from sampling import SAMPLED_RULES

ROOT = Path(__file__).parents[2]
CASES = sorted(it.parent for it in ROOT.glob("tests/fixtures/cases/*/before.py"))
CATALOGUE = [ROOT / "codemods" / rule for rule in sorted(SAMPLED_RULES)]
# Its fix acts while torch is loaded, which only a whole run can show.
CATALOGUE.remove(ROOT / "codemods" / "operator-missing-on-mps")
# The text that a fix adds when it gives a factory a device, or appends a move.
KEYWORD = re.compile(r", device=[\w.]+$")
MOVE = re.compile(r"\.to\([\w.]+\)$")


@pytest.mark.parametrize("folder", [*CASES, *CATALOGUE], ids=lambda folder: folder.name)
def test_every_proposed_fix_is_verified(verifier, folder):
    rewrites, codes = rewrites_in(folder)
    assert rewrites, "expected a fix to prove, got none"
    proofs = verifier.prove(rewrites, codes)
    assert [proof.reason for proof in proofs if proof.status != "verified"] == []


@pytest.mark.parametrize(
    ("keyword", "move"),
    [
        pytest.param(", device='cpu'", ".to('cpu')", id="wrong device"),
        pytest.param(r"\g<0>, on=1", r"\g<0>.to(on=1)", id="unknown keyword"),
        pytest.param(", device=nowhere", ".to(nowhere)", id="unbound name"),
    ],
)
def test_every_spoilt_fix_is_refuted(verifier, keyword, move):
    statuses = []
    for folder in CATALOGUE:
        rewrites, codes = rewrites_in(folder)
        for rewrite in rewrites:
            patches = tuple(
                replace(it, text=MOVE.sub(move, KEYWORD.sub(keyword, it.text)))
                for it in rewrite.patches
            )
            if patches != rewrite.patches and rewrite.finding.machine:
                (proof,) = verifier.prove([replace(rewrite, patches=patches)], codes)
                statuses.append((folder.name, proof.status))
    assert len(statuses) >= 5
    assert [it for it in statuses if it[1] != "refuted"] == []


def long_script(folder, bugs):
    lines = ["import torch", 'device = torch.device("cuda")']
    for n in range(bugs):
        lines += [f"net{n} = torch.nn.Linear(3, 1).to(device)", f"x{n} = torch.zeros(2, 3)"]
    lines += [f"y{n} = net{n}(x{n})" for n in range(bugs)]
    (folder / "before.py").write_text("\n".join(lines) + "\n")
    return rewrites_in(folder)


def test_a_witness_does_not_grow_with_its_function(tmp_path):
    sizes = []
    for bugs in (50, 100):
        rewrites, _ = long_script(tmp_path, bugs)
        stops = rewrites[-1].finding.fix.witness.stops
        sizes.append(sum(len(stop.scope) + len(stop.values) for stop in stops))
    assert sizes[1] < sizes[0] * 1.3


def test_a_fix_in_a_long_function_is_verified(verifier, tmp_path):
    rewrites, codes = long_script(tmp_path, 50)
    assert [proof.status for proof in verifier.prove(rewrites[-1:], codes)] == ["verified"]


def test_moving_a_library_models_result_is_not_refuted_by_its_stand_in(fix, tmp_path):
    (tmp_path / "main.py").write_text(
        "import torch, torchvision, matplotlib.pyplot as plt\n"
        "device = 'cuda' if torch.cuda.is_available() else 'cpu'\n"
        "net = torchvision.models.resnet18().to(device)\n"
        "plt.imshow(net(torch.ones(1, 3, 8, 8, device=device)))\n"
    )
    (report,) = fix(tmp_path, unsafe=True)
    assert report.fixed, report.proof.reason
