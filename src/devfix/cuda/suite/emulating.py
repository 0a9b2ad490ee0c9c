"""A session of pytest on emulated GPUs."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Generator
from typing import Any

import pytest

from .. import NotEmulated, emulate, untested_torch
from ..backends import HIDING_REAL_GPUS

_PACKAGE = __name__.rsplit(".", 2)[0]


def start(gpus: int) -> None:
    """Raises `UsageError`."""
    os.environ["CUDA_VISIBLE_DEVICES"] = HIDING_REAL_GPUS
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "emulated CUDA is tested")  # the header says it
            emulate(gpus)
    except (ModuleNotFoundError, NotEmulated) as error:
        raise pytest.UsageError(f"devfix cannot emulate CUDA: {error}") from error


class Emulating:
    def __init__(self, gpus: int) -> None:
        self._gpus = gpus

    def pytest_configure(self) -> None:
        """A failure is to point at the line that hardware would blame, and not into emulation."""
        for name, module in list(sys.modules.items()):
            if name.startswith(f"{_PACKAGE}."):
                vars(module)["__tracebackhide__"] = True

    def pytest_report_header(self) -> list[str]:
        header = f"{self._gpus} emulated GPU(s); nothing runs on real CUDA"
        return [f"devfix: {line}" for line in (header, untested_torch()) if line]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        """A test that needs what is not emulated is skipped, with the reason."""
        from ..patches.not_emulated import beyond_emulation

        report = (yield).get_result()
        if report.failed and call.excinfo and (reason := beyond_emulation(call.excinfo.value)):
            skip(item, report, reason)


def skip(item: pytest.Item, report: pytest.TestReport, reason: str) -> None:
    report.outcome = "skipped"
    report.longrepr = (str(item.path), (item.location[1] or 0) + 1, reason)
