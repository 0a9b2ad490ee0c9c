"""Runs `devfix test` on the libraries of suites.jsonl, and times it against plain pytest.

Unlike the other benchmarks, this one executes what it downloads.

Usage: python benchmarks/suites.py [bugs] [cost]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import DEVFIX, cpu, in_turns, print_head, print_row, read_rows, run
from repositories import checked_out
from wheels import CACHE, HERE

ROWS = read_rows(HERE / "suites.jsonl")
# By a row's position, a longer part of its suite.
TIMED = {4: ["tests/filters", "tests/color", "-k", "not dynamo"], 5: ["test/kernels"]}
ROUNDS = 3
# kornia's header imports packages that its tests do not need.
QUIET = ["--no-header", "--tb=line"]


def prepared(row):
    """Its folder, and the start of a command that has what the suite needs."""
    folder = checked_out(row["repo"], row["commit"], ("*.py", "*.toml", "*.cfg", "*.ini"))
    needs = CACHE / "needs" / folder.name
    if row["needs"] and not needs.exists():
        install = ["pip", "install", "--quiet", "--no-deps", "--target", needs, *row["needs"]]
        subprocess.run([sys.executable, "-m", *install], check=True)
    return folder, ["env", f"PYTHONPATH={folder / row['pythonpath']}:{needs}", "OMP_NUM_THREADS=1"]


def findings_of(row):
    folder, start = prepared(row)
    with tempfile.TemporaryDirectory() as work:
        output = Path(work, "findings.json")
        options = ["--diff", "--output-format", "json", "--output-file", output]
        run(*start, DEVFIX, "test", *options, *QUIET, *row["pytest"], cwd=folder)
        return json.loads(output.read_text())


def is_about(finding, bug):
    places = [finding, *finding["related"]]
    return any(it["path"] == bug["path"] and it["line"] in bug["lines"] for it in places)


def bugs():
    print_head("Suite", "Bugs", "Found", "With a verified patch", "Other findings")
    for row in ROWS:
        found = findings_of(row)
        hits = [[it for it in found if is_about(it, bug)] for bug in row["bugs"]]
        proofs = [[(it["proof"] or {}).get("status") for it in some] for some in hits]
        patched = sum(bool(some) and set(some) == {"verified"} for some in proofs)
        others = len(found) - sum(map(len, hits))
        name = f"{row['repo']}@{row['commit'][:7]}"
        print_row(name, len(hits), sum(map(bool, hits)), patched, others)


def timed(row, tests):
    folder, start = prepared(row)
    return in_turns(
        ROUNDS,
        plain=lambda: run(*start, sys.executable, "-m", "pytest", *QUIET, *tests, cwd=folder),
        promoted=lambda: run(*start, DEVFIX, "test", *QUIET, *tests, cwd=folder),
    )


def cost():
    print_head("Suite", "Plain", "Promoted", "Ratio")
    for position, tests in TIMED.items():
        plain, promoted = map(cpu, timed(ROWS[position], tests).values())
        name = f"{ROWS[position]['repo']} {' '.join(tests)}"
        print_row(name, f"{plain:.1f} s", f"{promoted:.1f} s", f"{promoted / plain:.2f}")


if __name__ == "__main__":
    for part in (bugs, cost):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part()
