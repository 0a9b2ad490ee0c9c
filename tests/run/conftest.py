import json
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import pytest

from devfix.cli import main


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
def devfix_run(forked_runs, tmp_path_factory, capfd):
    """`devfix run ARGUMENTS` in `tmp_path`."""
    aside, printed = tmp_path_factory.mktemp("aside"), forked_runs.printed

    def run(*arguments, text=None, ranks=0):
        """With `text`, that is the program, as train.py. `ranks` are started as by torchrun."""
        forked_runs.ranks = ranks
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
