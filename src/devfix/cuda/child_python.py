"""What a Python that the program starts needs in its environment to find devfix. No torch here."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from itertools import islice

from .paths import STARTUP

# With these options Python loads no `sitecustomize` of ours.
_ISOLATING = frozenset("IES")
_NAMING_THE_PROGRAM = ("c", "m")
_SHORT_OPTIONS = re.compile(r"-(?!-)([^cmWX]*)([cmWX]?)(.*)", re.DOTALL)


def python_path(variables: Mapping[str, str]) -> str:
    paths = variables["PYTHONPATH"].split(os.pathsep) if variables.get("PYTHONPATH") else []
    return os.pathsep.join([STARTUP, *(path for path in paths if path != STARTUP)])


def is_python(program: str) -> bool:
    return program == sys.executable or os.path.basename(program).startswith("python")


def python_options(command: list[str]) -> list[str]:
    """The words between the interpreter and its script, its module or its code."""
    words, options = iter(command[1:]), []
    for word in words:
        if not word.startswith("-") or word == "-":
            break
        options.append(word)
        _, letter, value = _split(word)
        if letter in _NAMING_THE_PROGRAM:
            break
        if letter and not value:
            options += islice(words, 1)
    return options


def program_option(command: list[str]) -> str:
    """The letter of `-c` or `-m`, if one of them names the program."""
    letters = (_split(word)[1] for word in python_options(command))
    return next((letter for letter in letters if letter in _NAMING_THE_PROGRAM), "")


def is_isolated(command: list[str]) -> bool:
    return any(not _ISOLATING.isdisjoint(_split(word)[0]) for word in python_options(command))


def _split(word: str) -> tuple[str, str, str]:
    """The flags, the option that takes a value, and the value: "u", "W", "all" for "-uWall"."""
    match = _SHORT_OPTIONS.fullmatch(word)
    return (match[1], match[2], match[3]) if match else ("", "", "")
