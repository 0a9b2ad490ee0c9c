"""Ports public programs, and judges each port by running it. This executes the programs.

Usage: python benchmarks/ports.py [--run] [--unsafe-fixes] [--to-the-end] [--keep DIR] [NAME...]

A NAME is a part of a repository's name, a kind or a draw in `porting/programs.jsonl`. The packages
that a program `needs` have to be importable. A port counts if three optimizer steps run with no
GPU, on emulated CUDA and on emulated MPS, the stepped parameters are on the accelerator, they equal
the original's on its own machine, and a second `port` changes nothing.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import read_rows
from porting import fake_data
from repositories import checked_out
from wheels import HERE

DEVFIX = (sys.executable, "-m", "devfix")
MACHINES = {"cpu": ("--gpus", "0"), "cuda": ("--gpus", "1"), "mps": ("--mps",)}
HOMES = MACHINES | {"cuda2": ("--gpus", "2")}
SECONDS = 120


def environment(tree, program):
    """Some programs are run as modules, or installed first."""
    paths = [str(tree)] * program.get("imports_from_root", False)
    paths += filter(None, [os.environ.get("PYTHONPATH")])
    # With several threads, sums come in another order from run to run.
    repeatable = {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
    return os.environ | repeatable | {"PYTHONPATH": os.pathsep.join(paths)}


def run_on(machine, tree, program, runner="short_run.py"):
    """What the runner reports, or the error. Each run starts from the same files."""
    with tempfile.TemporaryDirectory() as work:
        copy = shutil.copytree(tree, Path(work, "tree"))
        command = [*DEVFIX, "run", "--strict", *HOMES[machine], HERE / "porting" / runner, "3"]
        done = subprocess.run(
            [*command, *shlex.split(program["run"])],
            cwd=copy / program["cwd"],
            env=environment(copy, program),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=SECONDS,
            stdin=subprocess.DEVNULL,
        )
    reports = [line for line in done.stdout.splitlines() if line.startswith(('{"steps"', "{}"))]
    if reports and not done.returncode:
        return json.loads(reports[-1])
    errors = [line for line in done.stderr.splitlines() if "Error" in line]
    return {"error": (errors or ["no report"])[0][:160]}


def port(tree, program, options):
    command = [*DEVFIX, "port", *["--unsafe-fixes"] * options.unsafe_fixes]
    command += ["--run", program["run"]] if options.run else []
    done = subprocess.run(
        command,
        cwd=tree / program["cwd"] if options.run else tree,
        env=environment(tree, program),
        capture_output=True,
        text=True,
        errors="replace",
        timeout=10 * SECONDS,
        stdin=subprocess.DEVNULL,
    )
    return done.returncode, done.stdout + done.stderr[-2000:]


def patch(old, new):
    command = ["git", "diff", "--no-index", "--unified=0", old, new]
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


def with_data(program, folder):
    shutil.copytree(checked_out(program["repo"], program["commit"], program["files"]), folder)
    if "data" in program:
        fake_data.write(program["data"], folder)
    return folder


def home_of(program):
    return program.get("home", "cuda" if program["kind"] == "gpu-only" else "cpu")


def judge(program, options, work):
    original, home = with_data(program, work / "original"), home_of(program)
    ported = shutil.copytree(original, work / "ported")
    status, said = port(ported, program, options)
    added = [it for it in patch(original, ported).splitlines() if it[:1] == "+" != it[1:2]]
    before = run_on(home, original, program)
    after = {machine: run_on(machine, ported, program) for machine in MACHINES}
    faults = [f"{name}: {it['error']}" for name, it in after.items() if "error" in it]
    faults += [
        f"{name}: the model is on {it['device'] or 'no device'}"
        for name, it in after.items()
        if it.get("device", name) != name
    ]
    at_home = after.get(home) or run_on(home, ported, program)
    if "error" in before or before["checksum"] != at_home.get("checksum"):
        faults.append(f"on its own machine it differs from the original: {before}")
    again = shutil.copytree(ported, work / "again")
    port(again, program, options)
    if patch(ported, again):
        faults.append("a second port changed it")
    ending = to_the_end(original, ported, program, home) if options.to_the_end else None
    if options.keep:
        name = program["repo"].replace("/", "+")
        (options.keep / f"{name}.patch").write_text(patch(original, ported))
        (options.keep / f"{name}.log").write_text(said)
    return {"status": status, "lines": len(added), "faults": faults, "to_the_end": ending}


def to_the_end(original, ported, program, home):
    """Whether the code after the training runs on each machine, if the original's does."""
    try:
        if error := run_on(home, original, program, "brief_run.py").get("error"):
            return f"not measured, as the original fails: {error}"
        runs = {machine: run_on(machine, ported, program, "brief_run.py") for machine in MACHINES}
    except subprocess.TimeoutExpired:
        return "not measured, as it takes too long"
    return [f"{name}: {it['error']}" for name, it in runs.items() if "error" in it] or "runs"


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    for flag in ("--run", "--unsafe-fixes", "--to-the-end"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    programs = [
        it
        for it in read_rows(HERE / "porting" / "programs.jsonl")
        if any(n in it["repo"] or n in (it["kind"], it["draw"]) for n in options.names or [""])
    ]
    passed = 0
    for program in programs:
        with tempfile.TemporaryDirectory() as work:
            result = judge(program, options, Path(work))
        passed += not result["faults"]
        print(json.dumps({"repo": program["repo"], **result}), flush=True)
    print(f"{passed} of {len(programs)} ported")


if __name__ == "__main__":
    main()
