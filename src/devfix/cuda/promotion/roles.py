"""Whose code a file is. The library's tensors stay where they are; a test's are promoted."""

from __future__ import annotations

import os
import sysconfig
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path

from ..trace.stacks import INSTALLED

# Plain numbers, since each frame of each call into torch is compared with them.
TEST, LIBRARY, NEUTRAL, FOREIGN = range(4)

TEST_FOLDERS = frozenset({"test", "tests", "testing", "_testing", "unittests", "test_utils"})
_TEST_FILES = (
    *("test_*.py", "*_test.py", "*_tests.py", "test.py", "tests.py", "conftest.py"),
    *("testing.py", "_testing.py", "testing_utils.py", "testutils.py"),
)


class Roles(dict[str, int]):
    """By a code object's file name. Torch, Python itself and emulation act for their caller."""

    def __init__(self, root: str) -> None:
        self._root = Path(root).resolve()
        torch = find_spec("torch")
        self._acting_for_callers = [
            Path(__file__).resolve().parents[1],
            *([Path(torch.origin).resolve().parent] if torch and torch.origin else []),
        ]
        self._standard = Path(sysconfig.get_path("stdlib")).resolve()
        self._collected: set[Path] = set()

    def add_test_file(self, path: str) -> None:
        self._collected.add(real := Path(path).resolve())
        for known in [name for name in self if os.path.basename(name) == real.name]:
            del self[known]

    def __missing__(self, filename: str) -> int:
        role = self[filename] = self._role_of(filename)
        return role

    def _role_of(self, filename: str) -> int:
        if filename.startswith("<doctest "):
            return TEST
        if filename.startswith("<frozen importlib"):
            return FOREIGN  # what an import makes is not the importer's
        if not os.path.isfile(filename):
            return NEUTRAL
        path = Path(filename).resolve()
        if path in self._collected:
            return TEST
        if any(map(path.is_relative_to, self._acting_for_callers)):
            return NEUTRAL
        if not INSTALLED.isdisjoint(path.parts):
            return FOREIGN
        if path.is_relative_to(self._standard):
            return NEUTRAL
        if not path.is_relative_to(self._root):
            return FOREIGN
        return TEST if is_test_code(path.relative_to(self._root)) else LIBRARY


def is_test_code(within_project: Path) -> bool:
    if not TEST_FOLDERS.isdisjoint(within_project.parts):
        return True
    return any(fnmatch(within_project.name, pattern) for pattern in _TEST_FILES)
