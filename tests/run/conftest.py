import json
import sys
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import pytest

from devfix.cli import main
from devfix.run.launching import Launcher

TRACED = "import sys\nfrom devfix.cuda.trace.program import main\nmain(sys.argv[1])\n"


class Result(NamedTuple):
    status: int
    findings: list
    stdout: str
    stderr: str
    # What each run of the program printed.
    printed: list

    def places(self):
        return [(finding["rule"], finding["line"]) for finding in self.findings]


@pytest.fixture
def devfix_run(run_program, real_cuda, tmp_path, tmp_path_factory, monkeypatch, capfd):
    """`devfix run ARGUMENTS` in `tmp_path`, with the program in a fork that already has torch."""
    if real_cuda:
        pytest.skip("`devfix run` always emulates")
    aside = tmp_path_factory.mktemp("aside")
    (aside / "traced.py").write_text(TRACED)
    printed, job = [], [0]

    def wait_for(launcher, command, folder, plan):
        ran = run_program(aside / "traced.py", 0, tmp_path, command[-1:], ranks=job[0])
        printed.append(ran.stdout)
        sys.stderr.write(ran.stderr)
        return ran.status, None

    monkeypatch.setattr(Launcher, "_wait_for", wait_for)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, text=None, ranks=0):
        """With `text`, that is the program, as train.py. `ranks` are started as by torchrun."""
        job[0] = ranks
        if text is not None:
            Path("train.py").write_text(dedent(text).lstrip("\n"))
            arguments = (*arguments, "train.py")
        printed.clear()
        output = aside / "findings.json"
        output.write_text("")
        status = main(["run", "--output-format", "json", "--output-file", str(output), *arguments])
        return Result(
            status, json.loads(output.read_text() or "[]"), *capfd.readouterr(), printed[:]
        )

    return run
