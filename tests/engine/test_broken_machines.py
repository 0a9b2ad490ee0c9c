"""Closed streams, a broken interpreter and a full disk each get a sentence, and no traceback."""

import shlex
import subprocess
import sys

import pytest
from engine_samples import BROKEN, FIXED

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses a POSIX shell")
DEVFIX = shlex.join([sys.executable, "-m", "devfix"])
WRAPPERS = {
    "fails": ("#!/bin/sh\necho no such environment >&2; exit 3", "3: no such environment"),
    "does nothing": ("#!/bin/sh\nexit 0", "does not run Python"),
    "prints JSON": ("#!/bin/sh\necho '{\"a\": 1}'", "does not run Python"),
    "has lost its shell": ("#!/no/such/shell\n", "cannot be run"),
    "is no program": ("\0", "cannot be run"),
}


def shell(line):
    return subprocess.run(line, shell=True, capture_output=True, text=True)


@posix
@pytest.mark.parametrize("closing", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_closed_stream_leaves_the_exit_status_and_the_fix(project, closing):
    path = project("train.py", BROKEN)
    checked = shell(f"{DEVFIX} check {closing}")
    assert (checked.returncode, "Traceback" in checked.stdout + checked.stderr) == (1, False)
    assert shell(f"{DEVFIX} fix --no-verify {closing}").returncode == 0
    assert path.read_text() == FIXED


@posix
@pytest.mark.parametrize(("script", "reason"), WRAPPERS.values(), ids=WRAPPERS)
def test_a_broken_wrapper_is_named(project, devfix, script, reason):
    project("train.py", BROKEN)
    project("python", script).chmod(0o755)
    for command in (["run", "--python", "./python", "train.py"], ["test", "--python", "./python"]):
        ran = devfix(*command)
        assert (ran.status, reason in ran.err) == (2, True)
    unverified = devfix("diff", "--python", "./python")
    assert "1 unverified" in unverified.err
    assert reason in unverified.err


@posix
def test_a_wrapper_may_print_anything_first(project, devfix):
    project("train.py", BROKEN)
    script = f'#!/bin/sh\nprintf \'{{"a": 1}}\\n{{"b\'\nexec {shlex.quote(sys.executable)} "$@"'
    project("python", script).chmod(0o755)
    assert "1 verified" in devfix("diff", "--python", "./python").err


@posix
@pytest.mark.parametrize(("command", "status"), [("run train.py", 2), ("diff", 1)])
def test_with_no_room_for_temporary_files(project, command, status):
    project("train.py", BROKEN)
    ran = shell(f"ulimit -f 0; {DEVFIX} {command}")
    assert ran.returncode == status
    assert "cannot write to the temporary folder" in ran.stderr
    assert "Traceback" not in ran.stderr
