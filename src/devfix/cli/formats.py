"""Pick the renderer for `--output-format`."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum

from devfix.display import Paint, text
from devfix.engine import Problem, Report


class Format(str, Enum):
    full = "full"
    concise = "concise"
    json = "json"
    sarif = "sarif"
    github = "github"


def render(
    reports: Sequence[Report],
    output_format: Format,
    colour: bool = False,
    problems: Sequence[Problem] = (),
) -> str:
    if output_format in (Format.full, Format.concise):
        one = text.full if output_format is Format.full else text.concise
        return "".join(one(report, Paint(colour)) for report in reports)
    from devfix.display import machine

    if output_format is Format.json:
        return machine.as_json(reports)
    # These two become alerts on the code, so they leave out what is no longer in it.
    left = [report for report in reports if not (report.fix and report.fix.applied)]
    return (machine.as_sarif if output_format is Format.sarif else machine.as_github)(
        left, problems
    )
