"""Runs only some of the tests that pytest's arguments name, and keeps those arguments."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path

import pytest


class Selecting:
    def __init__(
        self, only: Mapping[str, str] | None, done: Collection[str] = (), quiet: bool = True
    ) -> None:
        """`only` has each test's file."""
        self._only, self._done = only, set(done)
        self._is_quiet = quiet and only is not None
        self._files = {Path(path) for path in (only or {}).values()}

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        if self._is_quiet:
            quiet = {"verbose": -1, "tbstyle": "no", "reportchars": "N", "disable_warnings": True}
            vars(config.option).update(quiet, maxfail=0, cov_fail_under=0, cov_report={})

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        is_wanted = self._only is None or collection_path in self._files
        if is_wanted or collection_path.is_dir() or collection_path.name == "__init__.py":
            return None
        return True

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [
            item
            for item in items
            if item.nodeid not in self._done and (self._only is None or item.nodeid in self._only)
        ]
