"""Runs a command, and gives its output and its cost. Needs Linux or macOS."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

DEVFIX = str(Path(sys.executable).with_name("devfix"))


@dataclass(frozen=True)
class Run:
    output: str
    # With that of its child processes.
    cpu: float
    wall: float
    # Of the largest single process.
    megabytes: float


def run(*command, cwd=None, statuses=(0, 1)):
    """Any other exit status ends the benchmark: the time of a crash is no figure."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=cwd, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        complaint = errors.read().decode()
        # Python's status for a crash is also that of a checker with findings.
        if process.returncode not in statuses or "Traceback (most recent" in complaint:
            sys.exit(f"{command[:2]} in {cwd} ended with {process.returncode}:\n{complaint}")
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        return Run(output.read().decode(), usage.ru_utime + usage.ru_stime, wall, megabytes)


def findings(folder, *command):
    return json.loads(run(DEVFIX, *command, "--output-format", "json", cwd=folder).output)


def in_turns(rounds, **measures):
    """Each measure's runs. They take turns, so that a busy spell falls on all alike."""
    runs = {name: [] for name in measures}
    for _ in range(rounds):
        for name, measure in measures.items():
            runs[name].append(measure())
    return runs


def cpu(runs):
    return median(it.cpu for it in runs)


def wall(runs):
    return median(it.wall for it in runs)


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*cells):
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def read_rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
