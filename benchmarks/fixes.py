"""Runs `devfix fix --unsafe-fixes` twice on a copy of each pinned package, and counts the proofs.

Usage: python benchmarks/fixes.py [PACKAGE...]

The exit status is 1 if a changed file does not compile, or the second run changes anything.
"""

import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from measuring import findings, print_head, print_row
from verification.rate import COLUMNS, outcome
from wheels import packages


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def fix(folder):
    """The findings, and the files that changed."""
    before = contents(folder)
    found = findings(folder, "fix", "--unsafe-fixes", "--python", sys.executable)
    return found, [path for path, data in contents(folder).items() if data != before.get(path)]


def compile_errors(paths):
    for path in paths:
        try:
            compile(path.read_bytes(), path, "exec")
        except SyntaxError as error:
            yield f"{path} does not compile: {error}"


def verdict(finding):
    return outcome(finding["proof"]) if finding["proof"] else "unverified"


def main(names):
    columns = ("fixes", *COLUMNS, "written", "files changed")
    total, misses, faults = Counter(), [], []
    print_head("package", *columns)
    for name, folder in packages(names).items():
        with tempfile.TemporaryDirectory() as work:
            copy = shutil.copytree(folder, Path(work, name))
            found, changed = fix(copy)
            faults += compile_errors(changed)
            faults += [f"{path} changed in the second run" for path in fix(copy)[1]]
        # A fix that another made needless was never tried.
        proposed = [it for it in found if it["fix"] and (it["proof"] or not it["fixed"])]
        counts = Counter(map(verdict, proposed))
        counts["fixes"], counts["files changed"] = len(proposed), len(changed)
        counts["written"] = sum(it["fix"]["applied"] for it in proposed)
        print_row(name, *(counts[it] for it in columns))
        total += counts
        misses += [it for it in proposed if verdict(it) != "verified" or not it["fix"]["applied"]]
    print_row("all", *(total[it] for it in columns))
    print()
    for miss in misses:
        reason = (miss["proof"] or {}).get("reason") or miss["fix"]["withheld"] or ""
        print(f"{verdict(miss)}: {miss['path']}:{miss['line']} [{miss['rule']}] {reason}")
    print("\n".join(faults) or "\nEvery changed file compiles, and a second run changes nothing.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
