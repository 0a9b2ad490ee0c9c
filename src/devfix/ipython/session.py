"""The hooks and the magic of one kernel, and what they print."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import Any

from devfix.display import Paint, counted, printable, relative, text
from devfix.engine import Report
from devfix.ipython.checking import check
from devfix.ipython.failures import Failure, device_failure
from devfix.ipython.history import History

_sessions: dict[int, _Session] = {}


def load(shell: Any) -> None:
    unload(shell)
    session = _sessions[id(shell)] = _Session(shell)
    shell.events.register("pre_run_cell", session.before_cell)
    shell.events.register("post_run_cell", session.after_cell)
    shell.register_magic_function(session.check, "line", "devfix")


def unload(shell: Any) -> None:
    if session := _sessions.pop(id(shell), None):
        shell.events.unregister("pre_run_cell", session.before_cell)
        shell.events.unregister("post_run_cell", session.after_cell)
        shell.magics_manager.magics["line"].pop("devfix", None)


class _Session:
    def __init__(self, shell: Any) -> None:
        self._shell, self._history = shell, History(shell)
        self._last_error = _last_error()

    def before_cell(self, info: Any) -> None:
        self._history.note_request()

    def after_cell(self, result: Any) -> None:
        # `%%capture` runs its body as a cell with no history, while it holds the output back.
        if result is None or not result.info.store_history or result.execution_count is None:
            return
        # That magic, and `%%time` in older releases, show the traceback and then succeed.
        shown = _last_error()
        error = result.error_in_exec or (None if shown is self._last_error else shown)
        self._last_error = shown
        cell_id = getattr(result.info, "cell_id", None)
        self._history.note_run(result.execution_count, cell_id, failed=error is not None)
        if failure := error and device_failure(error, result.info.raw_cell, self._shell.user_ns):
            self._explain(failure, result.execution_count)

    def check(self, line: str = "") -> None:
        """Check the cells run so far for PyTorch device bugs."""
        reports = [it.report for it in check(self._history) if not it.is_outdated]
        _show(f"found {counted(len(reports), 'device bug')} in the cells run so far", reports)

    def _explain(self, failure: Failure, count: int) -> None:
        # That it has failed settles a weak guess.
        found = check(self._history, failure.files, possible=True)
        causes = [it.report for it in found if it.lines & failure.lines]
        if not causes and failure.is_under_magic:
            causes = [it.report for it in found if it.passes_through(count)]
        others = sum(it.report.severity != "possible" and not it.is_outdated for it in found)
        if shortfall := failure.shortfall():
            causes = [it for it in causes if it.rule in shortfall.rules]
        if causes:
            _show("the cause of this error", causes)
        elif shortfall:
            _show(shortfall.cause, advice=shortfall.advice)
        elif name := failure.redefined:
            remedy = f"run the cell that calls `{name}(...)` again, and those after it"
            _show(f"this `{name}` was made before its class was last defined", advice=[remedy])
        elif others:
            _show(f"found no cause, but `%devfix` shows {counted(others, 'other bug')}")
        else:
            _show("found no cause for this error in the cells run so far")


def _last_error() -> BaseException | None:
    return getattr(sys, "last_value", None)


def _show(heading: str, reports: Iterable[Report] = (), advice: Iterable[str] = ()) -> None:
    paint = Paint(not os.environ.get("NO_COLOR"))
    parts = [f"{paint('devfix:', 'strong')} {heading}\n\n"]
    parts += [f"help: {line}\n" for line in advice]
    for report in reports:
        parts.append(text.full(report, paint, diff=True))
        if os.path.isabs(report.location.path):
            name = printable(relative(report.location.path))
            parts.append(f"This bug is in {name}: fix that file, then restart the kernel.\n\n")
    print("".join(parts).rstrip())
