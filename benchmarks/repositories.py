"""Unpacks the Python of a GitHub repository, at one commit, into `.cache`. Nothing in it is run.

Usage: python benchmarks/repositories.py [OWNER/NAME...] prints the folders of the applications.
"""

import io
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from measuring import read_rows
from wheels import CACHE, HERE

APPLICATIONS = read_rows(HERE / "applications.jsonl")
WANTED = ("*.py", "*.ipynb", "pyproject.toml", "setup.cfg")


def git(history, *arguments, **options):
    command = ["git", "--git-dir", history, *arguments]
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


def files_at(history, commit, wanted):
    blobs = {}
    for entry in git(history, "ls-tree", "-rz", commit).decode().split("\0")[:-1]:
        about, _, path = entry.partition("\t")
        mode, _, blob = about.split()
        if mode.startswith("100") and any(fnmatch(path, each) for each in wanted):
            blobs[path] = blob
    batch = io.BytesIO(
        git(history, "cat-file", "--batch", input="\n".join(blobs.values()).encode())
    )
    for path in blobs:
        size = batch.readline().split()[-1]
        if size == b"missing":
            print(f"{history.name}: this clone lacks {path}", file=sys.stderr)
        else:
            yield path, batch.read(int(size) + 1)[:-1]


def checked_out(repo, commit, wanted=WANTED):
    name = repo.replace("/", "+")
    folder, history = CACHE / "trees" / f"{name}@{commit[:10]}", CACHE / "git" / name
    if folder.exists():
        return folder
    if not history.exists():
        url = f"https://github.com/{repo}.git"
        subprocess.run(["git", "clone", "--quiet", "--bare", url, history], check=True)
    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        tree = Path(work, "tree")
        (tree / ".git").mkdir(parents=True)  # it marks the project's root, as in a clone
        for path, data in files_at(history, commit, wanted):
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            (tree / path).write_bytes(data)
        tree.rename(folder)
    return folder


def applications(names=()):
    chosen = [it for it in APPLICATIONS if not names or it["repo"] in names]
    return {it["repo"]: checked_out(it["repo"], it["commit"]) for it in chosen}


if __name__ == "__main__":
    print(*applications(sys.argv[1:]).values(), sep="\n")
