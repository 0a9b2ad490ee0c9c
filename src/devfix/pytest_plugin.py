"""`pytest --emulate-cuda[=N]` runs a project's GPU tests on emulated CUDA.

Without the flag this does nothing, and imports no torch.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Generator

import pytest

from devfix.cuda import NotEmulated, emulate, untested_torch

_FLAG = "--emulate-cuda"
_GPUS = pytest.StashKey[int]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("devfix").addoption(
        _FLAG,
        nargs="?",
        const="1",
        metavar="N",
        help="make torch see N emulated GPUs (default 1); write the number as --emulate-cuda=N",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """Start before any conftest file, which may well ask whether there is a GPU."""
    options = early_config.known_args_namespace
    value = options.emulate_cuda
    if value is None:
        return
    if not value.isdecimal():
        if f"{_FLAG}={value}" in args:
            raise pytest.UsageError(f"{_FLAG} takes a number of GPUs, not {value!r}")
        # In `pytest --emulate-cuda tests`, the path is no value of the flag.
        args[:] = [f"{_FLAG}=1" if argument == _FLAG else argument for argument in args]
        options.file_or_dir.append(value)
        value = "1"
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # real GPUs stay out of it
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "emulated CUDA is tested")  # the header says it
            emulate(int(value))
    except (ModuleNotFoundError, NotEmulated) as error:
        raise pytest.UsageError(f"{_FLAG}: {error}") from error
    early_config.stash[_GPUS] = int(value)


def pytest_report_header(config: pytest.Config) -> list[str]:
    if _GPUS not in config.stash:
        return []
    caveat = untested_torch()
    header = f"devfix: {config.stash[_GPUS]} emulated GPU(s); nothing runs on real CUDA"
    return [header, f"devfix: {caveat}"] if caveat else [header]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """A test that needs what is not emulated is skipped, with the reason."""
    report = yield
    if report.failed and call.excinfo is not None and _GPUS in item.config.stash:
        from devfix.cuda.limits import beyond_emulation

        if reason := beyond_emulation(call.excinfo.value):
            report.outcome = "skipped"
            report.longrepr = (str(item.path), (item.location[1] or 0) + 1, reason)
    return report
