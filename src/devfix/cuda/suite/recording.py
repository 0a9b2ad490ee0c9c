"""The plugin of `devfix test`: it tells devfix what became of each test."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from ..promotion.project import prefer_sources, root_for
from ..promotion.roles import LIBRARY
from ..trace import drafts
from ..trace.seeding import seed_everything
from . import emulating
from .plan import VARIABLE, SuitePlan
from .selecting import Selecting
from .watchdog import Watchdog

if TYPE_CHECKING:
    from ..promotion.observer import SuiteTracer

_MARK = "devfix_device_error"


def prepare() -> None:
    plan = SuitePlan.read(os.environ[VARIABLE])
    drafts.serve(plan.drafts)
    if plan.gpus:
        emulating.start(plan.gpus)


def register(config: pytest.Config) -> None:
    plan, tracer = SuitePlan.read(os.environ[VARIABLE]), None
    plugins: list[object] = [Selecting(plan.only, plan.done), Watchdog(plan)]
    if plan.gpus:
        from . import promoting

        tracer = promoting.start(config, plan)
        plugins.append(emulating.Emulating(plan.gpus))
    else:
        prefer_sources(root_for(config.known_args_namespace.file_or_dir), lambda message: None)
    for plugin in (*plugins, Recording(plan, tracer)):
        config.pluginmanager.register(plugin)
    plan.report("started", root=tracer and tracer.plan.root)


class Recording:
    def __init__(self, plan: SuitePlan, tracer: SuiteTracer | None) -> None:
        self._plan, self._tracer = plan, tracer
        # Of the running test.
        self._outcome, self._error = "skipped", ""
        self._faults: list[str] = []

    def pytest_collection_finish(self) -> None:
        drafts.watch(self._plan)  # late, since a coverage tool takes the same hook at its start

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.failed:
            self._plan.report("uncollected", test=collector.nodeid)
        if self._tracer and (faults := list(self._tracer.take().hits)):
            where = {"path": str(collector.path), "line": 1}
            self._plan.report("imported", test=collector.nodeid, faults=faults, **where)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._plan.report("begun", test=item.nodeid)
        self._outcome, self._error, self._faults = "skipped", "", []
        if self._plan.compared:
            seed_everything()
        yield
        observed = self._tracer and self._tracer.take()
        reached = defaultdict(list)
        for code in observed.reached if observed else ():
            reached[os.path.abspath(code.co_filename)].append(code.co_firstlineno)
        defined_in, line, _ = item.reportinfo()
        self._plan.report(
            "tested",
            test=item.nodeid,
            file=str(item.path),
            path=str(defined_in),
            line=max(line or 0, 0) + 1,
            outcome=self._outcome,
            error=self._error,
            faults=self._faults,
            used_gpu=bool(observed and observed.used_gpu),
            reached=reached,
        )

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        self._faults += self._tracer.take_hits() if self._tracer else ()
        setattr(report, _MARK, bool(self._faults))
        if report.failed and not self._error:
            self._outcome = "unprepared" if call.when == "setup" else "failed"
            self._error = call.excinfo.exconly().partition("\n")[0] if call.excinfo else "failed"
        elif call.when == "call" and not self._error:
            expected = "xfailed" if hasattr(report, "wasxfail") else "skipped"
            self._outcome = "passed" if report.passed else expected

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> tuple[str, str, Any] | None:
        is_whole_test = report.when == "call" and not hasattr(report, "context")  # no subtest
        if is_whole_test and report.passed and getattr(report, _MARK, False):
            return "with device errors", "D", ("DEVICE ERROR", {"red": True})
        return None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        modules = (getattr(it, "__dict__", {}) for it in list(sys.modules.values()))
        files = {file for it in modules if isinstance(file := it.get("__file__"), str)}
        imported = [it for it in files if self._tracer and self._tracer.roles[it] == LIBRARY]
        is_worker = hasattr(session.config, "workerinput")
        self._plan.report("finished", imported=imported, is_worker=is_worker)
