"""Nothing in a checked project runs. Each trap here would leave a file in `sprung/`."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from engine_samples import SETUP, jupyter, notebook

# The installed command, since `python -m` puts the working folder on the path by itself.
DEVFIX = shutil.which("devfix", path=os.path.dirname(sys.executable))


class Trap:
    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return open, (self.mark, "w")


@pytest.fixture
def sprung(project, tmp_path):
    marks = tmp_path / "sprung"
    marks.mkdir()

    def trap(name):
        return f"open({str(marks / name)!r}, 'w')"

    for module in ("torch", "numpy", "sitecustomize", "usercustomize", "json", "ast", "devfix"):
        project(f"{module}.py", trap(module))
    project("helper.py", f"{trap('import')}\ndef size():\n    {trap('call')}\n    return 3\n")
    project("trap.pth", f"import os; {trap('pth')}")
    for python in (".venv/bin/python", ".venv/bin/python3", "python", "python3"):
        project(python, f"#!/bin/sh\ntouch '{marks}/interpreter'\n").chmod(0o755)
    project(".venv/pyvenv.cfg", "")
    project(".python-version", ".venv")
    weights = project("weights.pt", pickle.dumps(Trap(str(marks / "torch.load"))))
    array = project("array.npy", pickle.dumps(Trap(str(marks / "np.load"))))
    sizes = [
        "helper.size()",
        f"len({trap('open')}.name)",
        f"eval({trap('eval')!r}).fileno()",
        f"__import__('os').system('touch {marks}/system')",
        f"len(torch.load({str(weights)!r}, map_location='cpu', weights_only=False))",
        f"len(np.load({str(array)!r}, allow_pickle=True))",
        f"len([torch.save(x, {str(marks / 'torch.save')!r})])",
        f"len([np.ones(1).tofile({str(marks / 'tofile')!r})])",
    ]
    lines = [f"x.to(device) + torch.ones({size})" for size in sizes]
    lines = [f"print(model(torch.ones(4, {size})))" for size in sizes] + lines[:2]
    project("train.py", f"import helper\nimport numpy as np\n{SETUP}" + "\n".join(lines) + "\n")
    cells = [f"!touch {marks}/shell", f"%run torch.py\n{SETUP}", "x.to(device)\nmodel(x)"]
    project("n.ipynb", jupyter(notebook(*cells)))
    return marks


def run(*arguments):
    environment = {k: v for k, v in os.environ.items() if k not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    # An empty entry in these means the working folder.
    environment["PATH"] = f"{os.pathsep}{environment['PATH']}"
    command = [DEVFIX, *arguments, "--output-format", "json"]
    return subprocess.run(command, capture_output=True, text=True, env=environment)


def test_the_traps_work(sprung):
    subprocess.run([sys.executable, "train.py"], capture_output=True)
    with pickle.loads(Path("weights.pt").read_bytes()):
        assert {"import", "numpy", "torch", "torch.load"} <= set(os.listdir(sprung))


@pytest.mark.parametrize("command", ["check", "diff", "verify", "fix"])
def test_nothing_in_the_project_runs(command, sprung):
    ran = run(command)
    findings = json.loads(ran.stdout)
    assert len(findings) >= 9, ran.stderr
    if command != "check":
        # Snippets did run, from the very statements that hold the traps.
        proofs = [found["proof"] for found in findings if found["path"] == "train.py"]
        assert any(proof and proof["status"] == "verified" for proof in proofs)
    assert os.listdir(sprung) == []


def test_settings_cannot_name_an_interpreter(sprung, project):
    project("pyproject.toml", "[tool.devfix]\npython = '.venv/bin/python'")
    assert run("fix").returncode == 2
    assert os.listdir(sprung) == []
