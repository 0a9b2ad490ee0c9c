"""Counts the proofs of all fixes that devfix proposes for some folders. It writes nothing.

Usage: python benchmarks/verification/rate.py FOLDER...
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

DEVFIX = [str(Path(sys.executable).with_name("devfix")), "verify", "--unsafe-fixes"]
COLUMNS = ("verified", "by assertion", "unverified", "never failed", "refuted")


def outcome(proof):
    if proof["status"] == "verified" and proof["by_assertion"]:
        return "by assertion"
    if proof["status"] == "unverified" and proof["before_result"] == "runs":
        return "never failed"
    return proof["status"]


def row(name, counts):
    return f"| {name} | {counts.total()} | " + " | ".join(str(counts[it]) for it in COLUMNS) + " |"


def main(folders):
    total, safe, misses = Counter(), Counter(), []
    print(f"| package | fixes | {' | '.join(COLUMNS)} |\n|{'---|' * (len(COLUMNS) + 2)}")
    for folder in folders:
        command = [*DEVFIX, "--python", sys.executable, "--output-format", "json", folder]
        output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        proved = [finding for finding in json.loads(output) if finding["proof"]]
        counts = Counter(outcome(finding["proof"]) for finding in proved)
        print(row(Path(folder).name, counts), flush=True)
        total += counts
        safe.update(outcome(it["proof"]) for it in proved if it["fix"]["safety"] == "safe")
        misses += [finding for finding in proved if finding["proof"]["status"] != "verified"]
    print(row("all", total), row("safe fixes only", safe), sep="\n", end="\n\n")
    for miss in misses:
        print(f"{miss['path']}:{miss['line']} {miss['proof']['status']}: {miss['proof']['reason']}")


if __name__ == "__main__":
    main(sys.argv[1:])
