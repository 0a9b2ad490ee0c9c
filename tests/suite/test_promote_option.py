"""`pytest --promote-cuda`."""


def test_a_failure_points_at_the_librarys_line(project):
    library = project("routes")
    ran = library.pytest("--promote-cuda", "--maxfail=0", "-k", "module_method or without")
    cause = library.marked("kit/bugs.py")[-1]
    assert ran.status == 1 and "1 failed, 1 passed" in ran.stdout
    assert f"\nkit/bugs.py:{cause + 1}: RuntimeError\n" in ran.stdout
    assert f"kit/bugs.py:{cause} put it there" in ran.stdout


def test_a_test_that_means_the_cpu_is_decided_there(project):
    ran = project("fair").pytest("--promote-cuda")
    assert ran.status == 0 and "20 passed, 1 skipped" in ran.stdout
    assert "pass on the plain CPU" in ran.stdout


def test_a_test_that_fails_on_the_cpu_too_fails_the_run(project):
    wrong = "import torch\n\ndef test_wrong():\n    assert torch.ones(1).item() == 2\n"
    ran = project(files={"test_it.py": wrong}).pytest("--promote-cuda")
    assert ran.status == 1 and "FAILED test_it.py::test_wrong" in ran.stdout
