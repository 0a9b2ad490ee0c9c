"""Downloads and unpacks pinned wheels into `.cache`. Nothing in them is installed or run.

Usage: python benchmarks/wheels.py [PACKAGE...] prints the folders of those in packages.txt.
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = HERE / ".cache"
PACKAGES = dict(line.split("==") for line in (HERE / "packages.txt").read_text().split())


def unpacked(name, version):
    folder = CACHE / f"{name}-{version}"
    if not folder.exists():
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            download = ["pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
            options = ["--ignore-requires-python", "--dest", work, f"{name}=={version}"]
            subprocess.run([sys.executable, "-m", *download, *options], check=True)
            with zipfile.ZipFile(next(Path(work).glob("*.whl"))) as wheel:
                wheel.extractall(Path(work, "files"))
            Path(work, "files").rename(folder)
    (folder / ".git").mkdir(exist_ok=True)  # or the project would be the one around the cache
    return folder


def packages(names=()):
    """The folders of the named packages of packages.txt, or of them all."""
    if unknown := set(names) - set(PACKAGES):
        sys.exit(f"not in packages.txt: {', '.join(sorted(unknown))}")
    return {name: unpacked(name, PACKAGES[name]) for name in names or PACKAGES}


def count_lines(folder):
    return sum(len(path.read_bytes().splitlines()) for path in folder.rglob("*.py"))


if __name__ == "__main__":
    print(*packages(sys.argv[1:]).values(), sep="\n")
