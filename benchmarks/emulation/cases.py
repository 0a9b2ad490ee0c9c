"""How many of the broken sample programs `fix` and then `run --fix` repair, by running each.

Usage: python benchmarks/emulation/cases.py [--run-only]
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CASES = Path(__file__).parents[2] / "tests" / "fixtures" / "cases"
GPUS = {"cpu": "0", "cuda1": "1", "cuda2": "2"}


def devfix(folder, command, *arguments):
    start = [sys.executable, "-m", "devfix", command, "--python", sys.executable]
    return subprocess.run([*start, *arguments], cwd=folder, capture_output=True).returncode


def is_repaired(folder):
    label = json.loads((folder / "case.json").read_text())
    machine = ["--gpus", GPUS[label["machine"]]]
    if (folder / "prepare.py").exists():
        devfix(folder, "run", "--strict", "--gpus", GPUS[label["prepare_machine"]], "prepare.py")
    text = (folder / "before.py").read_text()
    status = devfix(folder, "run", "--fix", "--unsafe-fixes", *machine, "before.py")
    if (folder / "before.py").read_text() != text:
        status = devfix(folder, "run", "--strict", *machine, "before.py")
    return status == 0


def main():
    with tempfile.TemporaryDirectory() as work:
        shutil.copytree(CASES, work, ignore=shutil.ignore_patterns("after.py"), dirs_exist_ok=True)
        folders = sorted(Path(work).iterdir())
        if "--run-only" not in sys.argv:
            for folder in folders:
                devfix(folder, "fix", "--unsafe-fixes", "before.py")
        left = [folder.name for folder in folders if not is_repaired(folder)]
    print(f"{len(folders) - len(left)} of {len(folders)} repaired; left: {left}")


if __name__ == "__main__":
    main()
