"""Holds `devfix.pytorch` against the installed torch. The checks are programs in `tables/`."""

import re
from pathlib import Path

import pytest

CHECKS = [
    pytest.param(program, name, id=name)
    for program in sorted(Path(__file__).with_name("tables").glob("*_tables.py"))
    for name in re.findall(r"^@check\ndef (\w+)", program.read_text(), re.MULTILINE)
]


@pytest.mark.parametrize(("program", "name"), CHECKS)
def test_a_table_agrees_with_torch(program, name, run_program):
    status, stdout, stderr = run_program(program, 1, args=[name])
    assert (status, stdout.splitlines()) == (0, ["checked"]), stdout + stderr
