"""How many bugs that maintainers fixed devfix finds in the commit before the fix.

Usage: python benchmarks/commits.py [PART-OF-A-PATH...]

A bug is found if a finding, or a step of its trail, is on one of the bug's lines. Only the bug's
file is named; the rest of its repository is there as evidence.
"""

import sys
from collections import Counter

from measuring import findings, print_head, print_row, read_rows
from releases import is_on
from repositories import checked_out
from wheels import HERE

GRADES = ("error", "warning", "possible")


def main(names):
    bugs = read_rows(HERE / "commits.jsonl")
    bugs = [bug for bug in bugs if not names or any(name in bug["path"] for name in names)]
    grades = Counter()
    print_head("commit", "file", "kind", "evidence", "found as")
    for bug in bugs:
        folder = checked_out(bug["repo"], bug["parent"], ("*.py", "pyproject.toml"))
        found = {
            finding["severity"]
            for finding in findings(folder, "check", "--possible", bug["path"])
            if any(is_on(place, bug) for place in [finding, *finding["related"]])
        }
        grade = next((grade for grade in GRADES if grade in found), "missed")
        grades[grade] += 1
        commit, place = f"{bug['repo']}@{bug['parent'][:10]}", f"{bug['path']}:{bug['lines'][0]}"
        print_row(commit, place, bug["kind"], bug["evidence"], grade)
    shown = grades["error"] + grades["warning"]
    print(f"\nof {len(bugs)}: {shown} by default, {shown + grades['possible']} with --possible")


if __name__ == "__main__":
    main(sys.argv[1:])
