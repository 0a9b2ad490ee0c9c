"""`%load_ext devfix`: explain a cell's device error, and check the cells run so far with `%devfix`.

It reads the kernel's history. It changes nothing, and runs nothing.
"""

from __future__ import annotations

import os
import re
import sys
import traceback
from collections.abc import Collection, Iterable
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

from devfix.config import Settings, SettingsError
from devfix.display import Paint, counted, printable, relative, text
from devfix.engine import Location, Note, Report, Workspace
from devfix.engine.passes import Policy, repair
from devfix.sources.discovery import is_installed
from devfix.sources.notebook import Notebook

_DEVICE_ERROR = re.compile(
    r"(?i:\b(cuda|mps|xpu)\b|\bdevices?\b)|should be the same|torch\.ByteTensor|non-leaf"
    r"|'DataParallel' object|key\(s\) in state_dict.*\"module\.|no attribute '(to|cpu)'"
)
_OTHER_ERROR = re.compile(r"out of memory|device-side assert")
# With no cell ids from the front end, a run this like a later one is taken for an earlier draft.
_SAME_CELL = 0.8

_sessions: dict[int, _Session] = {}


def load(shell: Any) -> None:
    unload(shell)
    session = _sessions[id(shell)] = _Session(shell)
    shell.events.register("post_run_cell", session.after_cell)
    shell.register_magic_function(session.check, "line", "devfix")


def unload(shell: Any) -> None:
    if session := _sessions.pop(id(shell), None):
        shell.events.unregister("post_run_cell", session.after_cell)
        shell.magics_manager.magics["line"].pop("devfix", None)


class _Session:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        # By execution count, for the runs since the extension was loaded.
        self._cell_ids: dict[int, str] = {}
        self._failed: set[int] = set()

    def after_cell(self, result: Any) -> None:
        if result is None or result.execution_count is None:
            return
        if cell_id := getattr(result.info, "cell_id", None):
            self._cell_ids[result.execution_count] = cell_id
        error = result.error_in_exec
        if error is None:
            return
        self._failed.add(result.execution_count)
        if isinstance(error, (RuntimeError, TypeError, ValueError, AssertionError, AttributeError)):
            message = str(error)
            if _DEVICE_ERROR.search(message) and not _OTHER_ERROR.search(message):
                self._explain(traceback.extract_tb(error.__traceback__))

    def check(self, line: str = "") -> None:
        """Check the cells run so far for PyTorch device bugs."""
        reports = [report for report, _ in self._analyse(())]
        _show(reports, f"found {counted(len(reports), 'device bug')} in the cells run so far")

    def _explain(self, frames: traceback.StackSummary) -> None:
        # That it has failed settles a weak guess.
        found = self._analyse(
            {it.filename for it in frames if _is_users(it.filename)}, possible=True
        )
        # Kernels name their cells in many ways, so a frame is known by the text of its line.
        failing = {frame.line for frame in frames if frame.line}
        if causes := [report for report, lines in found if not failing.isdisjoint(lines)]:
            _show(causes, "the cause of this error")
        elif others := sum(report.severity != "possible" for report, _ in found):
            _show([], f"found no cause, but `%devfix` shows {counted(others, 'other bug')}")
        else:
            _show([], "found no cause for this error in the cells run so far")

    def _analyse(
        self, files: Collection[str], possible: bool = False
    ) -> list[tuple[Report, set[str]]]:
        """Each finding, placed by `In[n]`, with the text of the lines on its trail."""
        history = self._shell.history_manager.input_hist_raw
        counts = self._runs(history)
        workspace = Workspace(Settings(possible=possible))
        workspace.open(Notebook.of(os.path.abspath("<cells>"), [history[n] for n in counts]))
        try:
            workspace.add(files)
            # Corrected lines are worked out only for the files being checked.
            workspace.add({found.span.path for found in workspace.findings()} - {*workspace.files})
            reports = repair(workspace, Policy(unsafe=True)).reports()
        except SettingsError as error:
            print(f"devfix: {printable(str(error))}", file=sys.stderr)
            return []
        for problem in workspace.problems():
            if problem.fatal:
                print(f"devfix: {relative(problem.path)}: {problem.message}", file=sys.stderr)

        def named(at: Location) -> Location:
            return at._replace(path=f"In[{counts[at.cell - 1]}]", cell=None) if at.cell else at

        found = {}
        for report in reports:
            lines = {
                workspace.store.original(at.path).line(at.cell, line).strip()
                for at in (report.location, *(note.location for note in report.related))
                for line in range(at.line, at.end_line + 1)
            }
            lines |= {line.removeprefix("%time").lstrip() for line in lines}
            related = tuple(Note(named(note.location), note.message) for note in report.related)
            report = replace(report, location=named(report.location), related=related)
            found[report.rule, report.location] = report, lines
        return list(found.values())

    def _runs(self, history: list[str]) -> list[int]:
        """The runs in order, each standing as the latest run of its cell, which the user sees."""
        latest: list[int] = []
        runs: list[int] = []
        for count in range(len(history) - 1, 0, -1):
            same = (later for later in latest if self._same_cell(history, count, later))
            stands_as = next(same, count)
            if stands_as == count:
                latest.append(count)
            elif count in self._failed or runs[-1] == stands_as:
                continue
            runs.append(stands_as)
        return runs[::-1]

    def _same_cell(self, history: list[str], count: int, later: int) -> bool:
        if count in self._cell_ids and later in self._cell_ids:
            return self._cell_ids[count] == self._cell_ids[later]
        old, new = history[count].splitlines(), history[later].splitlines()
        if count in self._failed:
            old, new = (re.findall(r"\w+", history[run]) for run in (count, later))
        return SequenceMatcher(None, old, new).quick_ratio() >= _SAME_CELL


def _is_users(path: str) -> bool:
    ours = (os.path.dirname(os.__file__), os.path.dirname(__file__))
    return (
        path.endswith(".py")
        and os.path.isfile(path)
        and not is_installed(path)
        and not path.startswith(tuple(os.path.join(folder, "") for folder in ours))
    )


def _show(reports: Iterable[Report], heading: str) -> None:
    paint = Paint(not os.environ.get("NO_COLOR"))
    parts = [f"{paint('devfix:', 'strong')} {heading}\n\n"]
    for report in reports:
        parts.append(text.full(report, paint))
        if os.path.isabs(report.location.path):
            name = printable(relative(report.location.path))
            parts.append(f"This bug is in {name}: fix that file, then restart the kernel.\n\n")
    print("".join(parts).rstrip())
