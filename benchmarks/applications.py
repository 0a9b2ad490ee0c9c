"""Checks public applications, and joins every finding with its verdict.

Usage: python benchmarks/applications.py [--list FILE] [PART-OF-A-NAME...]

The verdicts are model-labelled. A finding with none is printed, and makes the exit status 1.
The cost is the CPU time of `check`, less its start-up, as a ratio to `ast.parse` of the same code.
"""

import argparse
import ast
import contextlib
import sys
import tempfile
import time
import warnings
from collections import Counter
from json import loads
from pathlib import Path

from measuring import DEVFIX, print_head, print_row, read_rows, run
from repositories import checked_out
from wheels import HERE

from devfix.sources import SourceError, read

VERDICTS = ("true", "pedantic", "false")


def place(finding):
    return finding["path"], finding["cell"], finding["line"]


def parsing_seconds(folder):
    texts = []
    for path in (*folder.rglob("*.py"), *folder.rglob("*.ipynb")):
        with contextlib.suppress(SourceError):
            texts.append(read(str(path)).python)
    start = time.process_time()
    for text in texts:
        with contextlib.suppress(SyntaxError, ValueError):
            ast.parse(text)
    return time.process_time() - start


def check(folder):
    command = [DEVFIX, "check", "--possible", "--jobs", "1", "--output-format", "json"]
    return run(*command, cwd=folder, statuses=(0, 1, 2))  # 2: a file is Python 2


def tally(counts, severity):
    return " / ".join(str(counts[severity, verdict]) for verdict in (*VERDICTS, None))


def main():
    warnings.simplefilter("ignore")
    parser = argparse.ArgumentParser()
    parser.add_argument("--list", type=Path, default=HERE / "applications.jsonl")
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as tiny:
        Path(tiny, "main.py").write_text("import torch\ntorch.ones(2).cuda() + torch.ones(2)\n")
        start_up = min(check(tiny).cpu for _ in range(3))
    total, remarks = Counter(), []
    kinds = f"({' / '.join(VERDICTS)} / unlabelled)"
    print_head("application", f"errors {kinds}", "warnings", "possible", "true but hidden", "cost")
    for row in read_rows(options.list):
        if options.names and not any(name in row["repo"] for name in options.names):
            continue
        folder = checked_out(row["repo"], row["commit"])
        verdicts = {place(finding): finding["verdict"] for finding in row["findings"]}
        checked, counts = check(folder), Counter()
        shown = [it for it in loads(checked.output) if it["severity"] != "possible"]
        counts["possible"] = len(loads(checked.output)) - len(shown)
        for finding in shown:
            verdict = verdicts.get(place(finding))
            counts[finding["severity"], verdict] += 1
            if verdict != "true":
                remarks.append((verdict or "unlabelled", row["repo"], finding))
        true = {it for it, verdict in verdicts.items() if verdict == "true"}
        hidden = true - {*map(place, shown)}
        counts["hidden"] = len(hidden)
        total += counts
        cost = f"{max(checked.cpu - start_up, 0) / parsing_seconds(folder):.1f}"
        graded = (tally(counts, severity) for severity in ("error", "warning"))
        print_row(row["repo"], *graded, counts["possible"], len(hidden), cost)
    graded = (tally(total, severity) for severity in ("error", "warning"))
    print_row("all", *graded, total["possible"], total["hidden"], "")
    print()
    for verdict, repo, finding in remarks:
        where = ":".join(str(part) for part in place(finding) if part)
        print(f"{verdict}: {repo} {where} {finding['severity']}[{finding['rule']}]")
    return any(verdict == "unlabelled" for verdict, _, _ in remarks)


if __name__ == "__main__":
    sys.exit(main())
