"""Find the scripts and notebooks under a folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from devfix.sources.patterns import Patterns

SUFFIXES = (".py", ".ipynb")
_INSTALLED = {"site-packages", "dist-packages", "node_modules", "__pypackages__", ".eggs"}
_SKIPPED = _INSTALLED | {".git", ".hg", ".svn", ".tox", ".nox", ".ipynb_checkpoints", "__pycache__"}
# What a virtual environment or a conda environment holds, whatever its name.
_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}


def walk(
    root: str,
    excluded: Callable[[str, bool], bool],
    unreadable: Callable[[str, OSError], None],
) -> Iterator[str]:
    """The files under the absolute `root`, in order. Links to folders are not followed."""
    inherited = _inherited_ignores(root)
    # A folder that was asked for by name is wanted, even if git ignores it.
    pending = [(root, () if _ignored(inherited, root, True) else inherited)]
    while pending:
        folder, ignores = pending.pop()
        try:
            with os.scandir(folder) as scan:
                entries = {entry.name: entry for entry in scan}
        except OSError as error:
            unreadable(folder, error)
            continue
        if folder != root and not _ENVIRONMENT.isdisjoint(entries):
            continue
        if ".git" in entries:
            ignores = _ignore_file(folder, ".git/info/exclude")
        if ".gitignore" in entries:
            ignores += _ignore_file(folder, ".gitignore")
        folders = []
        for name, entry in sorted(entries.items()):
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_folder and name in _SKIPPED:
                continue
            # "._x.py" is the resource fork that macOS leaves in archives.
            if not is_folder and (not name.endswith(SUFFIXES) or name.startswith("._")):
                continue
            if _ignored(ignores, entry.path, is_folder) or excluded(entry.path, is_folder):
                continue
            if is_folder:
                folders.append((entry.path, ignores))
            elif os.path.isfile(entry.path):
                yield entry.path
        pending += reversed(folders)


def is_installed(path: str) -> bool:
    return not _INSTALLED.isdisjoint(path.split(os.sep))


def ancestors(folder: str) -> Iterator[str]:
    """The absolute `folder`, then each folder above it."""
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield parent
        folder = parent


def repository(folder: str) -> str | None:
    """The root of the git repository that holds `folder`."""
    return next((up for up in ancestors(folder) if os.path.exists(os.path.join(up, ".git"))), None)


def _inherited_ignores(root: str) -> tuple[Patterns, ...]:
    top = repository(root)
    if top is None or top == root:
        return ()
    ignores = _ignore_file(top, ".git/info/exclude")
    for folder in reversed([up for up in ancestors(root) if len(top) <= len(up) < len(root)]):
        ignores += _ignore_file(folder, ".gitignore")
    return ignores


def _ignore_file(folder: str, name: str) -> tuple[Patterns, ...]:
    path = os.path.join(folder, name)
    lines = []
    if os.path.isfile(path):
        with suppress(OSError), open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = [line for line in file.read().splitlines() if line and line[0] != "#"]
    if not lines:
        return ()
    try:
        return (Patterns(folder, lines),)
    except ValueError:
        return (Patterns(folder, filter(_is_pattern, lines)),)  # as git, pass over a bad line


def _is_pattern(line: str) -> bool:
    try:
        Patterns("", [line])
    except ValueError:
        return False
    return True


def _ignored(ignores: tuple[Patterns, ...], path: str, is_folder: bool) -> bool:
    verdicts = (patterns.verdict(path, is_folder) for patterns in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)
