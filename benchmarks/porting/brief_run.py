"""Run a program to its end with its training cut short: python brief_run.py STEPS SCRIPT [ARG...].

After STEPS optimizer steps, a loop ends with the first turn in which an optimizer steps. So the
evaluation and the plots that follow the training are reached. The program's folder is rewritten.
"""

import ast
import builtins
import os
import random
import runpy
import sys
from itertools import count
from pathlib import Path

import numpy
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook


class Training:
    def __init__(self, limit):
        self.limit, self.steps = limit, 0

    def after_step(self, *arguments):
        self.steps += 1

    def turns(self, items=None):
        for item in count() if items is None else items:
            before = self.steps
            yield item
            if self.steps > before and self.steps >= self.limit:
                return


class Shortened(ast.NodeTransformer):
    def visit_For(self, node):
        self.generic_visit(node)
        node.iter = ast.Call(ast.Name("_turns", ast.Load()), [node.iter], [])
        return node

    def visit_While(self, node):
        self.generic_visit(node)
        loop = ast.parse("for _turn in _turns():\n if not 0: break").body[0]
        loop.body[0].test.operand = node.test
        loop.body += node.body
        return node if node.orelse else loop


def shorten_loops(root):
    for path in root.rglob("*.py"):
        try:
            tree = ast.parse(path.read_bytes())
        except SyntaxError:
            continue
        path.write_text(ast.unparse(ast.fix_missing_locations(Shortened().visit(tree))))


def main():
    training, script = Training(int(sys.argv[1])), Path(sys.argv[2]).resolve()
    shorten_loops(next(it for it in script.parents if (it / ".git").exists()))
    builtins._turns = training.turns
    register_optimizer_step_post_hook(training.after_step)
    os.environ["MPLBACKEND"] = "Agg"
    random.seed(0)
    numpy.random.seed(0)
    torch.manual_seed(0)
    sys.argv, sys.path[0] = [str(script), *sys.argv[3:]], str(script.parent)
    runpy.run_path(str(script), run_name="__main__")
    print("\n{}", file=sys.__stdout__)


if __name__ == "__main__":
    main()
