"""Finds the Python that has the user's torch, and says why one does not work."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys

_ANSWER_SECONDS = 60


def interpreter(python: str | None) -> str:
    """The interpreter that `--python` names, else the active environment's, else devfix's own."""
    chosen = python or os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    if not chosen:
        return sys.executable
    if os.path.isdir(chosen):
        places = [os.path.join(chosen, folder) for folder in ("bin", "Scripts", "")]
        found = shutil.which("python", path=os.pathsep.join(places))
    else:
        found = shutil.which(chosen)
    # Links stay as they are: an environment's python is a link to one that lacks its packages.
    return os.path.abspath(found or python or sys.executable)


def why_no_python(python: str) -> str | None:
    """A wrapper may fail, or succeed without having run anything."""
    command = [python, "-I", "-S", "-c", "print(6 * 7, 'devfix')"]
    try:
        done = subprocess.run(
            command, input="", capture_output=True, errors="replace", timeout=_ANSWER_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"{python} does not answer in {_ANSWER_SECONDS} seconds: check --python"
    except OSError as error:
        return f"{python} cannot be run ({error.strerror}): check --python"
    if "42 devfix" in done.stdout:
        return None
    ending = ": ".join([f"exit status {done.returncode}", *done.stderr.strip().splitlines()[-1:]])
    return f"{python} does not run Python ({ending}): check --python"
