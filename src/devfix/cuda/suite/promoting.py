"""The part of promotion that only pytest can tell: which files are tests, and `device` fixtures."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
import torch

from ..backends import CPU
from ..machine import device_at
from ..promotion.observer import SuiteTracer
from ..promotion.project import prefer_sources, root_for
from ..promotion.roles import Roles
from ..promotion.settings import place_named
from ..trace.plan import Plan


def start(config: pytest.Config, plan: Plan) -> SuiteTracer:
    root = root_for(config.known_args_namespace.file_or_dir)
    tracer = SuiteTracer(replace(plan, root=root), Roles(root))
    tracer.start()
    prefer_sources(root, tracer.notice)
    config.pluginmanager.register(Promoting(tracer), "devfix-promoting")
    return tracer


class Promoting:
    def __init__(self, tracer: SuiteTracer) -> None:
        self._tracer = tracer

    def pytest_report_header(self) -> str:
        return f"devfix: the tests' tensors are promoted to cuda:{self._tracer.mover.target}"

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> None:
        """A file that is named for its doctests, or that matches `*.py`, is still the library's."""
        config = parent.config
        patterns = [it for it in config.getini("python_files") if it != "*.py"]
        is_named = parent.session.isinitpath(module_path)
        has_doctests = config.getoption("doctestmodules", False)
        if any(map(module_path.match, patterns)) or (is_named and not has_doctests):
            self._tracer.roles.add_test_file(str(module_path))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        """A parameter of a test is a fixture too."""
        outcome = yield
        if fixturedef.argname != "device" or outcome.excinfo:
            return
        value, target = outcome.get_result(), self._tracer.mover.target
        if place_named(value) == CPU or (target and place_named(value) == 0):
            # A test that compares `.type` with its string works for the first GPU.
            name = f"cuda:{target}" if target else "cuda"
            promoted = device_at(target) if isinstance(value, torch.device) else name
            fixturedef.cached_result = (promoted, *fixturedef.cached_result[1:])
            outcome.force_result(promoted)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        yield
        if call.excinfo is not None:
            self._tracer.escaped(call.excinfo.value)
