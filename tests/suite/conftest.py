import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

SUITES = Path(__file__).parents[1] / "fixtures/suites"


class Ran(NamedTuple):
    status: int
    stdout: str
    stderr: str
    findings: list


class Project:
    """A copy of a small library with its tests."""

    def __init__(self, folder, files=None):
        self.folder = folder
        self.environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        self.environment.pop("PYTEST_XDIST_WORKER", None)
        self.write(files or {})

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", *arguments]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **pipes, **options)

    def run(self, *arguments):
        process = self.start(*arguments)
        stdout, stderr = process.communicate(timeout=300)
        return Ran(process.returncode, stdout, stderr, [])

    def devfix_test(self, *arguments):
        output = self.folder.parent / "findings.json"
        as_json = "--output-format", "json", "--output-file", str(output)
        ran = self.run("devfix", "test", *as_json, *arguments)
        return ran._replace(findings=json.loads(output.read_text() or "[]"))

    def pytest(self, *arguments):
        return self.run("pytest", "-p", "devfix.pytest_plugin", *arguments)

    def marked(self, name):
        """The numbers of the lines that end in `# bug`."""
        lines = enumerate((self.folder / name).read_text().splitlines(), 1)
        return [number for number, line in lines if line.endswith("# bug")]


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """`project("routes")` copies a fixture, and `project(files={...})` makes one."""

    def make(name=None, files=None):
        folder = tmp_path_factory.mktemp("suite") / "project"
        shutil.copytree(SUITES / name, folder) if name else folder.mkdir()
        return Project(folder, files)

    return make
