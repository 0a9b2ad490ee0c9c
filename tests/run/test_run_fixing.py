import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from devfix.cli import main
from devfix.data.edits import Replace
from devfix.run import concluding

FIXTURES = Path(__file__).parents[1] / "fixtures"
needs_columns = pytest.mark.skipif(
    sys.version_info < (3, 11), reason="Python 3.10 tells the line that failed, not the column"
)
CASES = sorted(path.parent for path in FIXTURES.glob("cases/*/case.json"))
GPUS = {"cpu": 0, "cuda1": 1, "cuda2": 2}
ONE_BUG = """
    import torch
    x = torch.ones(3, device="cuda")
    y = torch.ones(3)
    print((x + y).sum().item())
    """


@needs_columns
def test_five_bugs_are_repaired_by_one_command(devfix_run, tmp_path, capfd):
    shutil.copytree(FIXTURES / "five_bugs", tmp_path, dirs_exist_ok=True)
    main(["check", "--output-format", "json"])
    assert len(json.loads(capfd.readouterr().out)) == 3
    ran = devfix_run("--fix", "train.py")
    assert ran.status == 0, ran.stderr
    assert [finding["proof"]["status"] for finding in ran.findings] == ["verified"] * 5
    for gpus in "01":
        again = devfix_run("--strict", "--gpus", gpus, "train.py")
        assert (again.status, again.printed) == (0, ran.printed[:1])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_fails_and_a_rewrite_that_is_verified_repairs_it(
    devfix_run, run_program, case, tmp_path
):
    label = json.loads((case / "case.json").read_text())
    gpus = GPUS[label["machine"]]
    shutil.copy(case / "before.py", tmp_path)
    if (case / "prepare.py").exists():
        run_program(shutil.copy(case / "prepare.py", tmp_path), GPUS[label["prepare_machine"]])
    ran = devfix_run("--fix", "--unsafe-fixes", "--gpus", str(gpus), "before.py")
    if label["error"] in ("resumed run differs", "did not converge"):  # no device error is raised
        assert (ran.status, ran.findings) == (1, [])
        return
    rules = [finding["rule"] for finding in ran.findings]
    # With no columns, the cause of a failure in a line of several calls may get another name.
    assert label["kind"] in rules or (rules and sys.version_info < (3, 11))
    assert (ran.status == 0) == (run_program("before.py", gpus, tmp_path).status == 0)


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        ("torch.ones(3, device=nowhere)", "NameError"),
        ("torch.ones(4, device=x.device)", "must match the size"),
        ("torch.zeros(3).clone()", ""),
    ],
    ids=["unbound name", "breaks a later line", "cures nothing"],
)
def test_a_wrong_rewrite_is_not_kept(devfix_run, monkeypatch, wrong, reason):
    review = concluding.review

    def mislead(facts):
        return [
            replace(f, fix=replace(f.fix, edits=(Replace(f.span, wrong),))) for f in review(facts)
        ]

    monkeypatch.setattr(concluding, "review", mislead)
    ran = devfix_run("--fix", text=ONE_BUG)
    assert ran.status == 1 and "y = torch.ones(3)\n" in Path("train.py").read_text()
    assert not ran.findings[0]["fix"]["applied"]
    assert reason in ((ran.findings[0]["proof"] or {}).get("reason") or "")


def test_a_fix_is_not_verified_if_the_next_run_passes_it_by(devfix_run):
    ran = devfix_run(
        "--fix",
        "--allow-writes",
        text="""
        import os, torch
        x = torch.ones(3, device="cuda")
        if not os.path.exists("cache"):
            y = torch.ones(3)
            torch.save(x + y, "cache")
        """,
    )
    assert ran.findings[0]["proof"]["status"] == "unverified"


@needs_columns
def test_an_installed_package_is_mended_from_outside(devfix_run, tmp_path):
    library = tmp_path / "env" / "site-packages" / "noise.py"
    library.parent.mkdir(parents=True)
    library.write_text(text := "import torch\ndef like(x):\n    return torch.ones(x.shape)\n")
    ran = devfix_run(
        "--fix",
        text="""
        import sys, torch
        sys.path.append("env/site-packages")
        import noise
        x = torch.ones(3, device="cuda")
        print(x + noise.like(x))
        """,
    )
    assert ran.status == 0 and library.read_text() == text
    assert "noise.like(x).to(x.device)" in Path("train.py").read_text()


def test_an_imported_file_of_the_project_is_mended_at_the_cause(devfix_run):
    Path("masks.py").write_text("import torch\ndef like(x):\n    return torch.ones(x.shape)\n")
    ran = devfix_run(
        "--fix",
        text="""
        import masks, torch
        x = torch.ones(3, device="cuda")
        print(x + masks.like(x))
        """,
    )
    assert ran.status == 0
    assert "torch.ones(x.shape, device=x.device)" in Path("masks.py").read_text()


def changed_lines(devfix_run, text, *options):
    ran = devfix_run("--fix", *options, text=text)
    assert ran.status == 0, ran.stderr
    old = {line.strip() for line in text.splitlines()}
    new = (line.strip() for line in Path("train.py").read_text().splitlines())
    return [line for line in new if line not in old]


@needs_columns
def test_a_batch_moves_once_and_not_by_a_layer_of_the_model(devfix_run):
    text = """
        import torch
        from torch import nn

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(4, 2)
            def forward(self, x):
                return self.fc(x)

        def train(model, loader):
            for batch in loader:
                print(nn.functional.cross_entropy(model(batch["x"]), batch["y"]))

        rows = [{"x": torch.ones(4), "y": 1}] * 2
        train(Net().cuda(), torch.utils.data.DataLoader(rows, 2))
        """
    assert changed_lines(devfix_run, text) == [
        "batch = {key: value.to(next(model.parameters()).device) for key, value in batch.items()}"
    ]


@needs_columns
def test_the_answer_of_a_split_model_comes_back_once(devfix_run):
    text = """
        import torch

        def split(x):
            return x.to("cuda:1") * 2

        x = torch.ones(2, 3, device="cuda:0")
        last = split(x)[-1]
        print(last * x)
        print(torch.cat([x[0], last]))
        """
    assert changed_lines(devfix_run, text, "--gpus", "2") == ["last = split(x)[-1].to(x.device)"]


def test_a_device_that_torch_cannot_read_is_mended_by_the_analysis(devfix_run):
    text = """
        import torch
        x = torch.ones(3, device="cuda" if torch.cuda.is_available() else "cpu")
        print(x + torch.ones(3, device=x.get_device()))
        """
    assert changed_lines(devfix_run, text, "--gpus", "0") == [
        "print(x + torch.ones(3, device=x.device))"
    ]


def test_modules_with_state_of_their_own_in_a_dict_are_registered(devfix_run):
    text = """
        import torch
        from torch import nn

        class Total(nn.Module):
            def __init__(self):
                super().__init__()
                self.total = torch.zeros(2)

            def _apply(self, move):
                self.total = move(self.total)
                return self

            def forward(self, x):
                self.total += x

        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.scale = nn.Parameter(torch.ones(2))
                self.totals = {"seen": Total()}

        net = Net().cuda()
        net.totals["seen"](net.scale.detach())
    """
    ran = devfix_run("--fix", "--unsafe-fixes", text=text)
    assert (ran.status, ran.places()) == (0, [("unregistered-submodule", 20)])
    assert 'nn.ModuleDict({"seen": Total()})' in Path("train.py").read_text()
