"""Libraries are data. tests/fixtures/programs/snippets/libraries.txt has further samples."""

import subprocess
import sys
from pathlib import Path

import pytest

from devfix import check_text

FIXTURES = Path(__file__).parents[1] / "fixtures" / "libraries"
# The rule of each line that a program marks as a bug.
RULES = {
    "accelerate_leaves_the_unprepared": ["model-not-moved", "input-not-moved", "cuda-to-numpy"],
    "lightning_misses_plain_attributes": [
        "unregistered-tensor",
        "unregistered-submodule",
        "factory-on-cpu",
    ],
    "trainer_moves_the_model": ["loss-weight-on-cpu", "input-not-moved", "cuda-to-numpy"],
}

NEW_LIBRARY = """\
from devfix.libraries.effects import Device, Driver, Makes, Model, Moves, NeedsCpu

EFFECTS = {
    "orchard.Picker": Driver({"device": Device(), "take": Moves()}),
    "orchard.trees.*": Model(gives_tensor=True),
    "orchard.read_leaf": Makes("tensor"),
    "orchard.draw": NeedsCpu(),
}
"""
ITS_USER = """\
import orchard
from orchard.trees import Apple

picker = orchard.Picker()
tree = picker.take(Apple())
print(tree(orchard.read_leaf("a.png")))
orchard.draw(tree(orchard.read_leaf("b.png").to(picker.device)))
"""
# In a process of its own, since what is known of libraries is read once.
CHECK_WITH_FOLDER = """\
import sys, devfix.libraries
devfix.libraries.__path__.append(sys.argv[1])
for found in devfix.check_text(sys.argv[2]).findings:
    print(found.location.line, found.severity, found.rule)
"""


@pytest.mark.parametrize("name", RULES)
def test_each_marked_bug_is_on_the_trail_of_a_finding_of_its_rule(name):
    text = (FIXTURES / f"{name}.py").read_text()
    marked = [number for number, line in enumerate(text.splitlines(), 1) if "# bug" in line]
    found = check_text(text).findings
    trails = {(at.location.line, it.rule) for it in found for at in (it, *it.related)}
    assert sorted(it.rule for it in found) == sorted(RULES[name])
    assert set(zip(marked, RULES[name], strict=True)) <= trails


def test_a_new_library_is_one_file_of_data(tmp_path):
    (tmp_path / "orchard.py").write_text(NEW_LIBRARY)
    command = [sys.executable, "-c", CHECK_WITH_FOLDER, tmp_path, ITS_USER]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert check_text(ITS_USER, possible=True).findings == ()
    assert ran.stdout.splitlines() == ["6 error input-not-moved", "7 error cuda-to-numpy"]
