"""Shows how the findings on the applications and the packages differ from those of a commit.

Usage: python benchmarks/compare.py [--base COMMIT] [NAME...]

A name picks the applications and packages that have it in theirs. The base's findings are kept.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter

from measuring import findings, run
from repositories import applications
from wheels import CACHE, HERE, packages

RELEASE = "3c086f5"


def findings_at(commit, folder):
    tree = CACHE / f"devfix-{commit}"
    if not tree.exists():
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=HERE.parent)
        tree.mkdir()
        subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
    kept = tree / f"{folder.name}.json"
    if not kept.exists():
        command = ["env", f"PYTHONPATH={tree / 'src'}", sys.executable, "-P", "-m", "devfix"]
        kept.write_text(run(*command, "check", "--output-format", "json", cwd=folder).output)
    return json.loads(kept.read_text())


def by_place(found):
    return {(it["path"], it["cell"] or 0, it["line"], it["column"]): it for it in found}


def label(finding):
    if finding is None:
        return "nothing"
    fix = finding["fix"]["safety"] if finding["fix"] else "no"
    return f"{finding['severity']}[{finding['rule']}], {fix} fix"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--base", default=RELEASE)
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    totals = Counter()
    for name, folder in {**applications(), **packages()}.items():
        if options.names and not any(part in name for part in options.names):
            continue
        old, new = by_place(findings_at(options.base, folder)), by_place(findings(folder, "check"))
        for place in sorted(old.keys() | new.keys()):
            before, after = label(old.get(place)), label(new.get(place))
            totals["same" if before == after else "different"] += 1
            if before != after:
                where = ":".join(str(part) for part in place[:3] if part)
                print(f"{name} {where}: {before} -> {after}", flush=True)
    print(f"{totals['same']} findings are the same, and {totals['different']} differ")


if __name__ == "__main__":
    main()
