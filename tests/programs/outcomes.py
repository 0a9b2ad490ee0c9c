"""What devfix makes of a sample, through its public API, and how to show that in a message."""

import difflib
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
from program_samples import Sample

import devfix


class Fixed(NamedTuple):
    program: Sample
    changed: bool
    left: tuple[devfix.Report, ...]


@contextmanager
def written(sample):
    with tempfile.TemporaryDirectory() as folder:
        yield sample.write(Path(folder))


def _findings_of(result):
    if result.problems:
        pytest.fail(f"expected no problem, got {result.problems}")
    return result.findings


def wants_possible(sample):
    return sample.grade == "possible"


@cache
def every_finding(sample):
    """Possible ones included."""
    with written(sample) as folder:
        return _findings_of(devfix.check_paths(folder, possible=True))


def findings(sample):
    """What is shown by default, or with `--possible` where the header asks for it."""
    shown = every_finding(sample)
    return tuple(each for each in shown if each.severity != "possible" or wants_possible(sample))


def read_back(sample, folder):
    """What a fix left in the folder. It is checked afresh: `fix` is not taken at its word."""
    files = {name: (folder / name).read_text() for name in sample.files}
    changed = files != sample.files
    program = replace(sample, files=files) if changed else sample
    return Fixed(program, changed, findings(program))


@cache
def fixed(sample, *, unsafe):
    """Unverified, so that the verifier cannot hide a wrong fix."""
    with written(sample) as folder:
        possible = wants_possible(sample)
        _findings_of(devfix.fix_paths(folder, possible=possible, unsafe_fixes=unsafe, verify=False))
        return read_back(sample, folder)


def repaired(sample):
    """The result of `fix`, or of `fix --unsafe-fixes` where plain `fix` leaves a finding."""
    safely = fixed(sample, unsafe=False)
    return fixed(sample, unsafe=True) if safely.left else safely


def repair_of(sample):
    """The word that a header has for what devfix does, or else a description."""
    if not findings(sample):
        return "no finding to repair"
    safely, fully = fixed(sample, unsafe=False), repaired(sample)
    if not fully.changed:
        return "none" if all(each.advice for each in fully.left) else "no change and no advice"
    if fully.left:
        return "a change that leaves a finding"
    if not safely.left:
        return "safe"
    return "a safe change that needs an unsafe one" if safely.changed else "unsafe"


def listed(reports):
    lines = [
        f"\n  {Path(each.location.path).name}:{each.location.line} "
        f"{each.severity}[{each.rule}] {each.message} {each.guesses}"
        f"\n      {each.line_text.strip()}"
        for each in reports
    ]
    return "".join(lines) or "no finding"


def changes(sample, program):
    lines = [
        line
        for name, text in sample.files.items()
        for line in difflib.unified_diff(
            text.splitlines(), program.files[name].splitlines(), name, name, n=1, lineterm=""
        )
    ]
    return "\n".join(lines) or "no file was changed"
