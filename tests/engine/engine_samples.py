"""Small programs, and notebooks laid out as each editor saves them."""

import json

SETUP = """\
import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = nn.Linear(3, 2).to(device)
x = torch.ones(4, 3)
"""
BROKEN = SETUP + "x.to(device)\nprint(model(x))\n"
FIXED = SETUP + "x = x.to(device)\nprint(model(x))\n"


def code_cell(text, **fields):
    cell = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    return {**cell, "source": text.splitlines(keepends=True), **fields}


def markdown_cell(text):
    return {"cell_type": "markdown", "metadata": {}, "source": text.splitlines(keepends=True)}


def notebook(*cells, language="python"):
    cells = [code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    return {
        "cells": [{"id": f"c{number}", **cell} for number, cell in enumerate(cells)],
        "metadata": {"kernelspec": {"display_name": "K", "language": language, "name": "k"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }


def jupyter(content):
    return (json.dumps(content, indent=1, sort_keys=True, ensure_ascii=False) + "\n").encode()


def colab(content):
    return json.dumps(dict(reversed(content.items())), indent=2, ensure_ascii=False).encode()


def vs_code_on_windows(content):
    return jupyter(content).replace(b"\n", b"\r\n")


def kaggle(content):
    cells = [{**cell, "source": "".join(cell["source"])} for cell in content["cells"]]
    return json.dumps({**content, "cells": cells}, separators=(",", ":")).encode()


def html_safe(content):
    """As Go and Java libraries write JSON, and with a byte order mark."""
    text = json.dumps(content, indent="\t").replace("<", "\\u003C").replace("/", "\\/")
    return text.encode("utf-8-sig")


EDITORS = [jupyter, colab, vs_code_on_windows, kaggle, html_safe]


def sources(data):
    return ["".join(cell["source"]) for cell in json.loads(data)["cells"]]
