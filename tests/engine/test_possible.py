"""Possible findings: counted by default, and shown and fixed only on request."""

import pytest
from engine_samples import BROKEN, FIXED

import devfix as api

GUESSED = "import torch\n\n\ndef rows(wanted, n):\n    return torch.eye(n)[wanted]\n"
MENDED = GUESSED.replace("eye(n)", "eye(n, device=wanted.device)")
WARNED = "def step(model, x, d):\n    x.to(d)\n    return model(x)\n"
ONE_HIDDEN = "--possible would add 1 that rests on a weak guess."
COMMANDS = [["check"], ["diff", "--no-verify"], ["fix", "--no-verify"], ["verify"]]

each_command = pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])


@each_command
def test_by_default_it_is_only_counted(command, devfix, project):
    path = project("a.py", GUESSED)
    ran = devfix(*command)
    assert (ran.status, ran.out, path.read_text()) == (0, "", GUESSED)
    assert ran.err.splitlines() == ["No findings in 1 file.", ONE_HIDDEN]


@each_command
@pytest.mark.parametrize("asked_by", ["option", "setting"])
def test_on_request_it_is_a_finding_whose_fix_is_unsafe(command, asked_by, devfix, project):
    path = project("a.py", GUESSED)
    if asked_by == "setting":
        project("pyproject.toml", "[tool.devfix]\npossible = true\n")
    ran = devfix(*command, *["--possible"] * (asked_by == "option"), "--output-format", "json")
    (found,) = ran.json
    assert (found["severity"], found["fix"]["safety"]) == ("possible", "unsafe")
    assert (ran.status, found["fixed"], path.read_text()) == (1, False, GUESSED)
    assert "--possible would add" not in ran.err


@pytest.mark.parametrize(
    ("options", "expected"),
    [(["--unsafe-fixes"], GUESSED), (["--unsafe-fixes", "--possible"], MENDED)],
    ids=["one", "both"],
)
def test_its_fix_takes_both_options(options, expected, devfix, project):
    path = project("a.py", GUESSED)
    assert devfix("fix", "--no-verify", *options).status == 0
    assert path.read_text() == expected


def test_diff_shows_its_fix(devfix, project):
    project("a.py", GUESSED)
    ran = devfix("diff", "--no-verify", "--possible", "--unsafe-fixes")
    assert f"+{MENDED.splitlines()[-1]}\n" in ran.out


def test_it_is_still_counted_after_another_finding_in_its_file_is_fixed(devfix, project):
    path = project("a.py", BROKEN + GUESSED)
    ran = devfix("fix", "--no-verify")
    assert (ran.status, path.read_text()) == (0, FIXED + GUESSED)
    assert ran.err.splitlines()[-1] == ONE_HIDDEN


@pytest.fixture
def one_of_each(project):
    """Each is a project of its own, so that none is evidence about another."""
    for name, text in {"a": BROKEN, "b": WARNED, "c": GUESSED}.items():
        project(f"{name}/pyproject.toml", "")
        project(f"{name}/main.py", text)


def test_json_gives_the_grade_and_the_guesses(devfix, one_of_each):
    shown = devfix("check", "--output-format", "json", "--possible").json
    assert [(it["severity"], bool(it["guesses"])) for it in shown] == [
        ("error", False),
        ("warning", True),
        ("possible", True),
    ]
    assert "may-be-tensor" in shown[2]["guesses"]
    assert devfix("check", "--output-format", "json").json == shown[:2]


@pytest.mark.parametrize("options", [[], ["--possible"]], ids=["default", "possible"])
def test_each_format_has_its_word_for_it(options, devfix, one_of_each):
    def printed(output_format):
        return devfix("check", "--output-format", output_format, *options)

    count = 2 + len(options)
    sarif = [result["level"] for result in printed("sarif").json["runs"][0]["results"]]
    github = [line.split()[0] for line in printed("github").out.splitlines()]
    concise = [line.split()[1].partition("[")[0] for line in printed("concise").out.splitlines()]
    assert sarif == ["error", "warning", "note"][:count]
    assert github == ["::error", "::warning", "::notice"][:count]
    assert concise == ["error", "warning", "possible"][:count]


def test_the_summary_names_the_options_that_its_fix_takes(devfix, project):
    project("a.py", GUESSED)
    advice = devfix("check", "--possible").err.splitlines()[-1]
    assert advice == "`devfix fix --possible --unsafe-fixes` has a fix for 1."


def test_the_summary_counts_each_grade(devfix, one_of_each, project):
    assert "Found 1 error, 1 warning and 1 possible bug in" in devfix("check", "--possible").err
    project("c/more.py", GUESSED)
    first, *_, last = devfix("check").err.splitlines()
    assert first == "Found 1 error and 1 warning in 4 files."
    assert last == "--possible would add 2 that rest on a weak guess."


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (GUESSED.replace("[wanted]", "[wanted]  # devfix: ignore"), []),
        (GUESSED, ["--ignore", "cpu-table-cuda-index"]),
        (GUESSED, ["--select", "discarded-move"]),
    ],
    ids=["comment", "ignore", "select"],
)
def test_one_that_is_silenced_is_not_counted(text, options, devfix, project):
    project("a.py", text)
    assert devfix("check", *options).err == "No findings in 1 file.\n"


def test_ignores_are_added_for_it_only_on_request(devfix, project):
    path = project("a.py", GUESSED)
    devfix("check", "--add-ignores")
    assert path.read_text() == GUESSED
    devfix("check", "--add-ignores", "--possible")
    assert "devfix: ignore[cpu-table-cuda-index]" in path.read_text()


def test_the_setting_holds_for_its_own_project(devfix, project):
    for name, value in {"on": "true", "off": "false"}.items():
        project(f"{name}/pyproject.toml", f"[tool.devfix]\npossible = {value}\n")
        project(f"{name}/a.py", GUESSED)
    ran = devfix("check", "--output-format", "json")
    assert [found["path"] for found in ran.json] == ["on/a.py"]
    assert ONE_HIDDEN in ran.err


def test_the_setting_must_be_true_or_false(devfix, project):
    project("pyproject.toml", '[tool.devfix]\npossible = "yes"\n')
    project("a.py", GUESSED)
    ran = devfix("check")
    assert ran.status == 2
    assert "possible: expected true or false" in ran.err


@pytest.mark.parametrize("possible", [False, True])
def test_the_api_takes_it_on_request(possible, project):
    path = project("a.py", GUESSED)
    fixing = {"possible": possible, "unsafe_fixes": True, "verify": False}
    text, fixed_text = api.fix_text(GUESSED, **fixing)
    checked = api.check_text(GUESSED, possible=possible), api.check_paths(path, possible=possible)
    for result in (*checked, fixed_text, api.fix_paths(path, **fixing)):
        assert [found.severity for found in result.findings] == ["possible"] * possible
    assert text == path.read_text() == (MENDED if possible else GUESSED)
