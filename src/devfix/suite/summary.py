"""How much a promoted run has seen, and so how much its silence is worth."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from devfix.cuda.promotion.roles import is_test_code
from devfix.display import counted, listed, printable, relative
from devfix.engine import Workspace
from devfix.run.launching import Outcome
from devfix.sources.discovery import walk
from devfix.suite.results import named, tests_of, unfinished

_MOST_TESTS_NAMED = 5
_MOST_FILES_NAMED = 30


def describe(outcome: Outcome, workspace: Workspace, time_limit: float) -> Iterator[str]:
    tests = tests_of(outcome).values()
    hung = named(outcome, "hung")
    if hung:
        yield f"stopped after {time_limit:g} s (--time-limit): {listed(hung, _MOST_TESTS_NAMED)}"
    if ended := [it for it in unfinished(outcome) if it not in hung and not outcome.interrupted]:
        yield f"hung in native code, or crashed Python: {listed(ended, _MOST_TESTS_NAMED)}"
    ran = [it for it in tests if it.has_run]
    if not ran:
        return
    if failed := [it.test for it in tests if it.error and not it.faults and it.test not in hung]:
        yield (
            f"{counted(len(failed), 'test')} failed with no device error in the package, "
            f"which is no finding: {listed(sorted(failed), _MOST_TESTS_NAMED)}"
        )
    yield from _never_reached(outcome, workspace)
    on_gpu = sum(it.used_gpu for it in ran)
    yield f"{counted(len(ran), 'test')} ran, and {on_gpu:,} put a tensor on the emulated GPU"


def _never_reached(outcome: Outcome, workspace: Workspace) -> Iterator[str]:
    root = Path(outcome.of("started")[0]["root"])
    imported = {os.path.realpath(it) for run in outcome.of("finished") for it in run["imported"]}
    reached = {os.path.realpath(it) for test in tests_of(outcome).values() for it in test.reached}
    if not imported | reached:
        yield f"the tests imported no code of the project in {printable(str(root))}"
        return
    tops = {_top_of(Path(path), root) for path in imported | reached}
    found = (walk(str(top), workspace.settings.excludes, lambda *_: None) for top in tops)
    files = {path for paths in found for path in paths} | imported
    files = {
        it for it in files if it.endswith(".py") and not is_test_code(Path(it).relative_to(root))
    }
    worked = files & reached
    missed = {path for path in files - worked if _could_work(path, path in imported)}
    if missed:
        share = f"{len(missed):,} of {counted(len(missed | worked), 'file')}"
        names = map(relative, sorted(_by_folder(missed, worked, root)))
        yield f"never reached with a tensor, {share}: {listed(names, _MOST_FILES_NAMED)}"


def _top_of(path: Path, root: Path) -> Path:
    """The outermost package around a module, or else its own folder, unless that is the root."""
    inside = (folder for folder in path.parents if root in folder.parents)
    packages = [folder for folder in inside if (folder / "__init__.py").exists()]
    return packages[-1] if packages else path if path.parent == root else path.parent


def _could_work(path: str, is_imported: bool) -> bool:
    """Promotion sees only calls into torch, so a file that has no use for torch may have run."""
    try:
        data = Path(path).read_bytes()
    except OSError:
        return False
    return b"def " in data and (b"torch" in data or not is_imported)


def _by_folder(missed: set[str], worked: set[str], root: Path) -> set[str]:
    """A folder of several files in which nothing was reached stands for them all."""
    touched = {folder for path in worked for folder in Path(path).parents} | {root, *root.parents}
    groups: dict[str, list[str]] = {}
    for path in missed:
        untouched = [folder for folder in Path(path).parents if folder not in touched]
        groups.setdefault(os.path.join(untouched[-1], "") if untouched else path, []).append(path)
    return {name for top, paths in groups.items() for name in ([top] if len(paths) > 3 else paths)}
