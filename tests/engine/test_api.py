import subprocess
import sys

import pytest
from engine_samples import BROKEN, FIXED, SETUP, kaggle, notebook, sources

import devfix


def test_check_text(project):
    result = devfix.check_text(BROKEN, "pkg/a.py")
    (found,) = result.findings
    assert (found.rule, found.location.line, found.fix.applied) == ("discarded-move", 7, False)
    assert devfix.check_text(BROKEN, ignore=["discarded-move"]) == devfix.Result((), ())


@pytest.mark.parametrize("start", ["", "\ufeff", "# coding: latin-1\n# 漢\n"])
def test_fix_text_writes_nothing(start, project):
    on_disk = project("a.py", BROKEN)
    text, result = devfix.fix_text(start + BROKEN, on_disk, verify=False)
    assert (text, on_disk.read_text()) == (start + FIXED, BROKEN)
    assert [(found.fixed, found.fix.applied) for found in result.findings] == [(True, True)]


def test_fix_text_takes_a_notebook(project):
    data = kaggle(notebook(SETUP, "x.to(device)\nmodel(x)"))
    text, _ = devfix.fix_text(data.decode(), "a.ipynb", verify=False)
    assert sources(text) == [SETUP, "x = x.to(device)\nmodel(x)"]


def test_paths(project):
    path, bad = project("pkg/a.py", BROKEN), project("bad.py", "\n(")
    result = devfix.check_paths("pkg", bad)
    assert [found.location.path for found in result.findings] == [str(path)]
    assert [(problem.path, problem.line) for problem in result.problems] == [(str(bad), 2)]
    (found,) = devfix.fix_paths("pkg").findings
    assert (found.proof.status, path.read_text()) == ("verified", FIXED)


def test_a_wrong_rule_raises():
    with pytest.raises(devfix.SettingsError, match="did you mean `discarded-move`"):
        devfix.check_text("", select=["discard-move"])


def test_the_libcst_command(project):
    def saved(text):
        return f"# coding: latin-1\r\n# é\r\n{text}".encode("latin-1")

    broken, clean = project("a.py", saved(BROKEN)), project("b.py", FIXED)
    command = "-m libcst.tool codemod -x devfix.codemod.FixDevices . --no-format --no-verify"
    subprocess.run([sys.executable, *command.split()], check=True, capture_output=True)
    assert (broken.read_bytes(), clean.read_text()) == (saved(FIXED), FIXED)


def test_one_rule_may_be_given_as_a_string(project):
    assert len(devfix.check_text(BROKEN, select="discarded-move").findings) == 1
    assert not devfix.check_text(BROKEN, ignore="discarded-move").findings


def test_two_moves_into_a_one_line_loop_leave_no_blank_line():
    text = (
        "import torch\n"
        "from torch.utils.data import DataLoader, TensorDataset\n"
        "device = 'cuda' if torch.cuda.is_available() else 'cpu'\n"
        "net = torch.nn.Linear(2, 2).to(device)\n"
        "for x, y in DataLoader(TensorDataset(torch.ones(4, 2), torch.ones(4, 2))): net(x) - y\n"
    )
    fixed, _ = devfix.fix_text(text, verify=False)
    assert sorted(fixed.splitlines()[5:]) == [
        "    net(x) - y",
        "    x = x.to(device)",
        "    y = y.to(device)",
    ]
