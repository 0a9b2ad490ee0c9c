"""However long or deep a program is, its bug is found, or the output says what was not read."""

import pytest

START = """\
import torch
from torch import nn
device = "cuda" if torch.cuda.is_available() else "cpu"
net = nn.Linear(3, 3).to(device)
x = torch.ones(3, device=device)
"""
HELPER = "def shift(a, b):\n    return net(a) + b\n"
BUG = "print(shift(x, torch.ones(3)))\n"


def lines(template, count):
    return "".join(template.format(n=n, next=n + 1) for n in range(count))


def calls(count):
    return HELPER + lines("x = shift(x, {n})\n", count) + BUG


def calls_through_one_place(count):
    outer = "def outer(a, b):\n    return shift(a, b)\n"
    return HELPER + outer + lines("x = outer(x, {n})\n", count) + BUG.replace("shift", "outer")


def calls_with_a_stray_made_inside(count):
    helper = "def noisy(a, n):\n    return a + torch.ones(3) if n < 0 else a\n"
    outer = "def outer(a, n):\n    return noisy(a, n)\n"
    return helper + outer + lines("x = outer(x, {n})\n", count) + "outer(x, -1)\n"


def calls_that_hand_on_a_gpu_tensor(count):
    helpers = "def same(a, n):\n    return a * n\ndef outer(a, n):\n    return same(a, n)\n"
    return helpers + lines("x = outer(x, {n})\n", count) + "print(x + torch.ones(3))\n"


def calls_that_pair_a_layer_and_an_input(count):
    helpers = "def run(f, a, n):\n    return f(a)\ndef outer(f, a, n):\n    return run(f, a, n)\n"
    return helpers + lines("outer(net, x, {n})\n", count) + "outer(nn.Linear(3, 3), x, 0)\n"


def calls_that_hand_on_a_list(count):
    helpers = "def add(p, n):\n    return p[0] + p[1]\ndef outer(p, n):\n    return add(p, n)\n"
    return helpers + lines("outer([x, x], {n})\n", count) + "outer([x, torch.ones(3)], 0)\n"


def chain(depth):
    links = lines("def f{n}(a):\n    return f{next}(a)\n", depth)
    return f"{links}def f{depth}(a):\n    return a + torch.ones(3)\nf0(x)\n"


def chain_that_makes_the_stray(depth):
    links = lines("def f{n}():\n    return f{next}()\n", depth)
    return f"{links}def f{depth}():\n    return torch.ones(3)\nprint(x + f0())\n"


def tree(depth):
    forks = lines("def f{n}(a, b):\n    return f{next}(a, b) * f{next}(b, a)\n", depth)
    return f"{forks}def f{depth}(a, b):\n    return a + b\nf0(x, x)\nf0(x, torch.ones(3))\n"


def helpers(count):
    return HELPER + lines("def f{n}(a):\n    return net(a)\nx = f{n}(x)\n", count) + BUG


def nested_modules(depth):
    block = (
        "class B{n}(nn.Module):\n"
        "    def __init__(self):\n        super().__init__()\n        self.inner = B{next}()\n"
        "    def forward(self, a):\n        return self.inner(a)\n"
    )
    return lines(block, depth) + f"def B{depth}():\n    return nn.Linear(3, 3)\nB0()(x)\n"


def items(count):
    return f"for each in [{'x, ' * count}torch.ones(3)]:\n    print(x + each)\n"


def nested_loops(depth):
    loops = "".join(f"{' ' * n}for _ in range(9):\n" for n in range(depth))
    inner = " " * depth
    return f"h = x\n{loops}{inner}print(x + h)\n{inner}h = torch.ones(3)\n"


def relay(count):
    """The stray gets one variable further on each turn."""
    start, turn = lines("h{n} = x\n", count + 1), lines("    h{n} = h{next}\n", count)
    return f"{start}for _ in range(99):\n    x + h0\n{turn}    h{count} = torch.ones(3)\n"


def long_program(count):
    """From some point on, a program is read with less care."""
    return lines("x = net(x) + {n}\n", count)


def late_helper(count):
    return long_program(count) + HELPER + BUG


def late_second_turn(count):
    loop = "for _ in range(9):\n    if h is not None:\n        x + h\n    h = torch.ones(3)\n"
    return f"{long_program(count)}h = None\n{loop}"


def late_inner_turn(count):
    inner = "    for _ in range(9):\n        x + g\n        g = h\n"
    return (
        f"{long_program(count)}h = x\nfor _ in range(9):\n    g = x\n{inner}    h = torch.ones(3)\n"
    )


def late_setting(count):
    helper = "def pick(fast):\n    return 'cuda' if fast else 'cpu'\n"
    return f"{long_program(count)}{helper}pick(True)\nx + torch.ones(3, device=pick(False))\n"


def late_model(count):
    return long_program(count) + nested_modules(2).replace(
        "B0()(x)", "B0().to(device)(torch.ones(3))"
    )


PROGRAMS = [
    (calls_through_one_place, 45),
    (calls_through_one_place, 500),
    (calls_with_a_stray_made_inside, 45),
    (calls_that_pair_a_layer_and_an_input, 45),
    (tree, 30),
    (nested_modules, 40),
    (nested_loops, 8),
    (calls_that_hand_on_a_gpu_tensor, 45),
    (calls_that_hand_on_a_list, 45),
    (chain, 60),
    (chain_that_makes_the_stray, 60),
    (relay, 12),
]
WITHIN_THE_LIMITS = [
    (calls, 45),
    (calls, 500),
    (helpers, 500),
    (chain, 20),
    (nested_modules, 12),
    (late_helper, 500),
    (late_second_turn, 500),
    (late_setting, 500),
    (late_inner_turn, 500),
    (items, 9),
    (items, 60),
    (relay, 4),
]
CUT_SHORT = "No findings in 1 file, but the analysis was cut short in 1 file."


@pytest.fixture
def check(devfix, project):
    """The rule and grade of each finding of a program, and the lines on standard error."""

    def run(program, *command):
        project("main.py", START + program)
        ran = devfix(*command or ["check"], "--output-format", "json")
        return [(found["rule"], found["severity"]) for found in ran.json], ran.err.splitlines()

    return run


def in_a_small_program(check, shape):
    found, _ = check(shape(2))
    if len(found) != 1:
        pytest.fail(f"expected one finding in the small program, got {found}")
    return found


@pytest.mark.parametrize(("shape", "size"), WITHIN_THE_LIMITS)
def test_a_bug_is_still_found_in_a_large_program(shape, size, check):
    assert check(shape(size))[0] == in_a_small_program(check, shape)


@pytest.mark.parametrize(("shape", "size"), PROGRAMS)
def test_a_bug_is_found_or_the_limit_is_named(shape, size, check):
    found, said = check(shape(size))
    is_named = "was not followed" in said[0] and CUT_SHORT in said
    assert found == in_a_small_program(check, shape) or is_named, said


def test_a_bug_in_a_part_that_is_left_unbuilt_is_still_shown(check):
    assert check(late_model(500))[0] == [("input-not-moved", "warning")]


@pytest.mark.parametrize("command", ["check", "diff", "fix", "verify"])
def test_each_command_says_where_the_analysis_was_cut_short(command, check):
    program = nested_modules(40)
    _, (note, summary) = check(program, command)
    line = int(note.removeprefix("note: main.py:").partition(":")[0])
    assert "self.inner" in (START + program).splitlines()[line - 1]
    assert summary == CUT_SHORT


def test_a_limit_is_a_note_in_sarif_and_on_github_and_fails_nothing(devfix, project):
    project("main.py", START + nested_modules(40))
    github, sarif = (devfix("check", "--output-format", name) for name in ("github", "sarif"))
    (invocation,) = sarif.json["runs"][0]["invocations"]
    assert [each["level"] for each in invocation["toolExecutionNotifications"]] == ["note"]
    assert (github.status, github.out.split()[0]) == (0, "::notice")
