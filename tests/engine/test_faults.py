"""Whatever goes wrong, each file is whole, the cause is named, and the other files are done."""

import os
import signal
import subprocess
import sys

import pytest
from engine_samples import BROKEN, FIXED, SETUP, code_cell, jupyter, notebook, sources

from devfix.engine import Workspace
from devfix.engine.analyser import Analyser
from devfix.engine.passes import Policy, repair


def run_with(prelude, *arguments):
    """Run the command line in a process of its own, after `prelude` has set up a fault."""
    program = f"import os, sys\nfrom devfix.cli import main\n{prelude}\nsys.exit(main())"
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"x = 1\ndef f(:\n", "bad.py:2: cannot parse"),
        (b"x = 1\0\n", "null bytes"),
        (b"x = 1\n\n# \xe9\n", "bad.py: cannot decode"),
        (b"# coding: nonesuch\n", "unknown encoding: nonesuch"),
        (b"# coding: rot13\n", "bad.py: cannot decode"),
        (BROKEN.encode("utf-16"), "bad.py: cannot decode"),
        (b"#" * 10_100_000, "too large: the file is 10.1 MB, and the limit is 10 MB"),
        pytest.param(
            b"x = " + b"1 + " * 500_000 + b"1",
            "bad.py: nested too deeply",
            marks=pytest.mark.skipif(sys.version_info < (3, 11), reason="its parser has no limit"),
        ),
        (b"x = " + b"-" * 100_000 + b"1", "bad.py: nested too deeply"),
        (b"x = " + b"(" * 1000 + b")" * 1000, "too many nested parentheses"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_the_rest_go_on(content, message, project, devfix):
    bad, good = project("bad.py", content), project("good.py", BROKEN)
    ran = devfix("fix", "--no-verify")
    assert ran.status == 2
    assert message in ran.err
    assert (bad.read_bytes(), good.read_text()) == (content, FIXED)


def test_a_missing_path_and_a_pipe_are_refused(project, devfix):
    os.mkfifo("pipe.py")
    ran = devfix("check", "missing.py", "pipe.py")
    assert ran.status == 2
    assert "missing.py: cannot read: No such file" in ran.err
    assert "pipe.py: cannot read: not a regular file" in ran.err
    assert devfix("check").status == 0


@pytest.mark.parametrize(
    ("code", "minor"),
    [
        ("try: pass\nexcept* OSError: pass", 11),
        ("type Pair = tuple[int, int]", 12),
        ("def first[T](items: list[T]) -> T: ...", 12),
        ('f"{d["key"]}"', 12),
        ("class Box[T = int]: ...", 13),
        ('t"{name}"', 14),
    ],
)
def test_newer_syntax_says_so(code, minor, project, devfix):
    project("a.py", code)
    ran = devfix("check")
    too_new = sys.version_info < (3, minor)
    assert ran.status == (2 if too_new else 0)
    assert (f"Python 3.{minor} syntax" in ran.err) == too_new


@pytest.mark.parametrize("code", ["print 'hello'", "f'{a}' +", "x = [1, *]"])
def test_a_plain_mistake_is_not_called_newer_syntax(code, project, devfix):
    project("a.py", code)
    ran = devfix("check")
    assert (ran.status, "newer" in ran.err) == (2, False)


def test_a_sum_of_a_thousand_terms_is_fixed(project, devfix):
    total = f"total = {' + '.join(['x'] * 1000)}\n"
    path = project("a.py", BROKEN + total)
    assert devfix("fix", "--no-verify").status == 0
    assert path.read_text() == FIXED + total


def test_a_read_only_file_is_left_alone(project, devfix):
    locked, other = project("a.py", BROKEN), project("b.py", BROKEN)
    locked.chmod(0o444)
    ran = devfix("fix", "--no-verify", "--output-format", "json")
    assert ran.status == 2
    assert "a.py: not written: the file is read-only" in ran.err
    assert [found["fix"]["applied"] for found in ran.json] == [False, True]
    assert (locked.read_text(), other.read_text()) == (BROKEN, FIXED)


def test_a_write_that_runs_out_of_room_leaves_the_old_file(project):
    padding = "# padding\n" * 1000
    large, small = project("a.py", BROKEN + padding), project("b.py", BROKEN)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    ran = run_with(f"sys.dont_write_bytecode = True; {limit}", "fix", "--no-verify")
    assert ran.returncode == 2
    assert "a.py: not written: File too large" in ran.stderr
    assert (large.read_text(), small.read_text()) == (BROKEN + padding, FIXED)
    assert sorted(os.listdir()) == ["a.py", "b.py"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["check", "--help", "fix --help"])
def test_output_to_a_full_disk_is_an_error(command, project):
    project("a.py", BROKEN)
    ran = run_with("os.dup2(os.open('/dev/full', os.O_WRONLY), 1)", *command.split())
    assert ran.returncode == 2
    assert ran.stderr == "error: cannot write the output: No space left on device\n"


@pytest.mark.parametrize(
    ("number", "status", "first"),
    [
        (signal.SIGINT, 130, FIXED),
        (signal.SIGTERM, -signal.SIGTERM, FIXED),
        (signal.SIGKILL, -signal.SIGKILL, BROKEN),
    ],
    ids=["ctrl-c", "terminate", "kill"],
)
def test_a_signal_in_the_middle_of_a_write_leaves_whole_files(number, status, first, project):
    paths = [project(name, BROKEN) for name in ("a.py", "b.py")]
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    fault = f"{handler}; os.fsync = lambda _: os.kill(os.getpid(), {int(number)})"
    ran = run_with(fault, "fix", "--no-verify")
    assert ran.returncode == status
    assert [path.read_text() for path in paths] == [first, BROKEN]
    assert ("interrupted" in ran.stderr) == (number == signal.SIGINT)
    assert len(os.listdir()) == 2 + (number == signal.SIGKILL)


def pending_repair():
    workspace = Workspace()
    workspace.add(["."])
    return workspace, repair(workspace, Policy())


def test_a_file_changed_since_it_was_read_is_not_overwritten(project):
    path = project("a.py", BROKEN)
    workspace, result = pending_repair()
    path.write_text(BROKEN + "# mine\n")
    result.write()
    assert path.read_text() == BROKEN + "# mine\n"
    assert [p.message for p in workspace.problems()] == [
        "not written: the file has changed since it was read"
    ]
    assert not result.reports()[0].fixed


def test_outputs_that_jupyter_saved_meanwhile_are_kept(project):
    cell = "x.to(device)\nmodel(x)"
    path = project("a.ipynb", jupyter(notebook(SETUP, cell)))
    _, result = pending_repair()
    path.write_bytes(jupyter(notebook(SETUP, code_cell(cell, execution_count=41))))
    result.write()
    assert sources(path.read_bytes())[1] == f"x = {cell}"
    assert b'"execution_count": 41' in path.read_bytes()


@pytest.mark.parametrize("stage", ["examine", "conclude"])
def test_an_internal_error_on_one_file_spares_the_rest(stage, project, devfix, monkeypatch):
    real = getattr(Analyser, stage)

    def faulty(self, subject, *rest):
        if any(
            one.path.endswith("a.py") for one in (subject if stage == "conclude" else [subject])
        ):
            raise KeyError("oops")
        return real(self, subject, *rest)

    monkeypatch.setattr(Analyser, stage, faulty)
    paths = [project(name, BROKEN) for name in ("a.py", "b.py")]
    ran = devfix("fix", "--no-verify")
    assert ran.status == 2
    assert "a.py: internal error in devfix, please report it: KeyError('oops')" in ran.err
    assert [path.read_text() for path in paths] == [BROKEN, FIXED]


@pytest.mark.skipif(sys.platform != "linux", reason="the fault reaches the workers by fork")
def test_a_dead_worker_names_its_file_and_spares_the_rest(project):
    paths = [project(f"{name}.py", BROKEN) for name in "abcde"]
    fault = """
from devfix.engine.analyser import Analyser
real = Analyser.examine
Analyser.examine = lambda self, code: os._exit(9) if "c.py" in code.path else real(self, code)
"""
    ran = run_with(fault, "fix", "--no-verify", "--jobs", "2")
    assert ran.returncode == 2
    assert "c.py: the worker process died" in ran.stderr
    assert [path.read_text() for path in paths] == [FIXED, FIXED, BROKEN, FIXED, FIXED]


def test_closed_standard_input_is_named(project):
    ran = run_with("sys.stdin = None", "check", "-")
    assert (ran.returncode, ran.stderr) == (2, "error: standard input is closed\n")
