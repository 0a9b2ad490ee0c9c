"""Check a kernel's runs as one notebook, and keep the findings in code that is in force."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from devfix.config import Settings, SettingsError
from devfix.display import printable, relative
from devfix.engine import Location, Note, Report, Workspace
from devfix.engine.passes import Policy, repair
from devfix.ipython.history import Definitions, History, were_run
from devfix.sources.magics import without_prompt
from devfix.sources.notebook import Notebook


class Found(NamedTuple):
    # Placed by `In[n]`.
    report: Report
    # The text of the lines on its trail.
    lines: set[str]
    # Its line was since deleted, redefined or corrected.
    is_outdated: bool

    def passes_through(self, count: int) -> bool:
        places = (self.report.location, *(note.location for note in self.report.related))
        return any(at.path == _name(count) for at in places)


def _name(count: int) -> str:
    return f"In[{count}]"


def check(history: History, files: Collection[str] = (), possible: bool = False) -> list[Found]:
    counts = history.runs()
    notebook = Notebook.of(os.path.abspath("<cells>"), [history.texts[n] for n in counts])
    workspace = Workspace(Settings(possible=possible))
    workspace.open(notebook)
    definitions = Definitions(notebook)

    def named(at: Location) -> Location:
        return at._replace(path=_name(counts[at.cell - 1]), cell=None) if at.cell else at

    def is_outdated(report: Report) -> bool:
        cell, line = report.location.cell, report.location.line
        if cell is None:
            return False
        count = counts[cell - 1]
        # A function outlives its cell, and only a new definition corrects it.
        if definitions.holds(cell, line):
            return definitions.is_replaced(cell, line)
        correction = report.fix.lines if report.fix else ()
        return history.is_deleted(count) or were_run(correction, history.texts[count + 1 :])

    found = {}
    for report in _reports(workspace, files):
        lines = {
            without_prompt(workspace.store.original(at.path).line(at.cell, line)).strip()
            for at in (report.location, *(note.location for note in report.related))
            for line in range(at.line, at.end_line + 1)
        }
        related = tuple(Note(named(note.location), note.message) for note in report.related)
        placed = replace(report, location=named(report.location), related=related)
        found[placed.rule, placed.location] = Found(placed, lines, is_outdated(report))
    return list(found.values())


def _reports(workspace: Workspace, files: Collection[str]) -> list[Report]:
    try:
        workspace.add(files)
        # Corrected lines are worked out only for the files being checked.
        workspace.add({found.span.path for found in workspace.findings()} - {*workspace.files})
        reports = repair(workspace, Policy(unsafe=True, diffs=True)).reports()
    except SettingsError as error:
        print(f"devfix: {printable(str(error))}", file=sys.stderr)
        return []
    for problem in workspace.problems():
        if problem.fatal:
            print(f"devfix: {relative(problem.path)}: {problem.message}", file=sys.stderr)
    # One that only a fix uncovers would be shown on a line that the user never wrote.
    present = {(it.rule, workspace.locate(it.span)) for it in workspace.findings()}
    return [report for report in reports if (report.rule, report.location) in present]
