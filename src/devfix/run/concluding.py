"""From a run's events to findings. Every device error gives one, whether or not a rule takes it."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from devfix.analysis.index.syntax import FUNCTIONS_AND_CLASSES, keyword
from devfix.cuda.trace.stacks import Json
from devfix.data.code import Code, Span
from devfix.data.facts import Clash, Fact
from devfix.data.findings import Finding
from devfix.data.grades import PROVED
from devfix.data.sites import Site
from devfix.engine import Problem, Workspace
from devfix.rules import review
from devfix.run import fallbacks
from devfix.run.jobs import ranks_named
from devfix.run.launching import Outcome, is_frame
from devfix.run.sites import Sites
from devfix.run.trails import Trails
from devfix.run.translating import Translator
from devfix.sources.discovery import repository


@dataclass(frozen=True)
class Seen:
    """A finding, with what the run showed of it."""

    finding: Finding
    error: str
    # The operations that failed, in terms that outlast a rewrite.
    failures: frozenset[tuple[str, ...]]
    # The lines that failed, by their file and text.
    lines: frozenset[tuple[str, str]]
    # It ended the run.
    fatal: bool
    # The ids of the faults that it stands for.
    faults: frozenset[str] = frozenset()
    ranks: frozenset[int] = frozenset()


def project_root(script: str | None) -> str:
    """The program's repository; else the working folder, if it is under that; else its folder."""
    here = os.getcwd()
    path = os.path.realpath(script or here)
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    inside = os.path.join(folder, "").startswith(os.path.join(os.path.realpath(here), ""))
    return repository(folder) or (here if inside else folder)


def user_files(outcome: Outcome) -> list[str]:
    """The files of the project that the run's errors and their trails lie in."""
    crashes = outcome.of("crash")
    return sorted({frame["path"] for frame in _frames([*outcome.faults, *crashes])})


def _frames(value: Any) -> Iterator[Json]:
    if is_frame(value):
        yield value
    elif isinstance(value, dict):
        yield from _frames([item for key, item in value.items() if key != "library"])
    elif isinstance(value, list):
        for item in value:
            yield from _frames(item)


def conclude(
    outcome: Outcome,
    workspace: Workspace,
    codes: Mapping[str, Code],
    at_uses: bool = False,
    at_any_risk: bool = False,
) -> list[Seen]:
    """With `at_uses`, no fix moves a value any earlier than it has to.

    With `at_any_risk`, a fix at the cause is preferred to a safer one elsewhere.
    """
    sites = Sites(codes)
    trails = Trails(sites, _pinned(outcome, sites), at_uses)
    translator = Translator(sites, trails, outcome.faults)
    # On the last rank, the first GPU is least likely to be its own by chance.
    faults = sorted(outcome.faults, key=lambda fault: -(fault["rank"] or 0))
    placed = [(fault, sites.of(fault["stack"], fault["operation"])) for fault in faults]
    placed = _without_copied_dtypes(placed)
    facts = [translator.facts(fault, site) if site else [] for fault, site in placed]
    # Read together, the faults of one value give one finding, whose fix covers them all.
    merged = {finding.span: finding for finding in review(_without_echoes(facts))}
    alone = [review(its_facts) for its_facts in facts]
    # But a value that is moved where it is made needs no move at any use.
    merged |= {f.span: f for some in alone[::-1] for f in some if _mends_the_cause(f)}
    ended_by = outcome.crash["faults"] if outcome.crash else ()
    seen = []
    for (fault, site), its_own in zip(placed, alone, strict=True):
        findings = [merged.get(finding.span, finding) for finding in its_own]
        if site is not None:
            findings = fallbacks.or_by_reading(findings, fault, site, workspace)
        elif not fault["library"] or (site := sites.of([fault["library"]])) is None:
            workspace.complain(_unplaced(fault))
            continue
        else:
            workspace.files.setdefault(site.code.path, False)  # to be reported, never changed
        for finding in findings or [fallbacks.unexplained(fault, site, trails)]:
            fatal = fault["id"] in ended_by
            finding = workspace.in_project(finding, at_any_risk)
            one = _seen(finding, fault["error"], site, fault["operation"], fatal)
            seen.append(replace(one, faults=frozenset([fault["id"]]), ranks=_ranks_of(fault)))
    if outcome.crash and not ended_by and (site := sites.of(outcome.crash["stack"])):
        found = fallbacks.from_crash(outcome.crash, site, workspace)
        fatal_ones = (_seen(finding, outcome.crash["error"], site, "", True) for finding in found)
        alike = [it for it in outcome.of("crash") if it["error"] == outcome.crash["error"]]
        seen += [replace(one, ranks=_ranks_of(*alike)) for one in fatal_ones]
    is_job = any(event["rank"] for event in (*outcome.of("joined"), *faults))
    return [_located(one, codes, is_job) for one in _one_for_each_bug(seen)]


def _ranks_of(*events: Json) -> frozenset[int]:
    return frozenset(event["rank"] for event in events if event["rank"] is not None)


def _pinned(outcome: Outcome, sites: Sites) -> set[Span]:
    """What makes values that meet others on the CPU, at an operation that never failed."""
    files = set(user_files(outcome))
    failed = [
        {"path": frame["path"], "position": frame["position"]}
        for fault in outcome.faults
        for frame in fault["stack"][-1:]
    ]
    pins = (it for it in outcome.of("pinned") if it["path"] in files and it.get("at") not in failed)
    return {site.span for it in pins if (site := sites.of([{**it, "scope": {}}]))}


def _located(seen: Seen, codes: Mapping[str, Code], is_job: bool) -> Seen:
    span, message = seen.finding.span, seen.finding.message
    around = (
        it.name for it in codes[span.path].enclosing(span) if isinstance(it, FUNCTIONS_AND_CLASSES)
    )
    message += f" ({ranks_named(sorted(seen.ranks))})" if is_job and seen.ranks else ""
    return replace(seen, finding=replace(seen.finding, message=message, within=".".join(around)))


def _without_copied_dtypes(
    placed: list[tuple[Json, Site | None]],
) -> list[tuple[Json, Site | None]]:
    """After a float64 tensor was let onto MPS, `dtype=x.dtype` only hands its fault on."""
    wide = [fault for fault, _ in placed if fault["kind"] == "float64"][1:]
    return [
        (fault, site)
        for fault, site in placed
        if not (site and any(fault is it for it in wide) and _copies_a_dtype(site.node))
    ]


def _copies_a_dtype(call: ast.expr) -> bool:
    arguments = [*getattr(call, "args", ()), keyword(call, "dtype")]
    return any(isinstance(it, ast.Attribute) and it.attr == "dtype" for it in arguments)


def _mends_the_cause(finding: Finding) -> bool:
    edits = finding.fix.edits if finding.fix and finding.operand else ()
    return any(edit.target.contains(finding.span) for edit in edits)


def _without_echoes(facts: Sequence[Sequence[Fact]]) -> list[Fact]:
    """A module that is left on the CPU makes strays of what it computes, and its move cures those.

    Should one remain, the next run shows it.
    """
    every = [fact for some in facts for fact in some]
    built = [
        (fact, first.site.span)
        for fact in every
        if isinstance(fact, Clash) and fact.stray.trail
        if (first := fact.stray.trail.history()[0]).event == "built"
    ]
    called = {span for clash, span in built if clash.stray.known.kind == "module"}
    echoes = {id(clash) for clash, span in built if span in called and _is_computed(clash)}
    return [fact for fact in every if id(fact) not in echoes]


def _is_computed(clash: Clash) -> bool:
    return clash.stray.known.kind == "tensor" and not clash.stray.known.parameter


def _unplaced(fault: Json) -> Problem:
    frame = fault["library"] or {"path": os.getcwd(), "position": [None]}
    message = f"devfix cannot read the code of this device error: {fault['error']}"
    return Problem(frame["path"], message, line=frame["position"][0])


def _seen(finding: Finding, error: str, site: Site, operation: str, fatal: bool) -> Seen:
    code = site.code
    failure = (code.path, getattr(site.function, "name", ""), operation, error)
    start, *later = code.line_starts[site.node.lineno - 1 : site.node.lineno + 1]
    line = (code.path, code.text[start : later[0] if later else None].strip())
    finding = replace(finding, basis=PROVED)  # it is no longer a matter of who calls
    return Seen(finding, error, frozenset([failure]), frozenset([line]), fatal)


def _one_for_each_bug(seen: Sequence[Seen]) -> list[Seen]:
    bugs: dict[object, Seen] = {}
    for one in seen:
        finding = one.finding
        # A missing GPU that no literal names is one bug, however often it is asked for.
        key = finding.message if finding.message.startswith(fallbacks.NO_SUCH_GPU) else finding.span
        first = bugs.get(key, one)
        bugs[key] = replace(
            first,
            failures=first.failures | one.failures,
            lines=first.lines | one.lines,
            fatal=first.fatal or one.fatal,
            faults=first.faults | one.faults,
            ranks=first.ranks | one.ranks,
        )
    return sorted(bugs.values(), key=lambda one: one.finding.span)
