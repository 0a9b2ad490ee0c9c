"""An editor keeps one workspace for hours, and the collector seldom looks at what is old."""

import ast
import gc

from devfix.engine import Workspace
from devfix.sources import Script

PROGRAM = """\
import torch
device = "cuda" if torch.cuda.is_available() else "cpu"
def shift(x):
    return x + torch.ones({size})
print(shift(torch.ones({size}, device=device)))
"""


def trees():
    return sum(type(each) is ast.Module for each in gc.get_objects())


def test_the_trees_of_earlier_edits_are_let_go(tmp_path):
    workspace, counts = Workspace(), []
    for size in range(2, 62):
        workspace.open(Script(str(tmp_path / "train.py"), PROGRAM.format(size=size)))
        assert len(workspace.findings()) == 1
        counts += [trees()] * (size % 30 == 1)
    assert counts[1] <= counts[0] + 2
