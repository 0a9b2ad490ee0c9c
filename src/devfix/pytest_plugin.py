"""Two options of pytest: `--emulate-cuda[=N]` for GPU tests, `--promote-cuda[=N]` for CPU tests.

Without them this does nothing, and imports no torch.
"""

from __future__ import annotations

import json
import os
from pathlib import Path

import pytest

_EMULATE, _PROMOTE = "--emulate-cuda", "--promote-cuda"
_HELP = {
    _EMULATE: "make torch see N emulated GPUs (default 1)",
    _PROMOTE: "put the tests' tensors and modules on the last of N emulated GPUs (default 1), "
    "and fail a test that meets a device error in the library",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    for flag, text in _HELP.items():
        parser.getgroup("devfix").addoption(
            flag, nargs="?", const="1", metavar="N", help=f"{text}; write the number as {flag}=N"
        )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """Start before any conftest file, which may well ask whether there is a GPU."""
    emulated, promoted = (_gpus(flag, early_config, args) for flag in (_EMULATE, _PROMOTE))
    gpus = emulated if promoted is None else promoted
    if gpus is None:
        return
    from devfix.cuda.suite import emulating, failing, plan, selecting

    manager = early_config.pluginmanager
    if manager.has_plugin(plan.PLUGIN):  # the project's settings, under `devfix test`
        return
    if listed := os.environ.get(failing.RECHECK):
        only = json.loads(Path(listed).read_text(encoding="utf-8"))
        manager.register(selecting.Selecting(only, quiet=False))
        return
    if promoted == 0:
        raise pytest.UsageError(f"{_PROMOTE} needs at least one GPU")
    emulating.start(gpus)
    manager.register(emulating.Emulating(gpus))
    if promoted:
        from devfix.cuda.suite import promoting

        # With no file for its events, it reports to nobody.
        silent = plan.SuitePlan([], True, gpus, strict=False, max_steps=None, root="")
        manager.register(failing.Failing(promoting.start(early_config, silent)))


def _gpus(flag: str, config: pytest.Config, args: list[str]) -> int | None:
    options = config.known_args_namespace
    value: str | None = getattr(options, flag.removeprefix("--").replace("-", "_"))
    if value is None or value.isdecimal():
        return None if value is None else int(value)
    if f"{flag}={value}" in args:
        raise pytest.UsageError(f"{flag} takes a number of GPUs, not {value!r}")
    # In `pytest --emulate-cuda tests`, the path is no value of the flag.
    args[:] = [f"{flag}=1" if argument == flag else argument for argument in args]
    options.file_or_dir.append(value)
    return 1
