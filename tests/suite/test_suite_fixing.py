"""`devfix test --fix` and `--diff`."""

import json
import shutil

SHIFTED = "import torch\n\n\ndef shifted(x: torch.Tensor):\n    return x + torch.ones(2)\n"
TEST = "import torch, kit\n\n\ndef test_shifted():\n    kit.shifted(torch.ones(2))\n"


def changed_lines(before, after):
    pairs = zip(before.splitlines(), after.splitlines(), strict=True)
    return [new.strip() for old, new in pairs if old != new]


def test_bugs_are_cured_at_their_cause_and_only_the_package_changes(project):
    library = project("mend")
    source, tests = library.folder / "src/kit/signal.py", library.folder / "tests/test_signal.py"
    before = source.read_text(), tests.read_text()
    ran = library.devfix_test("--fix")
    assert changed_lines(before[0], source.read_text()) == [
        "weights = torch.ones(len(x), device=x.device)",
        "middle = torch.tensor([1.0], device=sigma.device)",
        "return x * torch.arange(len(x), device=x.device if device is None else device)",
        "mask = (x > 0).float()",
        "return self.layer(x) * self.gain.to(x.device)",
    ]
    assert tests.read_text() == before[1] and not (library.folder / "log.txt").exists()
    assert [it["proof"]["status"] for it in ran.findings] == ["verified"] * 5
    assert "5 tests with rewrites, promoted" in ran.stderr
    assert "5 tests with rewrites, on the plain CPU" in ran.stderr
    assert "held back: writing log.txt\n" in ran.stderr
    assert ran.status == 0


def test_a_buffer_that_a_user_might_cast_needs_unsafe_fixes(project):
    ran = project("mend").devfix_test("--diff", "--unsafe-fixes", "-k", "gain")
    assert '+        self.register_buffer("gain", torch.full((2,), 3.0), persistent' in ran.stdout
    assert [(it["fix"]["safety"], it["proof"]["status"]) for it in ran.findings] == [
        ("unsafe", "verified")
    ]


def test_a_rewrite_that_fails_a_test_on_the_cpu_is_left_out_of_the_patch(project):
    functions = SHIFTED + "\n\ndef scaled(x: torch.Tensor):\n    return x + torch.ones(2)\n"
    tests = TEST + (
        "\n\nclass Bare:\n    def __add__(self, other):\n        return other\n"
        "\n\ndef test_scaled():\n    kit.scaled(torch.ones(2))\n"
        "\n\ndef test_with_no_device():\n    kit.scaled(Bare())\n"
    )
    library = project(files={"kit/__init__.py": functions, "test_kit.py": tests})
    ran = library.devfix_test("--diff")
    added = [line for line in ran.stdout.splitlines() if line.startswith("+ ")]
    assert added == ["+    return x + torch.ones(2, device=x.device)"]
    assert [it["proof"]["status"] for it in ran.findings] == ["verified", "refuted"]
    assert "test_with_no_device" in ran.findings[1]["proof"]["reason"]
    assert (library.folder / "kit/__init__.py").read_text() == functions and ran.status == 1


def test_an_installed_copy_stands_for_its_source(project):
    files = {"src/kit/__init__.py": SHIFTED, "tests/test_kit.py": TEST, "pyproject.toml": ""}
    library = project(files=files)
    installed = library.folder.parent / "site-packages"
    shutil.copytree(library.folder / "src", installed)
    library.environment["PYTHONPATH"] = str(installed)
    output = library.folder.parent / "findings.sarif"
    library.run("devfix", "test", "--fix", "--output-format=sarif", f"--output-file={output}")
    assert json.loads(output.read_text())["version"] == "2.1.0"
    assert "device=x.device" in (library.folder / "src/kit/__init__.py").read_text()
    assert (installed / "kit/__init__.py").read_text() == SHIFTED
