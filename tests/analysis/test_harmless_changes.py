"""A change that leaves a program's behaviour alone must leave its findings alone.

Each fixture gets one seeded combination of changes. `DEVFIX_SEEDS=1:6` tries other seeds.
"""

import ast
import os
import re
from pathlib import Path
from random import Random
from typing import NamedTuple

import harmless
import pytest
from outcomes import changes, every_finding
from program_samples import EVERY, Sample

ROOT = Path(__file__).parents[2]
SEEDS = range(*map(int, os.environ.get("DEVFIX_SEEDS", "0:1").split(":")))
CHANGES = ("aliases", "file_name", *(change.__name__ for change in harmless.IN_TEXT))
# Of all changes, the share that one combination has.
SHARE = 0.7


def from_files(path):
    files = {"main.py": path, "prepare.py": path.with_name("prepare.py")}
    texts = {name: each.read_text() for name, each in files.items() if each.exists()}
    return Sample(f"{path.parent.name}/{path.stem}", texts)


PATTERNS = (
    "tests/fixtures/cases/*/before.py",
    "tests/fixtures/decoys/*.py",
    "codemods/*/before.py",
)
FIXTURES = EVERY + [from_files(path) for each in PATTERNS for path in sorted(ROOT.glob(each))]


class Variant(NamedTuple):
    program: Sample
    # What each new name of a file or an import stands for.
    old_names: dict


def imported_words(sample):
    trees = (ast.walk(ast.parse(text)) for text in sample.files.values())
    imports = (it for tree in trees for it in tree if isinstance(it, (ast.Import, ast.ImportFrom)))
    return {word for each in imports for word in re.findall(r"\w+|\*", ast.unparse(each))}


def changed(sample, chosen, seed):
    files, old_names = {}, {}
    imported = imported_words(sample) if {"file_name", "aliases"} & {*chosen} else set()
    spare = Random(f"{seed}:{sample.name}").sample(harmless.FILE_NAMES, len(harmless.FILE_NAMES))
    for name, text in sample.files.items():
        # Another file may take its names from this one.
        is_imported = name.endswith("__init__.py") or Path(name).stem in imported
        new_name, aliases = name, {}
        if "file_name" in chosen and not is_imported and name.endswith(".py") and spare:
            new_name = str(Path(name).with_name(spare.pop()))
        if "aliases" in chosen and not (is_imported and "*" in imported):
            text, aliases = harmless.aliases(text, imported if is_imported else set())
        for change in harmless.IN_TEXT:
            if change.__name__ in chosen:
                text = change(text, Random(f"{seed}:{sample.name}:{name}:{change.__name__}"))
        files[new_name], old_names[new_name] = text, (name, aliases)
    return Variant(Sample(sample.name, files), old_names)


def seen(variant):
    """Each finding's rule, grade, file and text, with the changes undone."""
    found = []
    for each in every_finding(variant.program):
        at = each.location
        name = max((it for it in variant.program.files if at.path.endswith(f"/{it}")), key=len)
        old_name, aliases = variant.old_names[name]
        lines = variant.program.files[name].split("\n")[at.line - 1 : at.end_line]
        lines[-1] = lines[-1][: at.end_column - 1]
        text = re.sub(rf"#.*|{harmless.PREFETCH},", "", "\n".join(lines)[at.column - 1 :])
        words = (aliases.get(word, word) for word in re.findall(r"\w+|\S", text))
        found.append((each.rule, each.severity, old_name, "".join(words)))
    return sorted(found)


def blame(sample, expected, chosen, seed):
    """The fewest of the changes that still alter the findings, and what they did to the text."""
    for change in list(chosen):
        fewer = [each for each in chosen if each != change]
        chosen = fewer if seen(changed(sample, fewer, seed)) != expected else chosen
    variant = changed(sample, chosen, seed)
    files = {variant.old_names[name][0]: text for name, text in variant.program.files.items()}
    return f"{chosen} give {seen(variant)}\n{changes(sample, Sample(sample.name, files))}"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("sample", FIXTURES, ids=lambda sample: sample.name)
def test_harmless_changes_leave_the_findings_alone(sample, seed):
    random = Random(f"{seed}:{sample.name}")
    chosen = [change for change in CHANGES if random.random() < SHARE]
    expected = seen(Variant(sample, {name: (name, {}) for name in sample.files}))
    got = seen(changed(sample, chosen, seed))
    assert got == expected, f"expected {expected}; {blame(sample, expected, chosen, seed)}"


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_applies_to_several_fixtures_with_a_bug(change):
    bugs = (sample for sample in FIXTURES if sample.rules)
    altered = (it for it in bugs if changed(it, [change], 0).program.files != it.files)
    assert all(next(altered, None) for _ in range(3))
