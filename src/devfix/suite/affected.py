"""Which tests show a finding, and which a repair of it could touch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from devfix.analysis.index.syntax import DEFINITIONS
from devfix.data.code import Code, Span
from devfix.display import counted
from devfix.engine import Location, Report, Workspace
from devfix.engine.reports import Note
from devfix.engine.store import Codes
from devfix.run.concluding import Seen
from devfix.run.runs import FindingKey, Runs, key_of
from devfix.suite.results import Tested, tests_of


def showing(seen: Seen, tests: Iterable[Tested]) -> list[Tested]:
    """In the order of their ids, since workers finish in any."""
    return sorted(it for it in tests if not seen.faults.isdisjoint(it.faults))


def tests_showing(name: FindingKey, runs: Runs) -> list[Tested]:
    """In the first run that showed the finding."""
    for run in runs.made:
        seen = [one for one in run.seen if key_of(one.finding) == name]
        if tests := [it for one in seen for it in showing(one, tests_of(run.outcome).values())]:
            return list({it.test: it for it in tests}.values())
    return []


def with_its_test(report: Report, runs: Runs) -> Report:
    """The message names the test, since some formats show nothing else."""
    tests = tests_showing(key_of(report), runs)
    if not tests:
        return report
    first, *others = tests
    also = f", like {counted(len(others), 'other test')}" if others else ""
    note = Note(Location(first.path, None, first.line, 1, first.line, 1), f"shows it{also}")
    message = f"{report.message}, in {first.test}"
    return replace(report, message=message, related=(*report.related, note))


def affected(runs: Runs, workspace: Workspace) -> dict[str, str]:
    """With their files: those that reach a function which a fix may change, or show its bug."""
    outcome, codes = runs.first.outcome, Codes(workspace.store)
    tests = tests_of(outcome).values()
    fixable = [one for one in runs.first.seen if one.finding.fix]
    spans = {span for one in fixable for span in _places(one)}
    ranges = {(span.path, lines) for span in spans for lines in _reach(codes[span.path], span)}
    chosen = [it for one in runs.first.seen for it in showing(one, tests)]
    chosen += [
        test
        for test in tests
        if any(line in lines for path, lines in ranges for line in test.reached.get(path, ()))
    ]
    files = {it.test for it in chosen if it.outcome == "imported"}
    chosen += [it for it in tests if it.test.partition("::")[0] in files]
    return {it.test: it.file for it in chosen if it.outcome != "imported"}


def _places(seen: Seen) -> Iterator[Span]:
    finding = seen.finding
    yield finding.span
    yield from (related.span for related in finding.related)
    yield from (edit.target for edit in (finding.fix.edits if finding.fix else ()))


def _reach(code: Code, span: Span) -> Iterator[range]:
    """The lines of the function around a span; outside any, those of the whole file."""
    function = next((it for it in code.enclosing(span) if isinstance(it, DEFINITIONS)), None)
    if function is None:
        yield range(len(code.line_starts) + 1)
    else:
        first = min(it.lineno for it in (function, *function.decorator_list))
        yield range(first, (function.end_lineno or first) + 1)
