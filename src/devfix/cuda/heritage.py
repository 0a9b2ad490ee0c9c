"""What a Python that the program starts needs in its environment to find devfix. No torch here."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from itertools import takewhile

STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
# With these options Python loads no `sitecustomize` of ours.
_ISOLATING = frozenset("IES")


def python_path(variables: Mapping[str, str]) -> str:
    paths = variables["PYTHONPATH"].split(os.pathsep) if variables.get("PYTHONPATH") else []
    return os.pathsep.join([STARTUP, *(path for path in paths if path != STARTUP)])


def is_python(program: str) -> bool:
    return program == sys.executable or os.path.basename(program).startswith("python")


def python_options(command: list[str]) -> list[str]:
    return list(takewhile(lambda word: word.startswith("-"), command[1:]))


def is_isolated(command: list[str]) -> bool:
    short = (word for word in python_options(command) if word[1:2] not in ("-", "W", "X"))
    return not _ISOLATING.isdisjoint("".join(short))
