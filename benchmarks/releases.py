"""How many bugs that maintainers later fixed devfix finds in the wheel that had them.

Usage: python benchmarks/releases.py [PACKAGE...]

A bug is found if a finding, or a step of its trail, is on one of the bug's lines. It is gone if the
fixed wheel's file has no finding of that rule in a function of that name, or on the same text.
"""

import ast
import sys
from functools import cache

from measuring import findings, print_head, print_row, read_rows
from wheels import HERE, unpacked


@cache
def check(folder):
    return findings(folder, "check", "--possible")


def is_on(place, bug):
    lines = range(place["line"], place["end_line"] + 1)
    return place["path"] == bug["path"] and any(line in lines for line in bug["lines"])


def marks(folder, finding):
    """What a finding can be known by in another release, where lines have moved."""
    text = (folder / finding["path"]).read_text(encoding="utf-8")
    scope = tuple(
        node.name
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
        and node.lineno <= finding["line"] <= node.end_lineno
    )
    return {scope, text.split("\n")[finding["line"] - 1].strip()}


def remains(finding, buggy, fixed):
    if not (fixed / finding["path"]).exists():
        sys.exit(f"{finding['path']} is not in {fixed.name}, so nothing can be said of its finding")
    return any(
        (later["path"], later["rule"]) == (finding["path"], finding["rule"])
        and (later["severity"] != "possible" or finding["severity"] == "possible")
        and marks(fixed, later) & marks(buggy, finding)
        for later in check(fixed)
    )


def judge(bug):
    """The outcome, and the rules that found the bug."""
    buggy, fixed = (unpacked(bug["package"], bug[it]) for it in ("buggy", "fixed"))
    found = [it for it in check(buggy) if any(is_on(at, bug) for at in [it, *it["related"]])]
    if not found:
        return "missed", []
    gone = [it for it in found if not remains(it, buggy, fixed)]
    rules = sorted({it["rule"] for it in gone or found})
    if not gone:
        return "found, not gone", rules
    is_shown = any(it["severity"] != "possible" for it in gone)
    return "found and gone" if is_shown else "possible, and gone", rules


def main(names):
    bugs = [it for it in read_rows(HERE / "releases.jsonl") if not names or it["package"] in names]
    outcomes = []
    print_head("wheel", "file", "kind", "evidence", "outcome", "rule")
    for bug in bugs:
        outcome, rules = judge(bug)
        outcomes.append(outcome)
        wheel, place = f"{bug['package']} {bug['buggy']}", f"{bug['path']}:{bug['lines'][0]}"
        print_row(wheel, place, bug["kind"], bug["evidence"], outcome, ", ".join(rules))
    shown, possible = outcomes.count("found and gone"), outcomes.count("possible, and gone")
    print(f"\nof {len(bugs)}: {shown} by default, {shown + possible} with --possible")


if __name__ == "__main__":
    main(sys.argv[1:])
