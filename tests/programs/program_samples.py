"""Reads tests/fixtures/programs. docs/testing.md describes the formats."""

import re
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parents[1] / "fixtures" / "programs"
GRADES = ("possible", "warning", "error")  # from the least sure to the surest
REPAIRS = ("safe", "unsafe", "none")
HEADER = re.compile(
    r"(?P<name>[\w-]+)"
    r"( (?P<rules>[\w|-]+)(\+(?P<also>[\w|-]+))?"
    rf" (?P<grade>{'|'.join(GRADES)}) (?P<repair>{'|'.join(REPAIRS)})"
    r"( (?P<machine>[012]|mac|job))?)?"
)


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    files: dict[str, str] = field(repr=False)
    # Any one of these names the bug rightly. Empty for correct code.
    rules: frozenset[str] = frozenset()
    # These are true of the program too, but do not name its bug.
    also: frozenset[str] = frozenset()
    grade: str | None = None
    repair: str | None = None
    # The number of GPUs with which main.py fails, "mac" or "job"; None if no run shows the bug.
    machine: int | str | None = None

    def write(self, folder):
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return folder


def _sections(marker, text):
    head, *parts = re.split(rf"^{marker} (.*)\n", text, flags=re.M)
    return head, zip(parts[::2], parts[1::2], strict=True)


def read_sample(group, header, files):
    if not (said := HEADER.fullmatch(header)):
        raise ValueError(f"{group}: expected `NAME [RULE GRADE REPAIR [GPUS]]`, got `{header}`")
    rules, also = (frozenset((said[part] or "").split("|")) - {""} for part in ("rules", "also"))
    machine = int(said["machine"]) if (said["machine"] or "").isdigit() else said["machine"]
    name = f"{group}/{said['name']}"
    return Sample(name, files, rules, also, said["grade"], said["repair"], machine)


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
            planted.append(read_sample(folder.name, header, _plant(files, changes)))
    return correct, planted


def snippets(group, preamble=""):
    found = []
    for header, body in _sections("==", (ROOT / "snippets" / f"{group}.txt").read_text())[1]:
        main, others = _sections("---", body)
        found.append(read_sample(group, header, dict(others) or {"main.py": preamble + main}))
    return found


PREAMBLE = (ROOT / "snippets" / "preamble.py").read_text()
RUNNABLE, RUNNABLE_BUGS = programs("runnable")
FRAMEWORKS, FRAMEWORK_BUGS = programs("frameworks")
OPERATORS = snippets("operators", PREAMBLE)
CORRECT = snippets("correct", PREAMBLE) + [each for each in OPERATORS if not each.rules]
BROKEN = snippets("broken", PREAMBLE) + [each for each in OPERATORS if each.rules]
TRAINING = snippets("training", PREAMBLE)
JOBS = snippets("jobs", (ROOT / "snippets" / "job_preamble.py").read_text())
CORRECT += [each for each in TRAINING if not each.rules]
BROKEN += [each for each in TRAINING + JOBS if each.rules]
CORRECT_JOBS = [each for each in JOBS if not each.rules]
DELICATE = snippets("delicate", PREAMBLE)
FRAGMENTS = snippets("fragments") + snippets("libraries")
SEEDED_PREAMBLE = (ROOT / "snippets" / "seeded_preamble.py").read_text()
TEMPTING = snippets("tempting", SEEDED_PREAMBLE)
# The verifier passes the wrong fix of each of these, so only the planner holds it back.
BEYOND_PROOF = snippets("beyond_proof", SEEDED_PREAMBLE)
# One of these loads the last file of its folder, so the script's name has to come first.
TRAPS = [
    Sample(f"traps/{path.stem}", {"app.py": path.read_text()})
    for path in sorted((ROOT.parent / "traps").rglob("*.py"))
]
PROJECTS = snippets("checkpoints") + snippets("intent")

EVERY = RUNNABLE + RUNNABLE_BUGS + FRAMEWORKS + FRAMEWORK_BUGS
EVERY += CORRECT + CORRECT_JOBS + BROKEN + DELICATE + FRAGMENTS + PROJECTS
BUGS = [sample for sample in EVERY if sample.rules]
FAILING = [sample for sample in BUGS if sample.machine is not None]
