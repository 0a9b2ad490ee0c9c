"""Deletes one needed move from each application, and sees whether `check` then says so.

Usage: python benchmarks/deleted_moves.py LIST [PART-OF-A-NAME...]

Each row's `deleted` is the first move, in a seeded order of all, that the program needs on a GPU.
It is found if the copy has a finding that the original has not.
"""

import shutil
import sys
import tempfile
from collections import Counter
from json import loads
from pathlib import Path

from applications import check
from measuring import print_head, print_row, read_rows
from repositories import checked_out

GRADES = ("error", "warning", "possible")


def findings(folder):
    found = loads(check(folder).output)
    return {(it["path"], it["cell"], it["line"], it["rule"], it["severity"]) for it in found}


def delete(folder, move):
    path = folder / move["path"]
    lines = path.read_bytes().decode().split("\n")
    line, start = lines[move["line"] - 1], move["column"] - 1
    assert line[start:].startswith(move["text"]), f"{path} has changed"
    lines[move["line"] - 1] = line[:start] + line[start + len(move["text"]) :]
    path.write_bytes("\n".join(lines).encode())


def main(listed, *names):
    grades = Counter()
    print_head("application", "deleted", "found as", "at")
    for row in read_rows(Path(listed)):
        if names and not any(name in row["repo"] for name in names):
            continue
        original, move = checked_out(row["repo"], row["commit"]), row["deleted"]
        with tempfile.TemporaryDirectory() as work:
            copy = shutil.copytree(original, Path(work, "copy"))
            delete(copy, move)
            new = sorted(findings(copy) - findings(original), key=lambda it: GRADES.index(it[-1]))
        grade = new[0][-1] if new else "missed"
        grades[grade] += 1
        at = f"{new[0][0]}:{new[0][2]} {new[0][3]}" if new else ""
        print_row(row["repo"], f"{move['path']}:{move['line']}", grade, at)
    shown = grades["error"] + grades["warning"]
    print(
        f"\nof {grades.total()}: {shown} by default, {shown + grades['possible']} with --possible"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
