"""Measures `devfix fix` on 20 rewrites, with verification, against a bare `import torch`.

Usage: python benchmarks/verification/cost.py
The rewrites are the catalogue's, so they span the rules. CPU time includes the worker process.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

CATALOGUE = Path(__file__).parents[2] / "codemods"
DEVFIX = [str(Path(sys.executable).with_name("devfix")), "fix", "--unsafe-fixes", "--jobs", "1"]
REWRITES = 20
RUNS = 5


def cpu_seconds(command):
    before = os.times()
    output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4]), output


def fix(examples):
    """The cost of fixing a copy of the examples, and the rule and proof of each rewrite."""
    with tempfile.TemporaryDirectory() as folder:
        for example in examples:
            shutil.copy(example / "before.py", Path(folder, f"{example.name}.py"))
        command = [*DEVFIX, "--python", sys.executable, "--output-format", "json", folder]
        seconds, output = cpu_seconds(command)
    return seconds, [
        (it["rule"], it["proof"]["status"]) for it in json.loads(output) if it["proof"]
    ]


def main():
    examples = [it for it in sorted(CATALOGUE.iterdir()) if (it / "before.py").exists()]
    rules = [rule for rule, _ in fix(examples)[1]]
    examples = [it for it in examples if rules.count(it.name) == 1][:REWRITES]
    bare, whole = [], []
    for _ in range(RUNS):
        bare.append(cpu_seconds([sys.executable, "-c", "import torch"])[0])
        seconds, proofs = fix(examples)
        whole.append(seconds)
    verified = sum(status == "verified" for _, status in proofs)
    bare, whole = statistics.median(bare), statistics.median(whole)
    print(f"import torch: {bare:.2f} s of CPU (median of {RUNS})")
    print(f"fix, {len(proofs)} rewrites, {verified} verified: {whole:.2f} s")
    print(f"ratio: {whole / bare:.2f}")


if __name__ == "__main__":
    main()
