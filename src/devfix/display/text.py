"""The `full` and `concise` formats, and the snippets of a proof."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator

from devfix.data.findings import Proof
from devfix.display import Paint, place, printable
from devfix.engine import Report
from devfix.engine.reports import FixReport

# A longer line is cut down to the part around the finding.
_WIDTH = 160
_DIFF_STYLES = {"-": "bad", "+": "good", " ": "faint"}


def concise(report: Report, paint: Paint) -> str:
    fix, proof = report.fix, report.proof
    remarks = [_outcome_of(fix)] if fix and fix.applied else []
    if proof:
        remarks.append(verdict(proof))
    if fix and fix.withheld and not (proof and proof.status == "refuted"):
        remarks.append(fix.withheld if report.fixed else f"not fixed: {fix.withheld}")
    tail = printable(f" ({'; '.join(remarks)})") if remarks else ""
    return f"{_headline(report, paint)}{paint(tail, 'faint')}\n"


def full(report: Report, paint: Paint, snippets: bool = False, diff: bool = False) -> str:
    number = str(report.location.line)
    indent = " " * (len(number) + 1)
    before, marked, after = _excerpt(report)
    carets = f"{'^' * max(_width(marked), 1)} {printable(report.label)}".rstrip()
    lines = [
        _headline(report, paint),
        paint(f"{indent}|", "margin"),
        f"{paint(f'{number} |', 'margin')} {before}{marked}{after}".rstrip(),
        f"{paint(f'{indent}|', 'margin')} {' ' * _width(before)}{paint(carets, report.severity)}",
    ]
    for remark, *rest in _remarks(report, paint, snippets, diff):
        lines.append(f"{indent}{paint('=', 'margin')} {remark}")
        lines += [f"{indent}    {line}".rstrip() for line in rest]
    return "\n".join(lines) + "\n\n"


def outcome(proof: Proof) -> str:
    """What a proof showed, in a sentence."""
    if proof.status != "verified":
        return f"{verdict(proof)}: {proof.reason}"
    failure = _clipped((proof.before_result or "").strip().split("\n")[0], 100)
    before = "fails the rule's assertion" if proof.by_assertion else f'raises "{failure}"'
    stand_in = " (the failing call is a stand-in)" if proof.stand_in_fails else ""
    caveat = f"; {proof.reason}" if proof.reason else ""
    return f"{verdict(proof)}: before {before}{stand_in}, after runs{caveat}"


def verdict(proof: Proof) -> str:
    ran = proof.cuda and proof.status != "unverified"
    return f"{proof.status} on {proof.cuda} {proof.backend.upper()}" if ran else proof.status


def _outcome_of(fix: FixReport) -> str:
    if fix.partial:
        return "partly fixed" if fix.applied else "partial fix"
    return "fixed" if fix.applied else "fix"


def _headline(report: Report, paint: Paint) -> str:
    where = paint(place(*report.location[:4]), "strong")
    kind = paint(f"{report.severity}[{report.rule}]", report.severity)
    return f"{where} {kind} {printable(report.message)}"


def _remarks(report: Report, paint: Paint, snippets: bool, diff: bool) -> Iterator[list[str]]:
    """Each is a line, and the lines to set under it."""
    notes = (f"{place(*note.location[:3])} {printable(note.message)}" for note in report.related)
    yield from ([line] for line in dict.fromkeys(notes))
    if fix := report.fix:
        kind = _outcome_of(fix)
        unsafe = " (unsafe)" if fix.safety == "unsafe" else ""
        code = (
            paint(printable(_clipped(line, _WIDTH)), _DIFF_STYLES[line[0]] if diff else "good")
            for line in (fix.diff if diff else fix.lines)
        )
        yield [f"{kind}{unsafe}: {printable(fix.title)}", *code]
        if fix.risk:
            yield [f"unsafe because {printable(fix.risk)}"]
    if report.advice:
        yield [f"help: {printable(report.advice)}"]
    if proof := report.proof:
        for name, snippet, result in (
            ("before", proof.before, proof.before_result),
            ("after", proof.after, proof.after_result),
        ):
            if snippets and snippet:
                ending = (f"-> {line}" for line in (result or "did not run").splitlines())
                results = (paint(printable(line), "faint") for line in ending)
                yield [f"{name}:", *map(printable, snippet.splitlines()), *results]
        style = {"verified": "good", "refuted": "bad", "unverified": "warning"}[proof.status]
        yield [paint(printable(outcome(proof)), style)]
    if fix and fix.withheld:
        yield [printable(fix.withheld if report.fixed else f"not fixed: {fix.withheld}")]


def _excerpt(report: Report) -> tuple[str, str, str]:
    """The finding's first line: before the span, in it, and after it."""
    text, location = report.line_text, report.location
    start = location.column - 1
    end = location.end_column - 1 if location.end_line == location.line else len(text)
    before, marked, after = text[:start], text[start:end], text[end:]
    if len(text) > _WIDTH:
        part = _WIDTH // 3
        before = _clipped(before[::-1], part)[::-1]
        marked, after = _clipped(marked, part), _clipped(after, part)
    before, marked, after = (
        printable(part.replace("\t", "    ").replace("\f", "")) for part in (before, marked, after)
    )
    return before, marked, after


def _clipped(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def _width(text: str) -> int:
    """In terminal columns."""
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else not unicodedata.combining(char)
        for char in text
    )
