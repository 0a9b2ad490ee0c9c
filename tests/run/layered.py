"""Runs Python text under a layer, with no torch and no emulation."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import devfix.cuda
from devfix.cuda.layer.held import Held, held_back

# Another interpreter to try the layer on. It needs nothing installed.
PYTHON = os.environ.get("DEVFIX_TEST_PYTHON", sys.executable)
BOOT = str(Path(devfix.cuda.__file__).with_name("boot.py"))
ENTER = """
import pathlib, runpy, tempfile  # they take their file functions before the layer is there
call = "_devfix_cuda", "layer.entering", "enter", ({folder!r}, (), {guard})
runpy.run_path({boot!r}, dict(CALL=call))
runpy.run_path({script!r}, run_name="__main__")
"""


class Layered(NamedTuple):
    stdout: str
    held: Held
    # The size of the files in the layer.
    stored: int


def snapshot(folder):
    """All that a change to a folder would show in."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in (".", *folders, *files)):
            status = path.lstat()
            content = path.is_file() and status.st_size < 2**20 and path.read_bytes()
            found[str(path)] = status.st_mode, status.st_mtime_ns, status.st_ctime_ns, content
    return found


def run_layered(text, cwd, *arguments, guard=False, python=PYTHON):
    """It must succeed and leave `cwd` as it was. The guard is off, as it would hide a leak."""
    before = snapshot(cwd)
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "program.py")
        script.write_text(dedent(text))
        start = ENTER.format(folder=folder, guard=guard, boot=BOOT, script=str(script))
        ran = subprocess.run(
            [python, "-c", start, *arguments], cwd=cwd, capture_output=True, text=True, timeout=120
        )
        assert ran.returncode == 0, ran.stderr
        files = (Path(top, name) for top, _, names in os.walk(f"{folder}/files") for name in names)
        stored = sum(file.lstat().st_size for file in files if file.suffix != ".pyc")
        result = Layered(ran.stdout, held_back(folder), stored)
    assert snapshot(cwd) == before
    return result
