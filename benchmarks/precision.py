"""Checks the pinned packages, and joins every finding with its verdict in labels.jsonl.

Usage: python benchmarks/precision.py [PACKAGE...]

The verdicts are model-labelled. A finding with none is printed as a row to fill in and add, and
makes the exit status 1. So does a file that devfix cannot check.
"""

import json
import sys
from collections import Counter, defaultdict

from measuring import findings, print_head, print_row, read_rows
from wheels import HERE, count_lines, packages

# The wheels are pinned, so positions hold. A true warning may be a false error.
KEY = ("path", "line", "column", "rule", "severity")
SEVERITIES = ("error", "warning")


def key(row):
    return tuple(row[field] for field in KEY)


def tally(counts, severity):
    true, false, unlabelled = (counts[severity, verdict] for verdict in (True, False, None))
    text = f"{true} of {true + false} ({true / (true + false):.0%})" if true + false else "none"
    return f"{text}, {unlabelled} unlabelled" if unlabelled else text


def main(names):
    labels = {key(row): row for row in read_rows(HERE / "labels.jsonl")}
    by_rule, judged, total_lines = defaultdict(Counter), [], 0
    print_head("package", "lines", "true errors", "true warnings")
    for name, folder in packages(names).items():
        counts, lines = Counter(), count_lines(folder)
        for finding in findings(folder, "check"):
            unlabelled = dict(zip(KEY, key(finding), strict=True), true=None, reason="")
            label = labels.get(key(finding), unlabelled)
            judged.append(label)
            counts[label["severity"], label["true"]] += 1
            by_rule[label["rule"]][label["severity"], label["true"]] += 1
        total_lines += lines
        print_row(name, f"{lines:,}", *(tally(counts, it) for it in SEVERITIES))
    total = sum(by_rule.values(), Counter())
    print_row("all", f"{total_lines:,}", *(tally(total, it) for it in SEVERITIES))
    print_head("rule", "true errors", "true warnings")
    for rule, counts in sorted(by_rule.items()):
        print_row(rule, *(tally(counts, it) for it in SEVERITIES))
    print()
    for label in judged:
        if label["true"] is False:
            print("false: {path}:{line} {severity}[{rule}] {reason}".format_map(label))
    unlabelled = [label for label in judged if label["true"] is None]
    for label in unlabelled:
        print(json.dumps(label))
    return bool(unlabelled)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
