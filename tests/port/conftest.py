from textwrap import dedent
from typing import NamedTuple

import pytest
from port_cases import lay_out

from devfix.cli import main


class Said(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def devfix(tmp_path, monkeypatch, capfd):
    """The command line, in `tmp_path`. Each keyword is a script to write there first."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, **scripts):
        lay_out(tmp_path, {f"{name}.py": dedent(it).lstrip("\n") for name, it in scripts.items()})
        capfd.readouterr()
        return Said(main(arguments), *capfd.readouterr())

    return run
