"""Discovery, settings and suppression."""

import os

import pytest
from engine_samples import BROKEN, FIXED, SETUP, jupyter, notebook, sources

from devfix.engine import Workspace
from devfix.sources import Script

IGNORE = "  # devfix: ignore[discarded-move]"


@pytest.fixture
def reported(devfix):
    def paths(*arguments):
        ran = devfix("check", "--output-format", "json", *arguments)
        assert ran.status == bool(ran.json), ran.err
        return [found["path"] for found in ran.json]

    return paths


def test_ignored_files_and_environments_are_passed_over(project, reported):
    hidden = ["build/a.py", "x.gen.py", "pkg/local.py", "pkg/deep/x.gen.py", "mine.py", "._a.py"]
    hidden += ["anyname/lib/a.py", "conda/a.py", ".ipynb_checkpoints/a.py", "x/site-packages/a.py"]
    shown = ["a.py", "local.py", "pkg/keep.gen.py", "venv/a.py"]
    for name in hidden + shown:
        project(name, BROKEN)
    project(".gitignore", b"\xef\xbb\xbfbuild/\r\n# caf\xe9\r\n*.gen.py\r\n!\r\nbad\\")
    project("pkg/.gitignore", "/local.py\n!keep.gen.py\n")
    project(".git/info/exclude", "mine.py\n")
    project("anyname/pyvenv.cfg", "")
    project("conda/conda-meta/history", "")
    os.symlink(".", "loop")
    assert reported() == shown
    assert reported("pkg") == ["pkg/keep.gen.py"]
    assert reported("build", "x.gen.py") == ["build/a.py", "x.gen.py"]


def test_settings_select_ignore_and_exclude(project, reported):
    for name in ("a.py", "old/a.py", "tests/unit/a.py", "sub/a.py", "own/a.py"):
        project(name, BROKEN)
    project(
        "pyproject.toml",
        """\ufeff[tool.devfix]
        exclude = ["./old"]
        per-file-ignores = {"tests/*" = ["discarded-move"]}
        """,
    )
    project("sub/pyproject.toml", "[project]\nname = 'another tool's mistake")
    project("own/pyproject.toml", "[tool.devfix]\nignore = ['discarded-move']")
    assert reported() == ["a.py", "sub/a.py"]
    assert reported("old/a.py") == []
    assert reported("--exclude", "sub,none") == ["a.py"]
    assert reported("--select", "discarded-move") == ["a.py", "own/a.py", "sub/a.py"]
    assert reported("--select", "factory-on-cpu, input-not-moved") == []
    assert reported("--ignore", "factory-on-cpu", "--ignore", "discarded-move") == []
    os.chdir("tests")
    assert reported() == []


def test_exclude_counts_from_a_folder_outside_the_working_one(project, reported):
    kept = project("there/a.py", BROKEN)
    project("there/old/a.py", BROKEN)
    os.mkdir("here")
    os.chdir("here")
    assert reported("../there", "--exclude", "old") == [str(kept)]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("selcet = []", "unknown key `selcet`; did you mean `select`?"),
        ("per_file_ignores = {}", "did you mean `per-file-ignores`?"),
        (
            "ignore = ['discard-move']",
            "unknown rule `discard-move`; did you mean `discarded-move`?",
        ),
        ("per-file-ignores = {'a.py' = ['zzz']}", "unknown rule `zzz`; `devfix rule` lists them"),
        ("select = 'discarded-move'", "select: expected a list of strings"),
        ("per-file-ignores = []", "expected a table"),
        ("exclude = ['!']", "exclude: "),
        ("python = './mine'", "pass --python"),
        ("select = [", "Invalid value"),
    ],
)
def test_a_wrong_setting_is_named_and_nothing_is_written(table, message, project, devfix):
    path = project("a.py", BROKEN)
    project("pyproject.toml", f"[tool.devfix]\n{table}\n")
    ran = devfix("fix", "--no-verify")
    assert (ran.status, path.read_text()) == (2, BROKEN)
    assert "pyproject.toml: " in ran.err
    assert message in ran.err


def with_move(move):
    return f"{SETUP}{move}\nprint(model(x))\n"


@pytest.mark.parametrize(
    "move",
    [
        f"x.to(device){IGNORE}",
        "x.to(device)  # devfix: ignore",
        "x.to(device)  # devfix: ignore (on purpose, as with factory-on-cpu)",
        "x.to(device)  # devfix: ignore(factory-on-cpu, discarded-move)",
        "x.to(device)  # noqa  #devfix:ignore [factory-on-cpu, discarded-move] on purpose",
        f"x.to(\n    device\n){IGNORE}",
        f"x \\\n  .to(device){IGNORE}",
        "# devfix: ignore-file[discarded-move]\nx.to(device)",
        "x.to(device)\n# devfix: ignore-file",
    ],
)
def test_a_comment_stops_the_finding_and_the_fix(move, project, devfix):
    path = project("a.py", with_move(move))
    assert devfix("fix", "--no-verify")[:2] == (0, b"")
    assert path.read_text() == with_move(move)


@pytest.mark.parametrize(
    "move",
    [
        "x.to(device)  # devfix: ignore[factory-on-cpu]",
        "x.to(device)  # devfix: ignore[discarded-move",
        "x.to(device)  # devfix: ignored",
        "x.to(device)  # devfix: ignore=factory-on-cpu",
        "x.to(device)  # devfix: ignore(factory_on_cpu)",
        "# devfix: ignore-file(hardcoded-cuda)\nx.to(device)",
        "x.to(device); '# devfix: ignore'",
        f"n = 1{IGNORE}\nx.to(device)",
        f"x.to(device)\nn = 1{IGNORE}",
        "'''\n# devfix: ignore-file\n'''\nx.to(device)",
    ],
)
def test_other_comments_stop_nothing(move, project, reported):
    project("a.py", with_move(move))
    assert reported() == ["a.py"]


def test_a_misspelt_rule_in_a_comment_gets_a_suggestion(project, devfix):
    project("a.py", with_move("x.to(device)  # devfix: ignore[discard-move]"))
    ran = devfix("check")
    assert ran.status == 1
    assert "a.py:7: unknown rule `discard-move`; did you mean `discarded-move`?" in ran.err


@pytest.mark.parametrize(
    ("move", "silenced"),
    [
        ("x.to(device)", f"x.to(device){IGNORE}"),
        ("x.to(device)  # why\r", f"x.to(device)  # why{IGNORE}\r"),
        ("x \\\n  .to(device)", f"x \\\n  .to(device){IGNORE}"),
        ("x.to(device); '''\n'''", f"x.to(device); '''\n'''{IGNORE}"),
        (
            "x.to(device)  # devfix: ignore[factory-on-cpu] why",
            "x.to(device)  # devfix: ignore[factory-on-cpu, discarded-move] why",
        ),
    ],
)
def test_add_ignores_silences_what_is_there(move, silenced, project, devfix):
    path = project("a.py", with_move(move))
    for _ in range(2):
        assert devfix("check", "--add-ignores").status == 0
        assert path.read_bytes().decode() == with_move(silenced)


def test_add_ignores_in_a_notebook(project, devfix):
    path = project("a.ipynb", jupyter(notebook(SETUP, "!ls\n%time x.to(device)", "model(x)")))
    assert devfix("check", "--add-ignores").status == 0
    assert sources(path.read_bytes())[1] == f"!ls\n%time x.to(device){IGNORE}"


def test_standard_input_stands_in_for_the_file(project, devfix):
    on_disk = project("pkg/a.py", FIXED + "# on disk\n")
    arguments = ("-", "--stdin-filename", "pkg/a.py")
    ran = devfix("check", *arguments, stdin=BROKEN.encode())
    assert (ran.status, ran.out[:13]) == (1, "pkg/a.py:7:1 ")
    assert devfix("fix", "--no-verify", *arguments, stdin=BROKEN.encode())[:2] == (
        0,
        FIXED.encode(),
    )
    assert "+++ b/pkg/a.py" in devfix("diff", "--no-verify", *arguments, stdin=BROKEN.encode()).out
    assert on_disk.read_text() == FIXED + "# on disk\n"


@pytest.mark.parametrize(
    ("name", "data", "status"),
    [("a.py", b"def f(:\n", 2), ("a.ipynb", b"{", 2), ("old/a.py", BROKEN.encode(), 0)],
    ids=["does not parse", "not a notebook", "excluded"],
)
def test_fix_gives_back_input_that_it_cannot_change(name, data, status, project, devfix):
    project("pyproject.toml", "[tool.devfix]\nexclude = ['old']")
    assert devfix("fix", "-", "--stdin-filename", name, stdin=data)[:2] == (status, data)


TABLE = "import torch\n\ndef one_hot(labels):\n    return torch.eye(3)[labels]\n"
CALLER = """\
import torch
from table import one_hot

one_hot(torch.tensor([0, 2]).cuda())
"""


def test_a_cause_in_an_imported_file_is_reported_but_fixed_only_if_given(project, devfix):
    table = project("table.py", TABLE)
    project("train.py", CALLER)
    ran = devfix("fix", "--no-verify", "--output-format", "json", "train.py")
    (found,) = ran.json
    assert (ran.status, found["path"], table.read_text()) == (1, "table.py", TABLE)
    assert "train.py" in [related["path"] for related in found["related"]]
    assert devfix("fix", "--no-verify").status == 0
    assert "torch.eye(3, device=labels.device)" in table.read_text()


@pytest.mark.parametrize("aside", [False, True])
def test_a_change_to_a_file_reaches_those_that_import_it(aside, project):
    table, caller = str(project("table.py", TABLE)), str(project("train.py", CALLER))
    project("unread.py", "")
    workspace = Workspace()
    workspace.add([caller, "unread.py"])
    workspace.examine([caller], aside)
    assert [found.span.path for found in workspace.known_findings()] == [table]
    workspace.open(Script(table, TABLE.replace("(3)", "(3, device=labels.device)")))
    workspace.examine([caller], aside)
    assert workspace.known_findings() == []


def test_a_file_with_very_many_users_says_that_not_all_were_read(project, devfix, monkeypatch):
    monkeypatch.setattr("devfix.engine.workspace._CONTEXT_CHARACTERS", 2 * len(CALLER))
    project("pyproject.toml", "")
    project("table.py", TABLE)
    project("train_0.py", CALLER)
    assert "only the nearest files" not in devfix("check", "table.py").err
    for number in range(1, 6):
        project(f"train_{number}.py", CALLER)
    ran = devfix("check", "table.py")
    assert "error[cpu-table-cuda-index]" in ran.out
    assert "only the nearest files" in ran.err


@pytest.mark.parametrize("named", [["."], ["tables"], ["tables/table.py"]])
def test_callers_through_a_packages_star_import_count_whatever_is_named(named, project, devfix):
    project("pyproject.toml", "")
    project("tables/__init__.py", "from .table import *\n")
    project("tables/table.py", TABLE)
    project("train.py", CALLER.replace("from table ", "from tables "))
    found = devfix("check", "--output-format", "json", *named).json
    assert [(it["path"], it["severity"]) for it in found] == [("tables/table.py", "error")]
