"""What `fix` writes for a small program, as the lines that it changes."""

from textwrap import dedent

import devfix

PREAMBLE = """\
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(4, 2).to(device)
"""


def new_lines(before, after):
    """With their indentation, which tells what they are inside."""
    return [line for line in after.splitlines() if line not in before.splitlines()]


def written(body, preamble=PREAMBLE, verify=False):
    text = preamble + dedent(body)
    fixed, result = devfix.fix_text(text, verify=verify)
    assert result.problems == ()
    assert [it.message for it in result.findings if not it.fixed] == []
    return new_lines(text, fixed)
