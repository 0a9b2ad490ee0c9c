"""Shows what the analysis takes a value for, at each `print(VALUE)` of a program."""

import ast
from collections import defaultdict

from devfix.analysis.devices.run import Observations
from devfix.analysis.devices.semantics import DeviceRun
from devfix.analysis.devices.views import describe
from devfix.analysis.index.project import Project
from devfix.analysis.python.interpreter import Reading
from devfix.analysis.python.values import alternatives
from devfix.analysis.reader import Reader
from devfix.data.code import Code
from devfix.data.machine import ONE_GPU

PREAMBLE = """\
import numpy as np
import torch
from elsewhere import ask
cpu, gpu, layer = torch.ones(3), torch.ones(3).cuda(), torch.nn.Linear(3, 3)
a, b, c, items = ask(), ask(), ask(), ask()
"""


def word(known):
    if known.kind == "constant":
        return repr(known.value)
    if known.kind == "tensor" and known.place:
        return known.place.kind
    return known.name if known.kind in ("sequence", "mapping") else known.kind


def _watch(program, see):
    project = Project(lambda path: None)
    file = project.adopt(Code("/program.py", PREAMBLE + program))
    calls = (node for node in ast.walk(file.code.tree) if isinstance(node, ast.Call))
    printed = {call.args[0] for call in calls if getattr(call.func, "id", "") == "print"}

    class Watching(DeviceRun):
        def eval_whole(self, node):
            value = super().eval_whole(node)
            if node in printed and self.entry.node is None:
                see(self, node, value)
            return value

    Reader(Observations(Reading(project, file)), Watching).read(ONE_GPU)


def options(program):
    """By line of the program, a word for each thing that is printed there on some path."""
    found = defaultdict(set)

    def see(run, node, value):
        line = node.lineno - PREAMBLE.count("\n")
        found[line].update(word(describe(each, run.clock)) for each in alternatives(value))

    _watch(program, see)
    return found


def last_view(program):
    """What rules, fixes and proofs are shown at the last `print`, and the node that it prints."""
    views = []
    _watch(program, lambda run, node, value: views.append((run.view(), node)))
    return views[-1]
