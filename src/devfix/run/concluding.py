"""From a run's events to findings. Every device error gives one, whether or not a rule takes it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from devfix.code import Code, Span
from devfix.engine import Problem, Workspace
from devfix.facts import Site
from devfix.findings import Finding, Related
from devfix.rules import review
from devfix.run.launching import Outcome
from devfix.run.sites import Json, Sites
from devfix.run.trails import Trails
from devfix.run.translating import Translator
from devfix.sources.discovery import repository

# The name of a finding that is of no rule's kind.
DEVICE_ERROR = "device-error"

# For a fault whose cause a run cannot see, the rules under which flow may have found it.
# The first names the finding if flow has not.
_CAUSES = {
    "fork": ("cuda-in-dataloader",),
    "pinning": ("cuda-in-dataloader",),
    "numpy": ("cuda-to-numpy",),
    "argument": ("cpu-only-argument",),
    "generator": ("generator-mismatch",),
    "legacy": ("legacy-constructor",),
    "replicate": ("dataparallel-misuse", "dataparallel-checkpoint"),
    "checkpoint": ("load-without-map-location",),
    "missing": (
        "wrong-gpu-index",
        "hardcoded-cuda",
        "bad-device-expression",
        "dataparallel-checkpoint",
    ),
}
_NOT_TENSORS = r"list|tuple|dict|numpy\.ndarray|Adam\w*|SGD|RMSprop"
# Errors that Python or torch's own code raises. They end the run, since nothing can be moved.
_FATAL = {
    r"device type at start of device string|Invalid device string": "bad-device-expression",
    rf"'({_NOT_TENSORS})' object has no attribute '(to|cuda|cpu)'": "move-on-non-tensor",
    r"'DataParallel' object has no attribute": "dataparallel-misuse",
    r"(Missing|Unexpected) key\(s\) in state_dict: \"module\.": "dataparallel-checkpoint",
    r"AssertionError: Invalid device id": "wrong-gpu-index",
    r"cannot assign 'torch\.cuda\.\w+' as parameter": "non-leaf-after-move",
}
# These have other causes too, so they count only where flow sees the device bug.
_FATAL_IF_SEEN = {r"can't optimize a non-leaf Tensor": "non-leaf-after-move"}
_DONE_THERE = {
    "made": "makes",
    "built": "builds",
    "batch": "loads",
    "loaded": "loads",
    "moved": "moves",
}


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


class RunWorkspace(Workspace):
    def wants(self, finding: Finding) -> bool:
        return finding.rule == DEVICE_ERROR or super().wants(finding)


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
    if isinstance(value, dict) and "scope" in value:
        yield value
    elif isinstance(value, dict):
        yield from _frames([item for key, item in value.items() if key != "library"])
    elif isinstance(value, list):
        for item in value:
            yield from _frames(item)


def conclude(outcome: Outcome, workspace: Workspace, codes: Mapping[str, Code]) -> list[Seen]:
    sites = Sites(codes)
    files = set(user_files(outcome))
    pinned = (sites.of([{**e, "scope": {}}]) for e in outcome.of("pinned") if e["path"] in files)
    trails = Trails(sites, {site.span for site in pinned if site})
    translator = Translator(sites, trails)
    ended_by = outcome.crash["faults"] if outcome.crash else ()
    seen: dict[object, Seen] = {}

    def note(finding: Finding, error: str, site: Site, operation: str, fatal: bool) -> None:
        path = site.code.path
        failure = (path, getattr(site.function, "name", ""), operation, error)
        line = site.code.text[site.code.line_starts[site.node.lineno - 1] :].splitlines()[0]
        old = seen.get(key := _bug(finding, error)) or Seen(
            finding, error, frozenset(), frozenset(), fatal
        )
        seen[key] = replace(
            old,
            failures=old.failures | {failure},
            lines=old.lines | {(path, line.strip())},
            fatal=old.fatal or fatal,
        )

    for fault in outcome.faults:
        site = sites.of(fault["stack"], fault["operation"])
        findings = _explained(fault, site, translator, workspace) if site else []
        site = site or sites.of([fault["library"]] if fault["library"] else [])
        if site is None:
            workspace.complain(
                Problem(os.getcwd(), f"a device error outside any file: {fault['error']}")
            )
            continue
        for finding in findings or [_unexplained(fault, site, trails)]:
            note(finding, fault["error"], site, fault["operation"], fault["id"] in ended_by)
    if outcome.crash and not ended_by and (site := sites.of(outcome.crash["stack"])):
        for finding in _from_crash(outcome.crash, site, workspace):
            note(finding, outcome.crash["error"], site, "", True)
    return sorted(seen.values(), key=lambda one: one.finding.span)


def _bug(finding: Finding, error: str) -> object:
    """A missing GPU that no literal names is one bug, however often it is asked for."""
    if finding.fix is None and finding.rule in ("hardcoded-cuda", "wrong-gpu-index"):
        return finding.rule, finding.message
    return finding.rule, finding.span


def _explained(
    fault: Json, site: Site, translator: Translator, workspace: Workspace
) -> list[Finding]:
    found = review(translator.facts(fault, site))
    # Where a device's name comes from, and what a file holds, only flow can tell.
    if fault["kind"] in ("missing", "checkpoint") or not any(finding.fix for finding in found):
        return _found_by_flow(_CAUSES.get(fault["kind"], ()), site, workspace) or found
    return found


def _found_by_flow(rules: Sequence[str], site: Site, workspace: Workspace) -> list[Finding]:
    """What `check` finds, under one of these rules, on the way to a failure that did happen."""
    if not rules:
        return []
    statements = [call.code.span(_head(call)) for call in site.stack()]
    for statement in statements:
        found = [
            replace(finding, severity="error")
            for finding in workspace.all_findings()
            if finding.rule in rules and any(map(statement.contains, _spans(finding)))
        ]
        if found:
            return found
    return []


def _head(site: Site) -> Any:
    """The statement, but for the body of a compound one."""
    return site.node if hasattr(site.statement, "body") else site.statement


def _spans(finding: Finding) -> Iterator[Span]:
    yield finding.span
    yield from (related.span for related in finding.related)
    yield from (stop.span for stop in (finding.fix.witness.stops if finding.fix else ()))


def _unexplained(fault: Json, site: Site, trails: Trails) -> Finding:
    rule = _CAUSES.get(fault["kind"], (DEVICE_ERROR,))[0]
    message = _message(fault["error"])
    if fault["kind"] == "missing":
        rule = rule if fault["gpus"] else "hardcoded-cuda"
        message = f"cuda:{fault['place']} is asked for, and is not there: {message}"
    related = []
    for operand in (*fault["strays"], fault["partner"]):
        if fault["stack"] and operand and (trail := trails.of(operand, site)):
            first, place = trail.history()[0], operand["known"].get("place")
            where = (
                "the CPU" if place == -1 else "another device" if place is None else f"cuda:{place}"
            )
            related.append(
                Related(
                    first.site.span,
                    f"{_DONE_THERE.get(first.event, 'holds')} the operand that is on {where}",
                )
            )
    rule = rule if fault["stack"] else DEVICE_ERROR
    label = f"`{fault['operation']}` fails here" if fault["operation"] else "fails here"
    return Finding(
        rule, "error", message, site.span, fault["gpus"], label, tuple(dict.fromkeys(related))
    )


def _from_crash(crash: Json, site: Site, workspace: Workspace) -> list[Finding]:
    for pattern, rule in {**_FATAL, **_FATAL_IF_SEEN}.items():
        if re.search(pattern, crash["error"]):
            plain = Finding(
                rule, "error", _message(crash["error"]), site.span, crash["gpus"], "fails here"
            )
            return _found_by_flow((rule,), site, workspace) or (
                [plain] if pattern in _FATAL else []
            )
    return []


def _message(error: str) -> str:
    return " ".join(error.partition(": ")[2].split())[:300]
