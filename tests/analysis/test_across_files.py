"""The analysis across files, at odd sizes, and under the cursor."""

import itertools
from textwrap import dedent

import pytest

import devfix
from devfix.data.code import Code
from devfix.engine.analyser import Analyser

MAIN = """\
import torch
{imports}
device = "cuda" if torch.cuda.is_available() else "cpu"
x = torch.ones(3, device=device)
print(x + {call})
"""
TABLE = "import torch\n\ndef table(n):\n    return torch.arange(n)\n"


def load(path):
    try:
        with open(path) as file:
            return Code(path, file.read())
    except OSError:
        return None


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(dedent(text))


def findings(root, *names):
    found = devfix.check_paths(*(root / name for name in names)).findings
    return [(each.rule, each.severity, each.location.path[len(str(root)) + 1 :]) for each in found]


@pytest.mark.parametrize(
    ("imports", "call"),
    [
        ("from pkg.tables import table", "table(3)"),
        ("from pkg import table", "table(3)"),
        ("from pkg import *", "table(3)"),
        ("import pkg.tables", "pkg.tables.table(3)"),
        ("from pkg import tables as t", "t.table(3)"),
    ],
)
def test_a_cause_is_found_through_any_import_of_a_src_layout(tmp_path, imports, call):
    files = {
        "pyproject.toml": "",
        "main.py": MAIN.format(imports=imports, call=call),
        "src/pkg/__init__.py": "from .tables import table\n",
        "src/pkg/tables.py": TABLE,
    }
    write(tmp_path, files)
    assert findings(tmp_path, "main.py") == [("factory-on-cpu", "error", "src/pkg/tables.py")]


def test_an_import_cycle_gives_one_result_in_every_order(tmp_path):
    files = {
        "main.py": MAIN.format(imports="from first import table", call="table(3)"),
        "first.py": "from second import table, SIZE\nWIDTH = SIZE\n",
        "second.py": "from first import WIDTH\nSIZE = WIDTH\n" + TABLE,
    }
    write(tmp_path, files)
    for order in itertools.permutations(files):
        assert findings(tmp_path, *order) == [("factory-on-cpu", "error", "second.py")]


def test_an_import_that_does_not_parse_is_unknown(tmp_path):
    main = MAIN.format(imports="from first import table", call="table(3)")
    write(tmp_path, {"main.py": main, "first.py": TABLE + "def ("})
    assert findings(tmp_path, "main.py") == []


def test_a_load_is_paired_with_the_nearest_saver(tmp_path):
    loader = 'import torch\nprint(torch.load("run.pt"))\n'
    files = {
        "gpu/save.py": 'import torch\ntorch.save(torch.ones(3).cuda(), "run.pt")\n',
        "gpu/load.py": loader,
        "cpu/save.py": 'import torch\ntorch.save(torch.ones(3), "run.pt")\n',
        "cpu/load.py": loader,
    }
    write(tmp_path, files)
    assert findings(tmp_path, *files) == [("load-without-map-location", "error", "gpu/load.py")]


@pytest.mark.parametrize(
    "call",
    [" + ".join(["x"] * 1000) + " + torch.ones(3)", "torch.ones(3)" + ".abs()" * 300],
    ids=["long sum", "long chain"],
)
def test_long_expressions_are_read_to_the_end(tmp_path, call):
    write(tmp_path, {"main.py": MAIN.format(imports="", call=call)})
    assert findings(tmp_path, "main.py") == [("factory-on-cpu", "error", "main.py")]


def test_hover_names_the_place_and_its_cause():
    text = "import torch\na = torch.ones(3)\nb = a.cuda()\nprint(a, b, torch)\n"
    analyser, code = Analyser(load), Code("/hover.py", text)
    last = text.index("print")
    first, second = (analyser.describe(code, text.index(name, last + 5)) for name in "ab")
    assert (first.text, code.position(first.placed_at.start)) == ("tensor on the CPU", (2, 5))
    assert (second.text, code.position(second.placed_at.start)) == ("tensor on the GPU", (3, 5))
    assert analyser.describe(code, text.rindex("torch")) is None


def test_a_script_that_never_mentions_a_device_still_runs(tmp_path):
    files = {
        "maker.py": "import torch\ndef make():\n    return torch.zeros(3).cuda()\n",
        "user.py": "from maker import make\nprint(make().numpy())\n",
    }
    write(tmp_path, files)
    assert findings(tmp_path, *files) == [("cuda-to-numpy", "error", "user.py")]


@pytest.mark.parametrize(("folder", "is_served"), [("tools/more", True), ("tools_more", False)])
def test_a_program_speaks_only_for_the_folders_below_its_own(tmp_path, folder, is_served):
    helper = "import torch\n\ndef shift(x):\n    return x.to(x.device) + torch.ones(3)\n"
    program = "import torch\n\nif __name__ == '__main__':\n    print(torch.ones(1).cuda())\n"
    write(tmp_path, {".git/HEAD": "", "tools/run.py": program, f"{folder}/helper.py": helper})
    # What no program of an application calls is only possible; a library has other callers.
    expected = [] if is_served else [("factory-on-cpu", "warning", f"{folder}/helper.py")]
    assert findings(tmp_path, ".") == expected
