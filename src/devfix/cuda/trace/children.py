"""The processes that the program starts: Python joins the run, and what cannot is reported."""

from __future__ import annotations

import functools
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ..child_python import is_isolated, is_python, program_option, python_options, python_path
from .plan import Plan

# `startup/sitecustomize.py` reads it.
_VARIABLE = "DEVFIX_PLAN"
# What they start runs on another machine, or in another environment.
_ELSEWHERE = frozenset({"ssh", "pdsh", "sbatch", "srun", "qsub", "docker", "podman", "apptainer"})
_WORD = re.compile(r"""[^\s;&|()'"]+""")


def install(plan: Plan, plan_file: str) -> None:
    def inherited(given: Mapping[Any, Any]) -> dict[str, str]:
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        return {**variables, _VARIABLE: plan_file, "PYTHONPATH": python_path(variables)}

    os.environ.update(inherited(os.environ))
    construct: Any = subprocess.Popen.__init__
    system = os.system

    def note(given: Any) -> None:
        words = [given] if isinstance(given, (str, bytes, os.PathLike)) else given
        command = list(map(os.fsdecode, words))
        if _escapes(command):
            plan.report("escaped", command=command[0] if len(command) == 1 else shlex.join(command))

    @functools.wraps(construct)
    def start(process: Any, args: Any, *rest: Any, **options: Any) -> None:
        note(args := args if isinstance(args, (str, bytes, os.PathLike)) else list(args))
        given = options.pop("env", None)
        options["env"] = inherited(os.environ if given is None else given)
        construct(process, args, *rest, **options)

    def run_in_shell(command: Any) -> int:
        os.environ.update(inherited(os.environ))
        note(command)
        return system(command)

    subprocess.Popen.__init__ = start  # type: ignore[method-assign,assignment]
    os.system = run_in_shell


def _escapes(command: Sequence[str]) -> bool:
    """Whether it may run torch out of the emulator's reach."""
    words = [word for argument in command for word in _WORD.findall(argument)]
    is_cleared = False
    for at, word in enumerate(words):
        rest = words[at:]
        is_cleared |= word.startswith("PYTHONPATH=") and "$" not in word
        is_cleared |= word == "env" and rest[1:2] in (["-i"], ["-"])
        is_cleared |= os.path.basename(word) in _ELSEWHERE
        if word.endswith((".py", "torchrun")) and is_cleared:
            return True
        if is_python(word) and (is_cleared or is_isolated(rest)):
            return _may_use_torch(rest)
    return False


def _may_use_torch(python: list[str]) -> bool:
    options, letter = python_options(python), program_option(python)
    rest = python[1 + len(options) :]
    if letter and (attached := options[-1].partition(letter)[2]):  # as in `-mpip`
        rest.insert(0, attached)
    if letter == "c":
        return any("torch" in word.split(".") for word in rest)
    if letter == "m" and rest:
        return rest[0].partition(".")[0] not in {*sys.stdlib_module_names, "pip"}
    return bool(rest)
