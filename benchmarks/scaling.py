"""How the time of a check grows when one dimension of a program grows tenfold.

Usage: python benchmarks/scaling.py [SHAPE...]

Each program ends in one bug that takes the whole shape to see. "Found" tells an analysis that is
linear from one that gave up. Times are CPU time in one process, the least of five.
"""

import json
import os
import sys
import tempfile
import time
from textwrap import indent

from measuring import print_head, print_row

import devfix

START = """\
import torch
from torch import nn
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
net = nn.Linear(4, 4).to(device)
"""


def in_function(body):
    body = f"x0 = torch.ones(4, device=device)\n{body}return x0 + torch.ones(4)\n"
    return f"{START}def main(options):\n{indent(body, '    ')}main(read_options())\n"


def function_length(size):
    steps = "".join(f"x{n + 1} = net(x{n}).relu() + x{n}\n" for n in range(size))
    return in_function(f"{steps}x0 = x{size}\n")


def branches_in_a_row(size):
    branch = "if options.use{0}:\n    y{0} = net(x0)\nelse:\n    y{0} = x0 * 2\nx0 = x0 + y{0}\n"
    return in_function("".join(branch.format(n) for n in range(size)))


def elif_chain(size):
    arms = "el".join(f"if options.kind == {n}:\n    x0 = net(x0) * {n}\n" for n in range(size))
    return in_function(arms)


def nested(header, size):
    level = header + "\n    y{0} = net(x0)\n    x0 = x0 + y{0}\n"
    return in_function("".join(indent(level.format(n), "    " * n) for n in range(size)))


def branch_depth(size):
    return nested("if options.use{0}:", size)


def loop_depth(size):
    return nested("for i{0} in range(options.count):", size)


def calls(result, size):
    chain = "".join(f"def f{n + 1}(x):\n    return {result.format(n)}\n" for n in range(size))
    end = f"f{size}(torch.ones(4, device=device)) + torch.ones(4)\n"
    return f"{START}def f0(x):\n    return x.relu()\n{chain}{end}"


def call_depth(size):
    return calls("f{0}(x * 2) + x", size)


def call_depth_with_two_calls(size):
    return calls("f{0}(x * 2) + f{0}(x.relu())", size)


def module_depth(size):
    block = (
        "class Block{1}(nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.first, self.second = Block{0}(), Block{0}()\n"
        "    def forward(self, x):\n"
        "        return self.second(self.first(x)) + x\n"
    )
    blocks = "".join(block.format(n, n + 1) for n in range(size))
    end = f"Block{size}().to(device)(torch.ones(4, device=device)) + torch.ones(4)\n"
    return f"{START}Block0 = nn.ReLU\n{blocks}{end}"


def findings_in_one_scope(size):
    return in_function("".join(f"y{n} = x0 + torch.ones(4)\n" for n in range(size)))


def notebook_cells(size):
    step = "def f{1}(x):\n    return net(x) + x\nx{1} = f{1}(x{0})\n%time print(x{1}.sum())\n"
    sources = [
        f"{START}x0 = torch.ones(4, device=device)\n",
        *(step.format(n, n + 1) for n in range(size)),
        f"x{size} + torch.ones(4)\n",
    ]
    empty = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    cells = [{**empty, "source": source} for source in sources]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})


# The usual size of each. Python allows no more than 20 nested loops.
SHAPES = {
    function_length: 100,
    branches_in_a_row: 20,
    elif_chain: 20,
    branch_depth: 4,
    loop_depth: 2,
    call_depth: 5,
    call_depth_with_two_calls: 5,
    module_depth: 4,
    findings_in_one_scope: 20,
    notebook_cells: 50,
}


def measure(shape, size):
    text, path = shape(size), "program.ipynb" if shape is notebook_cells else "program.py"
    times = []
    for _ in range(5):
        start = time.process_time()
        result = devfix.check_text(text, path)
        times.append(time.process_time() - start)
    if any(problem.fatal for problem in result.problems):
        sys.exit(f"{shape.__name__}({size}): {result.problems}")
    return min(times), "yes" if result.findings else "limit named" if result.problems else "no"


def main(names):
    shapes = {shape.__name__: shape for shape in SHAPES}
    if set(names) - set(shapes):
        sys.exit(f"the shapes are {', '.join(shapes)}")
    print_head("shape", "size", "ms", "growth", "bug found")
    for name in names or shapes:
        size = SHAPES[shapes[name]]
        (usual, found), (large, still) = (measure(shapes[name], n) for n in (size, size * 10))
        sizes, times = f"{size}, {size * 10}", f"{usual * 1000:.1f}, {large * 1000:.1f}"
        print_row(name.replace("_", " "), sizes, times, f"{large / usual:.1f}", f"{found}, {still}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        os.chdir(empty)  # or the files around would be read as the program's project
        main(sys.argv[1:])
