"""Holds devfix's tables against the installed torch. The checks are programs in `tables/`."""

import re
from pathlib import Path

import pytest

PROGRAMS = sorted(Path(__file__).with_name("tables").glob("*_tables.py"))


# A program's checks share one process, since torch imports much on the first use of some operators.
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.stem)
def test_the_tables_agree_with_torch(program, run_program):
    checks = re.findall(r"^@check\ndef (\w+)", program.read_text(), re.MULTILINE)
    status, stdout, stderr = run_program(program, 1)
    assert (status, stdout.splitlines()) == (0, [f"checked {it}" for it in checks]), stdout + stderr
