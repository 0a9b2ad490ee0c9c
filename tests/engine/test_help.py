"""`--help` speaks of no Python type, and its examples are commands that parse."""

import re
import shlex

import pytest

from devfix.cli.app import COMMANDS
from devfix.cli.help import EXAMPLES


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples_and_no_types(devfix, command):
    ran = devfix(*command.split(), "--help")
    assert ran.status == 0
    assert f"Examples:\n  devfix {command}" in ran.out
    assert re.findall(r"<(?:bool|str|int|list).*?>", ran.out) == []


@pytest.mark.parametrize("example", [words for group in EXAMPLES.values() for words in group])
def test_an_example_uses_options_that_exist(devfix, example):
    command, *words = shlex.split(example)
    # What follows the script is the program's.
    own = words[: words.index("torchrun")] if "torchrun" in words else words
    own = own[: own.index("train.py")] if "train.py" in own else own
    listed = re.findall(r"--[\w-]+", devfix(command, "--help").out.partition("Examples:")[0])
    assert {word for word in own if word.startswith("--")} <= set(listed)
