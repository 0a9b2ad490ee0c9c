"""Code as people paste it. Each fragment's expect.json gives its bugs, and the text they become."""

import json
import shutil
from pathlib import Path

import pytest

from devfix import check_paths
from devfix.cli import main

FRAGMENTS = sorted((Path(__file__).parents[1] / "fixtures" / "fragments").iterdir())
# Nothing shows that the index is a tensor, or that the moved value is read.
ONLY_POSSIBLE = {"one-hot-in-a-function", "dropped-last-line"}

each_fragment = pytest.mark.parametrize("fragment", FRAGMENTS, ids=lambda path: path.name)


def bugs_of(fragment):
    return json.loads((fragment / "expect.json").read_text())


def places(folder, possible):
    found = check_paths(folder, possible=possible).findings
    return {(Path(it.location.path).name, it.location.line, it.rule) for it in found}


@each_fragment
def test_its_bugs_are_found_and_shown_unless_they_are_only_possible(fragment, tmp_path):
    shutil.copytree(fragment, tmp_path, dirs_exist_ok=True)
    bugs = {(bug["path"], bug["line"], bug["rule"]) for bug in bugs_of(fragment)}
    assert places(tmp_path, possible=True) >= bugs
    assert places(tmp_path, possible=False) == (set() if fragment.name in ONLY_POSSIBLE else bugs)


@each_fragment
def test_its_bugs_are_rewritten(fragment, tmp_path):
    shutil.copytree(fragment, tmp_path, dirs_exist_ok=True)
    assert main(["fix", "--possible", "--unsafe-fixes", "--no-verify", str(tmp_path)]) == 0
    assert places(tmp_path, possible=True) == set()
    for bug in bugs_of(fragment):
        before, after = ((folder / bug["path"]).read_text() for folder in (fragment, tmp_path))
        assert bug["becomes"] in after if bug["becomes"] else after != before
