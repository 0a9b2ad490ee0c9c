"""Check and fix from Python. Import these from `devfix`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass

from devfix.config import Settings, SettingsError
from devfix.engine import Problem, Report, Workspace
from devfix.engine.passes import Policy, repair
from devfix.engine.result import Repair
from devfix.sources import Script, SourceError, decode, encode
from devfix.sources.files import is_notebook
from devfix.verify import Verifier

__all__ = [
    "Problem",
    "Report",
    "Result",
    "SettingsError",
    "check_paths",
    "check_text",
    "fix_paths",
    "fix_text",
]

StrPath = str | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class Result:
    # Fixed ones included.
    findings: tuple[Report, ...]
    # Why a file could not be read, parsed or written. The other files were still done.
    problems: tuple[Problem, ...]


def check_paths(
    *paths: StrPath,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    possible: bool = False,
) -> Result:
    """Report the device bugs in files and folders."""
    workspace = Workspace(Settings(select, ignore, possible=possible))
    workspace.add(paths)
    return _result(workspace, map(workspace.report, workspace.findings()))


def check_text(
    text: str,
    path: StrPath = "<text>",
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    possible: bool = False,
) -> Result:
    """Report the device bugs in text. `path` finds its imports and settings, and need not exist.

    With a path that ends in ".ipynb", the text is a notebook's JSON.
    """
    workspace = _holding(text, path, Settings(select, ignore, possible=possible))
    return _result(workspace, map(workspace.report, workspace.findings()))


def fix_paths(
    *paths: StrPath,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    possible: bool = False,
    unsafe_fixes: bool = False,
    verify: bool = True,
) -> Result:
    """Rewrite the device bugs in files and folders, in place, as `devfix fix` does."""
    workspace = Workspace(Settings(select, ignore, possible=possible))
    workspace.add(paths)
    repaired = _repair(workspace, unsafe_fixes, verify)
    repaired.write()
    return _result(workspace, repaired.reports())


def fix_text(
    text: str,
    path: StrPath = "<text>",
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    possible: bool = False,
    unsafe_fixes: bool = False,
    verify: bool = True,
) -> tuple[str, Result]:
    """The text with its device bugs fixed, and what was found. No file is written."""
    workspace = _holding(text, path, Settings(select, ignore, possible=possible))
    repaired = _repair(workspace, unsafe_fixes, verify)
    repaired.deliver()
    for old, new in repaired.changes.values():
        if is_notebook(old.path):
            text = encode(text.encode(), old, new).decode()
        else:
            text = _mark(text) + new.python
    return text, _result(workspace, repaired.reports())


def _holding(text: str, path: StrPath, settings: Settings) -> Workspace:
    workspace = Workspace(settings)
    path = os.path.abspath(path)
    if not settings.excludes(path):
        try:
            script = Script(path, text.removeprefix(_mark(text)))
            workspace.open(decode(path, text.encode()) if is_notebook(path) else script)
        except SourceError as error:
            workspace.complain(Problem(path, str(error)))
    return workspace


def _mark(text: str) -> str:
    """The byte order mark, which reading a file as UTF-8 leaves in its text."""
    return "\ufeff" if text.startswith("\ufeff") else ""


def _repair(workspace: Workspace, unsafe: bool, verify: bool) -> Repair:
    with Verifier() if verify else nullcontext() as verifier:
        return repair(workspace, Policy(unsafe, verifier))


def _result(workspace: Workspace, reports: Iterable[Report]) -> Result:
    return Result(tuple(reports), tuple(workspace.problems()))
