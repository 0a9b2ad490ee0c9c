"""Reads tests/fixtures/programs. Its README describes the formats."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1] / "fixtures" / "programs"


@dataclass(frozen=True)
class Sample:
    name: str
    files: dict[str, str]
    # Any one of these names the bug rightly. Empty for correct code.
    rules: frozenset[str] = frozenset()
    # The number of GPUs with which main.py fails, if it can be run and the bug is not silent.
    machine: int | None = None

    def write(self, folder):
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return folder


def _sections(marker, text):
    head, *parts = re.split(rf"^{marker} (.*)\n", text, flags=re.M)
    return head, zip(parts[::2], parts[1::2], strict=True)


def _sample(group, header, files):
    name, rules, machine = [*header.split(), "", ""][:3]
    rules = frozenset(rules.split("|")) - {""}
    return Sample(f"{group}/{name}", files, rules, int(machine) if machine.isdigit() else None)


def _plant(files, changes):
    files = dict(files)
    for pair in re.findall(r"^((?:-.*\n)+)((?:\+.*\n)+)", changes, flags=re.M):
        old, new = ("\n".join(line[2:] for line in side.splitlines()) for side in pair)
        counts = {name: text.count(old) for name, text in files.items() if old in text}
        assert list(counts.values()) == [1], f"{old!r} must occur once: {counts}"
        (name,) = counts
        files[name] = files[name].replace(old, new)
    return files


def programs(kind):
    """The correct programs of one folder, and the bugs planted in them."""
    correct, planted = [], []
    for folder in sorted((ROOT / kind).iterdir()):
        paths = sorted(folder.rglob("*.py"))
        files = {path.relative_to(folder).as_posix(): path.read_text() for path in paths}
        correct.append(Sample(folder.name, files))
        for header, changes in _sections("==", (folder / "bugs.txt").read_text())[1]:
            planted.append(_sample(folder.name, header, _plant(files, changes)))
    return correct, planted


def snippets(group, preamble=""):
    found = []
    for header, body in _sections("==", (ROOT / "snippets" / f"{group}.txt").read_text())[1]:
        main, others = _sections("---", body)
        found.append(_sample(group, header, dict(others) or {"main.py": preamble + main}))
    return found


PREAMBLE = (ROOT / "snippets" / "preamble.py").read_text()
RUNNABLE, RUNNABLE_BUGS = programs("runnable")
FRAMEWORKS, FRAMEWORK_BUGS = programs("frameworks")
CORRECT = snippets("correct", PREAMBLE)
BROKEN = snippets("broken", PREAMBLE)
DELICATE = snippets("delicate", PREAMBLE)
FRAGMENTS = snippets("fragments")
