"""Puts the same statements to the emulator and to the static analysis."""

from functools import cache

import numpy
import torch
from checking import attempt

from devfix.analysis.index.project import Project
from devfix.analysis.reader import read_file
from devfix.data.code import Code

_HEAD = [
    "import numpy, torch",
    "from torch import nn",
    'device = torch.device("cuda" if torch.cuda.is_available() else "cpu")',
]
# A name's assignments are looked up in its whole file, so many small ones are quicker than one.
_LINES_IN_A_FILE = 20


def evaluate(source):
    """The value of an expression, or the exception."""
    return attempt(eval, source, _namespace())


@cache
def fails(line):
    return isinstance(attempt(exec, line, _namespace()), Exception)


def _namespace():
    return {"numpy": numpy, "torch": torch, "nn": torch.nn, "device": torch.device("cuda")}


def reported(lines):
    """Those of the lines in which the analysis finds a fault. Each must stand by itself.

    The rules are left out: they take most of the time, to plan fixes.
    """
    lines, found = list(dict.fromkeys(lines)), set()
    for start in range(0, len(lines), _LINES_IN_A_FILE):
        program = _HEAD + lines[start : start + _LINES_IN_A_FILE]
        project = Project(lambda path: None)
        facts = read_file(project, project.adopt(Code("lines.py", "\n".join(program)))).facts
        found.update(program[fact.site.node.lineno - 1] for fact in facts)
    return found
