"""What the engine hands back: findings and problems, placed as the author sees them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from devfix.data.findings import Fix, Proof, Safety
from devfix.data.grades import Severity


class Location(NamedTuple):
    """A range in a file as it was read. All count from 1; in a notebook, within `cell`."""

    path: str
    cell: int | None
    line: int
    column: int
    end_line: int
    end_column: int


class Note(NamedTuple):
    """Another end of a finding's trail."""

    location: Location
    message: str


class FixReport(NamedTuple):
    title: str
    safety: Safety
    # Whether it is in the written file, or in the text that was handed back.
    applied: bool = False
    # Why it was left out of the result.
    withheld: str | None = None
    # The lines that it changes or adds, as they are after it.
    lines: tuple[str, ...] = ()
    # How an unsafe fix could change a run that works today.
    risk: str | None = None
    # It is in the result, but a use of the same value still fails, so the finding remains.
    partial: bool = False
    # The whole lines that it takes out and puts in, each marked as in a patch.
    diff: tuple[str, ...] = ()

    @classmethod
    def of(cls, fix: Fix) -> FixReport:
        return cls(fix.title, fix.safety, risk=fix.risk)


@dataclass(frozen=True, slots=True)
class Report:
    """One finding, and what became of it."""

    rule: str
    severity: Severity
    message: str
    location: Location
    # The first line of the location, and a few words to print under it.
    line_text: str = ""
    label: str = ""
    related: tuple[Note, ...] = ()
    # What to do, where no fix is right.
    advice: str | None = None
    fix: FixReport | None = None
    proof: Proof | None = None
    # The finding is gone from the result: through its own fix, or through another's.
    fixed: bool = False
    # The ids of the guesses that it rests on; an error has none.
    guesses: tuple[str, ...] = ()
    within: str = field(default="", repr=False)


class Problem(NamedTuple):
    """Why a file, or a part of one, could not be read, parsed or written."""

    path: str
    message: str
    cell: int | None = None
    line: int | None = None
    # False for a mere remark, such as a notebook cell that was passed over.
    fatal: bool = True
