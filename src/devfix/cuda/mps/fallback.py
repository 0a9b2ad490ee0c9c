"""`PYTORCH_ENABLE_MPS_FALLBACK`, which torch reads once, when its library is loaded."""

from __future__ import annotations

import builtins
import os
from typing import Any

from ..machine import machine
from .lacks import FALLBACK_VARIABLE

_NOT_THE_PROGRAM = ("torch", __name__.partition(".")[0])
_at_load = False


def _is_set() -> bool:
    return os.environ.get(FALLBACK_VARIABLE, "0").strip() not in ("", "0")


def read() -> None:
    global _at_load
    _at_load = _is_set()


def is_on() -> bool:
    return _at_load


def read_at_next_import() -> None:
    """Emulation has loaded torch before the program's first line, which may set the variable."""
    importing, waiting = builtins.__import__, True

    def watch(name: str, globals: Any = None, *args: Any, **kwargs: Any) -> Any:
        nonlocal waiting
        importer = str((globals or {}).get("__name__")).partition(".")[0]
        if waiting and name.partition(".")[0] == "torch" and importer not in _NOT_THE_PROGRAM:
            waiting = False
            read()
            if builtins.__import__ is watch:
                builtins.__import__ = importing
        return importing(name, globals, *args, **kwargs)

    builtins.__import__ = watch


def explain_if_late() -> None:
    if _is_set():
        machine.notice(f"the program sets {FALLBACK_VARIABLE} too late: torch is already imported")
