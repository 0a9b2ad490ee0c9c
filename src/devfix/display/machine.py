"""The formats that programs read: `json`, `sarif` and `github`."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from devfix import catalogue
from devfix.display import place, printable, relative
from devfix.engine import Location, Problem, Report
from devfix.sources.discovery import repository

_GITHUB_LEVELS = {"possible": "notice"}
_SARIF_LEVELS = {"possible": "note"}


def as_json(reports: Sequence[Report]) -> str:
    return json.dumps([_finding(report) for report in reports], indent=2) + "\n"


def as_github(reports: Sequence[Report], problems: Sequence[Problem]) -> str:
    """Workflow commands, which GitHub Actions turns into annotations."""
    commands = []
    for report in reports:
        at = report.location
        title = f"devfix ({report.rule})"
        fields: dict[str, object] = {"title": title, "file": _in_repository(at.path)}
        # GitHub counts the lines of a notebook's JSON, so there the message gives the place.
        if at.cell is None:
            fields |= {"line": at.line, "endLine": at.end_line}
        if at.cell is None and at.line == at.end_line:
            fields |= {"col": at.column, "endColumn": at.end_column}
        lines = [f"{place(*at[:4])} {report.message}"]
        lines += [f"{place(*note.location[:3])} {note.message}" for note in report.related]
        commands.append(
            _command(
                _GITHUB_LEVELS.get(report.severity, report.severity),
                fields,
                [*lines, *_remedies(report)],
            )
        )
    for problem in problems:
        fields = {"title": "devfix", "file": _in_repository(problem.path)}
        if problem.line and problem.cell is None:
            fields["line"] = problem.line
        message = f"{place(problem.path, problem.cell, problem.line)}: {problem.message}"
        commands.append(_command("error" if problem.fatal else "notice", fields, [message]))
    return "".join(commands)


def as_sarif(reports: Sequence[Report], problems: Sequence[Problem]) -> str:
    from importlib.metadata import version

    names = sorted({report.rule for report in reports})
    rules = [
        {
            "id": name,
            "shortDescription": {"text": catalogue.summary(name)},
            "fullDescription": {"text": catalogue.explanation(name)},
            "help": {"text": catalogue.description(name), "markdown": catalogue.description(name)},
        }
        for name in names
    ]
    notifications = [
        {
            "level": "error" if problem.fatal else "note",
            "message": _message(f"{place(problem.path, *problem[2:4])}: {problem.message}"),
            "locations": [{"physicalLocation": {"artifactLocation": _artifact(problem.path)}}],
        }
        for problem in problems
    ]
    run = {
        "tool": {"driver": {"name": "devfix", "version": version("devfix"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "invocations": [
            {
                "executionSuccessful": not any(problem.fatal for problem in problems),
                "toolExecutionNotifications": notifications,
            }
        ],
        "results": [
            _result(report, names.index(report.rule), fingerprint)
            for report, fingerprint in zip(reports, _fingerprints(reports), strict=True)
        ],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _finding(report: Report) -> dict[str, Any]:
    fix, proof = report.fix, report.proof
    return {
        "rule": report.rule,
        "severity": report.severity,
        "guesses": list(report.guesses),
        "message": report.message,
        **_fields(report.location),
        "related": [{**_fields(note.location), "message": note.message} for note in report.related],
        "advice": report.advice,
        "fixed": report.fixed,
        "fix": None
        if fix is None
        else {
            "title": fix.title,
            "safety": fix.safety,
            "risk": fix.risk,
            "applied": fix.applied,
            "partial": fix.partial,
            "withheld": fix.withheld,
        },
        "proof": None
        if proof is None
        else {
            "status": proof.status,
            "cuda": proof.cuda,
            "backend": proof.backend,
            "reason": proof.reason,
            "before": proof.before,
            "after": proof.after,
            "before_result": proof.before_result,
            "after_result": proof.after_result,
            "by_assertion": proof.by_assertion,
            "stand_in_fails": proof.stand_in_fails,
        },
    }


def _fields(location: Location) -> dict[str, Any]:
    return location._replace(path=relative(location.path))._asdict()


def _remedies(report: Report) -> list[str]:
    fix = [f"fix: {report.fix.title}"] if report.fix else []
    return fix + ([f"help: {report.advice}"] if report.advice else [])


def _command(level: str, fields: dict[str, object], lines: list[str]) -> str:
    def escaped(text: str, special: str) -> str:
        return re.sub(special, lambda match: f"%{ord(match[0]):02X}", text)

    properties = (f"{key}={escaped(printable(str(it)), '[%:,]')}" for key, it in fields.items())
    message = escaped("\n".join(map(printable, lines)), r"[%\r\n]")
    return f"::{level} {','.join(properties)}::{message}\n"


def _fingerprints(reports: Sequence[Report]) -> Iterator[str]:
    """Without line numbers, so that an alert stays the same one when code is added above it."""
    seen: Counter[str] = Counter()
    for report in reports:
        what = [report.rule, _in_repository(report.location.path), *report.line_text.split()]
        digest = hashlib.sha256(json.dumps(what).encode()).hexdigest()[:32]
        seen[digest] += 1
        yield f"{digest}:{seen[digest]}"


def _result(report: Report, rule_index: int, fingerprint: str) -> dict[str, Any]:
    at = report.location
    cell = f"Cell {at.cell}, line {at.line}: " if at.cell else ""
    return {
        "ruleId": report.rule,
        "ruleIndex": rule_index,
        "level": _SARIF_LEVELS.get(report.severity, report.severity),
        "message": _message("\n".join([cell + report.message, *_remedies(report)])),
        "locations": [_location(at)],
        "partialFingerprints": {"devfix/v1": fingerprint},
        "relatedLocations": [
            {"id": number, **_location(note.location), "message": _message(note.message)}
            for number, note in enumerate(report.related, 1)
        ],
    }


def _message(text: str) -> dict[str, str]:
    """SARIF reads `[text](target)` as a link, and `{0}` as a placeholder."""
    if "](" in text:
        text = re.sub(r"[\\\[\]]", r"\\\g<0>", text)
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", text)}


def _location(at: Location) -> dict[str, Any]:
    region = {
        "startLine": at.line,
        "startColumn": at.column,
        "endLine": at.end_line,
        "endColumn": at.end_column,
    }
    artifact = {"artifactLocation": _artifact(at.path)}
    if at.cell is None:
        return {"physicalLocation": {**artifact, "region": region}}
    # A region counts the file's own lines, and a cell's are not those.
    return {
        "physicalLocation": {**artifact, "region": {"startLine": 1}},
        "properties": {"cell": at.cell, **region},
    }


def _artifact(path: str) -> dict[str, str]:
    shown = _in_repository(path)
    return {"uri": Path(path).as_uri() if os.path.isabs(shown) else quote(os.fsencode(shown))}


def _in_repository(path: str) -> str:
    """GitHub looks for a file from the root of the checkout, whatever the working folder."""
    folder, name = os.path.split(path)
    # The working folder is known without its links, and a path may be given through one.
    return relative(os.path.join(os.path.realpath(folder), name), repository(os.getcwd()))
