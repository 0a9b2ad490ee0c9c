"""What `port` tells the user: the places that need a person, the proof, and the outcome."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import SequenceMatcher

from devfix.display import counted, listed, place, printable, relative
from devfix.port.draft import Draft, Obstacle
from devfix.port.proof import Numbers, Row
from devfix.port.result import Result
from devfix.sources import Source

_NUMBERS: dict[Numbers, str] = {
    "same": "the same",
    "different": "different",
    "other draws": "not compared: other random draws",
    "unsteady": "not compared: two runs of the original differ",
    "not compared": "not compared",
}
_MOST_NAMED = 4


def listing(draft: Draft, obstacles: Sequence[Obstacle], written: bool) -> list[str]:
    places = ((draft.locate(it, written), it.reason) for it in obstacles)
    lines = (f"{place(at.path, at.cell, at.line)}: {printable(why)}" for at, why in places)
    return list(dict.fromkeys(lines))


def table(rows: Sequence[Row]) -> list[str]:
    has_steps = any(row.steps for row in rows)
    compared = "parameters" if has_steps else "output"
    cells = [("machine", "result", "model on", f"{compared} against the original")]
    for row in rows:
        name = f"emulated {row.machine.backend.upper()}" if row.machine.gpus else "no GPU"
        ran = f"ran {counted(row.steps, 'step')}" if row.steps else "ran to its end"
        numbers = _NUMBERS[row.numbers] + " (its own machine)" * row.is_home
        cells.append(
            (name, "failed" if row.failure else ran, "+".join(sorted(row.devices)) or "-", numbers)
        )
    widths = [max(len(row[column]) for row in cells) for column in range(len(cells[0]))]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def outcome(draft: Draft, result: Result, written: bool, script: str | None) -> list[str]:
    changes, lines = draft.changes(), []
    if changes:
        size = counted(sum(_lines_changed(*pair) for pair in changes), "line")
        names = _named([new.path for _, new in changes])
        lines.append(f"{'Ported' if written else 'Would port'} {size} in {names}.")
    elif not result.obstacles:
        lines.append("Nothing to port.")
    if result.withheld:
        lines.append(f"Left {_named(result.withheld)} unchanged, since a port might break it.")
    if places := len(listing(draft, result.obstacles, written)):
        lines.append(f"{counted(places, 'place')} need{'s' * (places == 1)} a person.")
    if result.passed_over:
        lines.append(f"Also CPU-only, and ported if given as a PATH: {_named(result.passed_over)}.")
    if result.could_use_mps:
        lines.append("Code that already picks CUDA or the CPU is left; with --run it gains MPS.")
    return lines + _what_is_proved(result, bool(changes), script)


def _what_is_proved(result: Result, has_changed: bool, script: str | None) -> list[str]:
    if result.proof and script:
        is_partial = any(row.steps for row in result.proof) and has_changed
        rest = " Code that those steps do not reach was read, not run." * is_partial
        return [f"The runs of {_named([script])} were on emulated devices, not real ones.{rest}"]
    if has_changed:
        return [
            "Not proved: nothing was run, so neither that it works on each machine nor that its"
            " numbers stay. --run 'SCRIPT ARG...' tries both."
        ]
    return []


def _named(paths: Sequence[str]) -> str:
    return listed(map(relative, paths), _MOST_NAMED)


def _lines_changed(old: Source, new: Source) -> int:
    return sum(
        max(last - first, new_last - new_first)
        for cell in old.texts
        for tag, first, last, new_first, new_last in SequenceMatcher(
            None, old.lines(cell), new.lines(cell), autojunk=False
        ).get_opcodes()
        if tag != "equal"
    )
