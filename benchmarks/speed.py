"""Times `devfix check` beside `ast.parse` and other checkers, each as a whole process.

Usage: python benchmarks/speed.py [timm] [torchfix] [start] [transformers]

The other checkers are installed into an environment of their own, in `.cache`. Two workers against
one is wall time, so it needs two idle cores.
"""

import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from measuring import DEVFIX, cpu, in_turns, print_head, print_row, run, wall
from wheels import CACHE, HERE, count_lines, packages

PEERS = ("torchfix==0.7.0", "django-upgrade==1.33.0", "ruff==0.17.8")
PARSE = "import ast, sys\nfor path in sys.argv[1:]: ast.parse(open(path, 'rb').read())"
SMALL_FILE = HERE.parent / "examples" / "train.py"
# TorchFix would need minutes for all of timm.
TORCHFIX_TAKES_EVERY = 5


def peer(name):
    environment = CACHE / "-".join(PEERS).replace("==", "-")
    if not (environment / "installed").exists():
        run(sys.executable, "-m", "venv", environment, statuses=[0])
        run(environment / "bin" / "pip", "install", *PEERS, statuses=[0])
        (environment / "installed").touch()
    return environment / "bin" / name


def scripts(folder):
    return sorted(folder.rglob("*.py"))


def parse(files):
    return partial(run, sys.executable, "-c", PARSE, *files, statuses=[0])


def check(folder, *paths, jobs=1):
    return partial(run, DEVFIX, "check", "--jobs", str(jobs), *paths, cwd=folder)


def django_upgrade(files):
    return partial(run, peer("django-upgrade"), "--check", "--target-version", "5.2", *files)


def print_against_first(title, runs):
    first = next(iter(runs))
    print_head(title, "CPU, s", f"times {first}")
    for name, its in runs.items():
        print_row(name, f"{cpu(its):.3f}", f"{cpu(its) / cpu(runs[first]):.2f}")


def timm():
    folder = packages(["timm"])["timm"]
    files = scripts(folder)
    measures = {
        "ast.parse": parse(files),
        "ruff": partial(run, peer("ruff"), "check", "--isolated", "--no-cache", *files),
        "django-upgrade": django_upgrade(files),
        "devfix": check(folder),
    }
    print_against_first(f"timm, {count_lines(folder):,} lines", in_turns(5, **measures))


def torchfix():
    folder = packages(["timm"])["timm"]
    files = scripts(folder)[::TORCHFIX_TAKES_EVERY]
    with tempfile.TemporaryDirectory() as work:
        # Apart from the rest, so that devfix follows no import into files that TorchFix is spared.
        copies = [shutil.copy(it, Path(work, f"{n}_{it.name}")) for n, it in enumerate(files)]
        runs = in_turns(5, **{"ast.parse": parse(copies), "devfix": check(work)})
        runs["TorchFix"] = [run(peer("torchfix"), "--jobs", "1", *copies, cwd=work)]
        print_against_first(f"{len(files)} files of timm, {count_lines(Path(work)):,} lines", runs)
    print(f"\nTorchFix takes {cpu(runs['TorchFix']) / cpu(runs['devfix']):.0f} times devfix's time")


def start():
    with tempfile.TemporaryDirectory() as folder:
        alone = Path(shutil.copy(SMALL_FILE, folder))  # or this project would be read as evidence
        measures = {
            "django-upgrade": django_upgrade([alone]),
            "devfix check FILE": partial(run, DEVFIX, "check", alone),
            "devfix check --jobs 1 FILE": check(None, alone),
        }
        print_against_first("one small file", in_turns(21, **measures))


def transformers():
    small, large = packages(["timm", "transformers"]).values()
    runs = in_turns(3, timm=check(small), one=check(large), two=check(large, jobs=2))
    if len({it.output for it in runs["one"] + runs["two"]}) > 1:
        sys.exit("the output differs between runs")
    per_line = {
        name: cpu(runs[name]) / count_lines(it) for name, it in [("timm", small), ("one", large)]
    }
    print_head(
        f"transformers, {count_lines(large):,} lines", "CPU, s", "wall, s", "largest process, MB"
    )
    for title, its in ("one worker", runs["one"]), ("two workers", runs["two"]):
        megabytes = max(it.megabytes for it in its)
        print_row(title, f"{cpu(its):.1f}", f"{wall(its):.1f}", f"{megabytes:.0f}")
    print(f"\nCPU per line: {per_line['one'] / per_line['timm']:.2f} times timm's")
    speedup = wall(runs["one"]) / wall(runs["two"])
    print(f"Two workers: {speedup:.2f} times as fast, with the same output")


def main(names):
    parts = {part.__name__: part for part in (timm, torchfix, start, transformers)}
    if set(names) - set(parts):
        sys.exit(__doc__)
    for name in names or parts:
        parts[name]()
        print(f"\nLoad average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main(sys.argv[1:])
