"""The plugin of `pytest --promote-cuda`: a test fails if it meets a device error of the library's.

Promotion can also fail a test that is right on the CPU, as one that asserts `device.type == "cpu"`.
Such a test is skipped, and then decided by a plain run at the session's end.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from .emulating import skip

if TYPE_CHECKING:
    from ..promotion.observer import Hit, SuiteTracer

# In the plain run, it names the file that lists the tests.
RECHECK = "DEVFIX_RECHECK"
_MARK = "devfix_recheck"


class Failing:
    def __init__(self, tracer: SuiteTracer) -> None:
        self._tracer = tracer
        # Each with its file.
        self._undecided: dict[str, str] = {}
        self._verdict = ""

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if call.when == "setup" and not report.failed:
            return  # an error in a fixture fails the test itself
        hits = list(self._tracer.take_hits().values())
        if hits and not hasattr(report, "wasxfail"):
            report.outcome, report.longrepr = "failed", item.repr_failure(_as_raised(hits[0]))
            report.sections.append(("devfix", _explained(hits)))
        elif report.failed and self._tracer.used_gpu:
            error = call.excinfo.exconly().partition("\n")[0] if call.excinfo else "it failed"
            skip(item, report, f"no device error, so the plain CPU decides: {error}")
            setattr(report, _MARK, str(item.path))
        if call.when == "teardown":
            self._tracer.take()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if path := getattr(report, _MARK, None):
            self._undecided[report.nodeid] = path

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_over = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if not (self._undecided and is_over) or hasattr(session.config, "workerinput"):
            return
        ran = _run_plainly(session.config, self._undecided)
        count = f"{len(self._undecided)} skipped test(s) failed with no device error"
        self._verdict = f"{count}, and pass on the plain CPU"
        if ran.returncode:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
            self._verdict = f"{count}. On the plain CPU:\n{ran.stdout}"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._verdict:
            terminalreporter.section("devfix")
            terminalreporter.line(self._verdict)


def _run_plainly(config: pytest.Config, tests: dict[str, str]) -> subprocess.CompletedProcess[str]:
    given = config.invocation_params
    no_coverage = ["--no-cov"] if config.pluginmanager.has_plugin("_cov") else []
    with tempfile.TemporaryDirectory() as folder:
        listed = Path(folder, "tests")
        listed.write_text(json.dumps(tests), encoding="utf-8")
        return subprocess.run(
            [sys.executable, "-m", "pytest", *no_coverage, *map(str, given.args)],
            cwd=given.dir,
            env={**os.environ, RECHECK: str(listed)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )


def _as_raised(hit: Hit) -> pytest.ExceptionInfo[BaseException]:
    traceback = hit.error.__traceback__
    assert traceback is not None
    return pytest.ExceptionInfo.from_exc_info((type(hit.error), hit.error, traceback))


def _explained(hits: list[Hit]) -> str:
    lines = []
    for hit in hits:
        last = _as_raised(hit).traceback[-1]
        lines.append(f"{os.path.relpath(last.path)}:{last.lineno + 1}: {hit.error}")
        lines += [f"    {os.path.relpath(path)}:{line} put it there" for path, line in hit.causes]
    return "\n".join(dict.fromkeys(lines))
