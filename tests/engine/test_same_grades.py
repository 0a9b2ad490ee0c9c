"""A file has the same findings however it is named, since evidence comes from all its project."""

import pytest
from program_samples import FRAGMENTS, PROJECTS

SEVERAL_FILES = [sample for sample in PROJECTS + FRAGMENTS if len(sample.files) > 1]


def graded(ran, name):
    own = (found for found in ran.json if found["path"] == name)
    return [(found["line"], found["rule"], found["severity"], found["guesses"]) for found in own]


@pytest.mark.parametrize("sample", SEVERAL_FILES, ids=lambda sample: sample.name)
def test_a_file_alone_has_the_grades_that_it_has_in_its_project(sample, devfix, tmp_path):
    (sample.write(tmp_path) / ".git").mkdir()
    check = ("check", "--possible", "--output-format", "json")
    whole = devfix(*check, ".")
    for name in (name for name in sample.files if name.endswith(".py")):
        alone = devfix(*check, name)
        piped = devfix(*check, "--stdin-filename", name, stdin=sample.files[name].encode())
        assert graded(alone, name) == graded(piped, name) == graded(whole, name), name
