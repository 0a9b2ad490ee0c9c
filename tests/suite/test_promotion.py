"""What a promoted suite shows, and what it forgives."""

import ast

import pytest


@pytest.fixture(scope="module")
def routes(project):
    library = project("routes")
    return library, library.devfix_test()


def test_each_bug_is_one_finding_at_its_cause(routes):
    library, ran = routes
    assert [it["line"] for it in ran.findings] == library.marked("kit/bugs.py")
    assert {(it["path"], it["severity"]) for it in ran.findings} == {("kit/bugs.py", "error")}
    assert ran.status == 1


def test_each_finding_names_the_test_that_shows_it(routes):
    library, ran = routes
    tree = ast.parse((library.folder / "kit/bugs.py").read_text())
    functions = [it for it in tree.body if getattr(it, "name", "").startswith("by_")]
    assert len(functions) > 15
    for function in functions:
        (message,) = (it["message"] for it in ran.findings if it["line"] == function.end_lineno)
        shown_in = message.rpartition("::")[2].partition("[")[0]
        assert shown_in in (function.name.replace("by_", "test_"), f"kit.bugs.{function.name}")


def test_the_summary_says_how_much_was_seen(routes):
    _, ran = routes
    assert "40 tests ran, and 39 put a tensor on the emulated GPU" in ran.stderr
    assert "never reached with a tensor, 1 of 2 files: kit/untested.py" in ran.stderr


def test_workers_find_the_same(routes):
    library, alone = routes
    assert library.devfix_test("-p", "xdist.plugin", "-n", "2").findings == alone.findings


def test_a_correct_library_has_no_finding_though_a_test_fails(project):
    ran = project("fair").devfix_test()
    assert (ran.status, ran.findings) == (0, [])
    assert "1 failed, 20 passed" in ran.stdout
    assert "which is no finding: tests/test_fair.py::test_that_means_the_cpu" in ran.stderr


def test_a_second_gpu_shows_a_bare_cuda(project):
    library = project("fair")
    ran = library.devfix_test("--gpus", "2")
    (line,) = library.marked("kit/right.py")
    assert [(it["rule"], it["line"]) for it in ran.findings] == [("wrong-gpu-index", line)]
