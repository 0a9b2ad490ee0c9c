"""The programs of `tests/fixtures/port`, each written as the patch that ports it."""

import re
from pathlib import Path
from typing import NamedTuple

FIXTURES = Path(__file__).parent.parent / "fixtures" / "port"
# Every `main.py` that imports no torch itself starts so.
OPENING = "import argparse\nimport numpy as np\nimport torch\nfrom torch import nn\n"
BEST = (
    '"cuda" if torch.cuda.is_available() else "mps" if hasattr(torch.backends, "mps")'
    ' and torch.backends.mps.is_available() else "cpu"'
)
# What the fixtures write for the long expressions, longest first.
SHORT = {
    "BEST": BEST,
    "MPS_OR_CPU": BEST.partition(" else ")[2],
    "HAS_MPS": BEST.partition('"mps" if ')[2].partition(" else ")[0],
}


class Case(NamedTuple):
    name: str
    # The machine on which the original runs.
    home: str
    before: dict
    after: dict


def _side(lines, mark):
    text = "".join(f"{line[1:]}\n" for line in lines if line[:1] in ("", " ", mark))
    for short, long in SHORT.items():
        text = text.replace(short, long)
    return text


def _files(body, mark):
    _, *parts = re.split(r"^## (\S+)\n", f"## main.py\n{body}", flags=re.MULTILINE)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    files = {name: _side(text.rstrip("\n").split("\n"), mark) for name, text in pairs}
    if "import torch" not in _side(parts[1].split("\n"), "+"):
        files["main.py"] = OPENING + files["main.py"]
    return files


def _read(file, home):
    _, *parts = re.split(r"^== (.+)\n", (FIXTURES / file).read_text(), flags=re.MULTILINE)
    for name, body in zip(parts[::2], parts[1::2], strict=True):
        yield Case(
            name, home + "2" * name.endswith("(two GPUs)"), _files(body, "-"), _files(body, "+")
        )


CASES = [*_read("gpu_only.txt", "cuda"), *_read("cpu_only.txt", "cpu")]


def lay_out(folder, files):
    (folder / ".git").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def texts(folder, names):
    return {name: (folder / name).read_text() for name in names}
