"""Suites that cannot be collected, that hang or crash, and a run that is interrupted."""

import os
import signal

KIT = {"kit.py": "import torch\n\n\ndef shifted(x):\n    return x + torch.ones(2)\n"}
SHOWS_IT = "import torch, kit\n\ndef test_shows_it():\n    kit.shifted(torch.ones(2))\n"
STUBBORN = """
import os, signal, time

def test_sleeps():
    time.sleep(600)

def test_ignores_signals():
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    time.sleep(600)

def test_ends_python():
    os._exit(3)
"""


def test_a_collection_error_is_exit_2_with_pytests_message(project):
    ran = project(files={"test_it.py": "import no_such_module\n"}).devfix_test()
    assert ran.status == 2 and "No module named 'no_such_module'" in ran.stdout
    assert "could not collect test_it.py" in ran.stderr and "no device errors" not in ran.stderr


def test_no_tests_is_exit_2(project):
    ran = project(files={**KIT, "test_it.py": SHOWS_IT}).devfix_test("-k", "nothing")
    assert ran.status == 2 and "1 deselected" in ran.stdout
    assert "no test ran" in ran.stderr and "no device errors" not in ran.stderr


def test_tests_that_hang_or_crash_are_named_and_the_rest_still_run(project):
    library = project(files={**KIT, "test_a.py": STUBBORN, "test_b.py": SHOWS_IT})
    ran = library.devfix_test("--time-limit", "2")
    assert "stopped after 2 s (--time-limit): test_a.py::test_sleeps\n" in ran.stderr
    assert ": test_a.py::test_ignores_signals, test_a.py::test_ends_python\n" in ran.stderr
    assert [it["line"] for it in ran.findings] == [5]


def test_ctrl_c_reports_what_was_found_so_far(project):
    waits = (
        "\ndef test_waits():\n    print('waiting', flush=True)\n    __import__('time').sleep(600)\n"
    )
    library = project(files={**KIT, "test_it.py": SHOWS_IT + waits})
    process = library.start("devfix", "test", "-s", start_new_session=True)
    assert any("waiting" in line for line in process.stdout)
    os.killpg(process.pid, signal.SIGINT)
    _, stderr = process.communicate(timeout=120)
    assert process.returncode == 130 and "kit.py:5:16 error[factory-on-cpu]" in stderr
