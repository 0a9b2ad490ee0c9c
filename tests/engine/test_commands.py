"""The contract of the command line: streams, formats and exit statuses."""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path
from urllib.parse import unquote

import pytest
from engine_samples import BROKEN, FIXED, SETUP, jupyter, notebook

from devfix.rules.names import RULE_NAMES

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_check_and_diff_write_nothing(project, devfix):
    path = project("a.py", BROKEN)
    check, diff = devfix("check"), devfix("diff", "--no-verify")
    assert (check.status, diff.status, path.read_text()) == (1, 1, BROKEN)
    assert check.out.startswith("a.py:7:1 error[discarded-move] ")
    assert "  |\n7 | x.to(device)\n  | ^^^^^^^^^^^^" in check.out
    assert check.err == "Found 1 error in 1 file.\n`devfix fix` has a fix for 1.\n"
    assert diff.out.startswith("--- a/a.py\n+++ b/a.py\n@@ -4,5 +4,5 @@\n")
    assert diff.err == "Would fix 1 of 1 finding.\n"


def test_after_fix_there_is_nothing_to_report(project, devfix):
    path = project("a.py", BROKEN)
    assert devfix("fix", "--no-verify").status == 0
    for command in ("check", "diff", "fix", "verify"):
        assert devfix(command) == (0, b"", "No findings in 1 file.\n")
    assert path.read_text() == FIXED


def test_fix_reports_as_json_in_the_text_as_it_was_read(project, devfix):
    project("a.py", SETUP + "y = torch.ones(3)\nx.to(device); y.to(device)\nmodel(x); model(y)\n")
    first, second = devfix("fix", "--no-verify", "--output-format", "json").json
    expected = {"rule": "discarded-move", "severity": "error", "path": "a.py", "cell": None}
    expected |= {"line": 8, "column": 15, "end_line": 8, "end_column": 27, "proof": None}
    assert {key: second[key] for key in expected} == expected
    assert (first["fix"]["safety"], first["fix"]["applied"]) == ("safe", True)
    assert {"path", "cell", "line", "message"} <= set(first["related"][0])


def test_verify_shows_and_saves_the_snippets(project, devfix):
    path = project("a.py", BROKEN)
    project("n.ipynb", jupyter(notebook("!ls", SETUP, "n = 1\n%time x.to(device)", "model(x)")))
    ran = devfix("verify", "--python", sys.executable, "--cuda", "emulated", "--save", "proofs")
    assert (ran.status, path.read_text()) == (0, BROKEN)
    assert '= verified on emulated CUDA: before raises "' in ran.out
    assert ran.out.index("= before:") < ran.out.index("= after:") < ran.out.rindex("x = x.to(")
    assert "# n.ipynb:cell 3:2\n" in ran.out
    assert devfix("check", "proofs").status == 0
    saved = Path("proofs/001-discarded-move")
    assert "x = x.to(device)" in (saved / "after.py").read_text()
    assert "x = x.to(device)" not in (saved / "before.py").read_text()
    assert "verified on emulated CUDA" in (saved / "result.txt").read_text()


def test_with_no_torch_fix_works_and_says_how_to_verify(project, devfix):
    path = project("a.py", BROKEN)
    venv.create("bare", symlinks=True)
    python = ("--python", "bare/bin/python")
    assert devfix("verify", *python).status == 1
    assert devfix("fix", "--require-verified", *python).status == 1
    assert path.read_text() == BROKEN
    ran = devfix("fix", *python)
    assert (ran.status, path.read_text()) == (0, FIXED)
    assert "= unverified: " in ran.out
    assert "--python" in ran.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check --select discard-move", "did you mean `discarded-move`?"),
        ("check --output-format xml", "xml"),
        ("check --jobs 0", "--jobs"),
        ("check - a.py", "standard input"),
        ("fix --no-verify --require-verified", "cannot be used together"),
        ("fix --python /no/such/python", "/no/such/python"),
        ("rule discard", "did you mean `discarded-move`?"),
        ("chek", "check"),
    ],
)
def test_wrong_usage(arguments, message, project, devfix):
    path = project("a.py", BROKEN)
    ran = devfix(*arguments.split())
    assert (ran.status, ran.data, path.read_text()) == (2, b"", BROKEN)
    assert message in ran.err
    assert "internal error" not in ran.err


def test_help_lists_every_command(devfix):
    ran = devfix("--help")
    assert ran.status == 0
    assert {"check", "diff", "fix", "verify", "run", "rule", "server"} <= set(ran.out.split())


def test_rule_lists_the_rules_and_explains_each(devfix):
    assert [line.split()[0] for line in devfix("rule").out.splitlines()] == sorted(RULE_NAMES)
    for name in RULE_NAMES:
        page = devfix("rule", name).out
        assert page.startswith(f"# {name}\n")
        assert "```diff\n--- before.py\n" in page


@pytest.mark.parametrize("command", [["check"], ["diff", "--no-verify"]], ids=" ".join)
def test_colour_follows_the_environment(command, project, devfix, monkeypatch):
    project("a.py", BROKEN)
    assert "\x1b[" not in devfix(*command).out
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[" in devfix(*command).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b[" not in devfix(*command).out


def test_users_text_cannot_drive_the_terminal(project, devfix):
    project("a\x1b[2J.py", BROKEN.replace("\nprint", "  # \x1b[2J\nprint"))
    ran = devfix("fix", "--no-verify")
    assert "\x1b" not in ran.out + ran.err
    assert "x.to(device)  # \\x1b[2J" in ran.out


def test_github_commands_are_escaped(project, devfix):
    project("a,b:100%\n::stop.py", BROKEN)
    project("bad.py", "(")
    finding, problem = devfix("check", "--output-format", "github").out.splitlines()
    assert finding.startswith(
        "::error title=devfix (discarded-move),file=a%2Cb%3A100%25\\n%3A%3Astop.py,"
        "line=7,endLine=7,col=1,endColumn=13::a,b:100%25\\n::stop.py:7:1 "
    )
    assert problem.startswith("::error title=devfix,file=bad.py,line=1::")


def test_github_gets_no_control_character(project, devfix):
    project("a\x1b[2J\x07.py", BROKEN)
    assert devfix("check", "--output-format", "github").out.rstrip("\n").isprintable()


def test_github_and_sarif_name_files_from_the_root_of_the_repository(project, devfix, monkeypatch):
    project(".git/HEAD", "")
    project("lib/other.py", BROKEN)
    monkeypatch.chdir(project("app/train.py", BROKEN).parent)
    commands = devfix("check", ".", "../lib", "--output-format", "github").out
    assert re.findall("file=(.*?),", commands) == ["app/train.py", "lib/other.py"]
    (result,) = devfix("check", "--output-format", "sarif").json["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "app/train.py"


def test_github_names_a_file_that_was_given_through_a_link(project, devfix, monkeypatch):
    project("real/.git/HEAD", "")
    project("real/app/train.py", BROKEN)
    os.symlink("real", "link")
    given = os.path.abspath("link/app")
    monkeypatch.chdir("link")
    assert "file=app/train.py," in devfix("check", given, "--output-format", "github").out


def test_a_fingerprint_outlives_a_move_down_the_file_and_tells_twins_apart(project, devfix):
    def fingerprints(text):
        project("train.py", text)
        results = devfix("check", "--output-format", "sarif").json["runs"][0]["results"]
        return [result["partialFingerprints"]["devfix/v1"] for result in results]

    twice = BROKEN + BROKEN
    assert len(set(fingerprints(twice))) == 2
    assert fingerprints("# A heading.\n\n" + twice) == fingerprints(twice)


def test_sarif(project, devfix):
    project("my é#.py", BROKEN)
    project("n.ipynb", jupyter(notebook(SETUP, "x.to(device)\nmodel(x)")))
    project("{0}[a](b).py", "(")
    log = devfix("check", "--output-format", "sarif").json
    (run,) = log["runs"]
    script, cell = (result["locations"][0] for result in run["results"])
    assert log["version"] == "2.1.0"
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == ["discarded-move"]
    (rule,) = run["tool"]["driver"]["rules"]
    assert rule["fullDescription"]["text"].startswith(rule["shortDescription"]["text"] + " ")
    assert script["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20%C3%A9%23.py"},
        "region": {"startLine": 7, "startColumn": 1, "endLine": 7, "endColumn": 13},
    }
    assert cell["properties"]["cell"] == 2
    (invocation,) = run["invocations"]
    (problem,) = invocation["toolExecutionNotifications"]
    assert not invocation["executionSuccessful"]
    assert problem["message"]["text"].startswith("{{0}}\\[a\\](b).py:1: cannot parse")
    uri = problem["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert unquote(uri) == "{0}[a](b).py"


@pytest.mark.parametrize("command", [["check"], ["diff", "--no-verify"]], ids=" ".join)
def test_workers_give_the_same_output_as_one_process(command, project, devfix):
    for case in (FIXTURES / "cases").glob("core-*/"):
        for path in set(case.glob("*.py")) - {case / "after.py"}:
            project(f"{case.name}/{path.name}", path.read_bytes())
    project("n.ipynb", jupyter(notebook(SETUP, "x.to(device)\nmodel(x)", "(")))
    project("bad.py", "(")
    alone = devfix(*command, "--jobs", "1")
    assert alone.out.count(".py") > 5
    assert devfix(*command, "--jobs", "2") == alone


@pytest.mark.parametrize(
    ("command", "text"), [("check", BROKEN), ("fix", FIXED)], ids=["check", "fix"]
)
def test_heavy_modules_are_imported_only_when_needed(command, text, project):
    project("a.py", text)
    program = f"import sys, devfix.cli; devfix.cli.main(['{command}']); print(*sys.modules)"
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    loaded = set(ran.stdout.splitlines()[-1].split())
    assert "devfix.analysis" in loaded
    assert not loaded & {"torch", "libcst", "rich", "pygls", "multiprocessing", "pathspec"}
    assert ("typer" in loaded) == (command != "check")


def test_a_wheel_works_outside_the_checkout(project):
    root = Path(__file__).parents[2]
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", os.getcwd()],
        cwd=root,
        check=True,
    )
    (wheel,) = Path().glob("*.whl")
    subprocess.run([sys.executable, "-m", "zipfile", "-e", wheel, "a/b/site"], check=True)
    program = "import devfix.cli as c; c.main(['rule', 'discarded-move']); print(c.__file__)"
    environment = {**os.environ, "PYTHONPATH": os.path.abspath("a/b/site")}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.startswith("# discarded-move\n")
    assert output.splitlines()[-1].startswith(environment["PYTHONPATH"])
