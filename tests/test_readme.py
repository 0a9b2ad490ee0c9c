"""The README's commands run, and print what it shows."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text()
# For each command in its table: the exit status, and something that it prints.
EXPECTED = {
    "check": (1, "error[discarded-move]"),
    "diff": (1, "+        inputs = inputs.to(device)"),
    "fix": (0, "3 verified"),
    "verify": (0, "verified"),
    "run": (1, "cpu-table-cuda-index"),
    "port": (0, "Ported"),
    "test": (1, "positions.py:7:21 error[factory-on-cpu]"),
    "rule": (0, "discarded-move"),
}


def devfix(command, folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    arguments = [sys.executable, "-m", *shlex.split(command)]
    environment = {"PATH": str(Path(sys.executable).parent)}
    done = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_the_first_example_is_real_output(tmp_path):
    command, *shown = re.search(r"```console\n\$ (.*?)```", README, re.DOTALL)[1].splitlines()
    printed = devfix(f"{command} --cuda emulated", tmp_path)[1].splitlines()
    assert [line for line in printed if line in shown] == shown


@pytest.mark.parametrize("command", re.findall(r"\| `(devfix [^`]+)` \|", README))
def test_each_listed_command_works(command, tmp_path):
    status, text = EXPECTED[command.split()[1]]
    returned, printed = devfix(command, tmp_path)
    assert returned == status, printed
    assert text in printed


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_manuals_python_examples_do_what_their_comments_say(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(import .*?)```", (ROOT / "docs/usage.md").read_text(), re.S)
    names = {}
    exec("\n".join(blocks), names)
    assert "\nx = x.cuda()\n" in names["fixed"]
    assert capsys.readouterr().out == "h = torch.zeros(n, device=device)\n"
