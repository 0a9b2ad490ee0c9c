"""The pipeline from sources to findings, fixes and proofs: all that a front end needs to call.

`check` needs only `Workspace`. Fixing is in `devfix.engine.passes` and `devfix.engine.drafts`.
"""

from devfix.engine.reports import FixReport, Location, Note, Problem, Report
from devfix.engine.workspace import Workspace

__all__ = ["FixReport", "Location", "Note", "Problem", "Report", "Workspace"]
