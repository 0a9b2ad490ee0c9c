"""Whether two runs of a program gave the same results."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from textwrap import shorten
from typing import Literal, NamedTuple

from devfix.cuda.trace.stacks import Json
from devfix.run.launching import Outcome

# Which printed words a fix may rightly change: none; those that can tell where a tensor is; or,
# where the program's choice of device is the bug, all but the fractions.
Leeway = Literal["none", "places", "labels"]

_ROUNDING, _ROUNDING_IN_AUTOCAST = 1e-5, 2e-2
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_UNIT = r"[mnuµ]?s|secs?|seconds?|mins?|minutes?|h|hours?|fps|[kmg]i?b|\w+/s(?:ec)?|s/\w+"
_MEASURE = r"time|elapsed|took|duration|eta|speed|throughput|latency|pid"
# What differs between runs, or between devices, and is no result.
_INCIDENTAL = re.compile(
    "|".join(
        (
            r"device\(type='\w+'(?:, index=\d+)?\)",
            r"\b(?:device=)?'?(?:cuda|mps|cpu|gpu)s?\b(?:[:= ]+-?\d+\b(?!\.\d))?'?",
            r"grad_fn=<\w+>|requires_grad=True",
            r"\b0x[0-9a-f]+",
            r"devfix-\w+\S*",
            r"\.py\W+(?:line )?\d+",
            r"\d{4}[-/]\d\d[-/]\d\dT?|\d+:\d\d(?::\d\d)?(?:[.,]\d+)?",
            rf"(?<![\w.]){_NUMBER} ?(?:{_UNIT})(?![\w=:])",
            rf"(?<![a-z])(?:{_MEASURE})(?: ?\(\w+\))?['\":= ]+{_NUMBER}",
        )
    ),
    re.IGNORECASE,
)
_WORD = re.compile(rf"{_NUMBER}|[^\W\d]+", re.IGNORECASE)
_PLACES = frozenset({"True", "False", "-1", "0", "1"})


class Difference(NamedTuple):
    # Equal for the same result of any two runs.
    where: tuple[object, ...]
    reason: str
    # It has so many digits that two runs would not agree on it by chance.
    telling: bool = False


@dataclass(frozen=True)
class Comparison:
    steps: list[Difference]
    output: list[Difference]
    # Why some of the results say nothing.
    gap: str | None

    @property
    def differences(self) -> list[Difference]:
        return [*self.steps, *self.output]

    def beyond(self, noise: Comparison) -> Difference | None:
        """The first difference that is not like those between two runs of one text."""
        if not noise.differences:
            return next(iter(self.differences), None)
        if noise.steps:
            return None
        unsteady = {difference.where for difference in noise.output}
        # Where the amount of output varies, no word of it has a fixed position.
        output = [] if ("length",) in unsteady else self.output
        steady = (it for it in output if it.telling and it.where not in unsteady)
        return next(iter(self.steps), None) or next(steady, None)


class _Word(NamedTuple):
    text: str
    line: Json


class _Comparer:
    def __init__(self, meant: Outcome, got: Outcome, leeway: Leeway, moved: bool) -> None:
        self._runs = meant, got
        self._leeway, self._moved = leeway, moved
        # Autocast lowers the precision of what is on a GPU, and a fix changes what is.
        mixed = moved and bool(got.of("autocast"))
        self._rounding = _ROUNDING_IN_AUTOCAST if mixed else _ROUNDING
        # A run that failed gave only the first of its results.
        self._whole = not (meant.crash or got.crash)
        self._gap: str | None = None

    def compare(self) -> Comparison:
        steps = list(self._steps())
        output = [] if self._gap else list(self._output())
        return Comparison(steps, output, self._gap)

    def _draws_apart(self, meant: Json, got: Json) -> bool:
        if self._moved and meant["draws"] != got["draws"]:
            self._gap = "random draws have moved to a GPU, which has its own generator"
            return True
        return False

    def _steps(self) -> Iterator[Difference]:
        meant, got = ({(e["process"], e["step"]): e for e in r.of("stepped")} for r in self._runs)
        rounded = False
        for key in sorted(meant.keys() | got.keys()):
            if key not in meant or key not in got:
                if self._whole:
                    yield Difference(key, "the number of optimizer steps changed")
                    return
                continue
            distance = _distance(meant[key]["sums"], got[key]["sums"])
            if distance <= self._rounding:
                rounded = rounded or distance > 0
                continue
            if self._draws_apart(meant[key], got[key]):
                return
            if rounded and distance < 1000 * self._rounding:
                self._gap = f"by optimizer step {key[1]} rounding errors had grown too large"
            else:
                yield Difference(key, f"the parameters differed after optimizer step {key[1]}")
            return

    def _output(self) -> Iterator[Difference]:
        meant, got = (list(self._words(run)) for run in self._runs)
        for index, (old, new) in enumerate(zip_longest(meant, got)):
            if old is None or new is None:
                if self._whole:
                    does = "no longer printed" if old else "also printed"
                    yield Difference(("length",), f"it {does} {_quoted(old or new)}")
                return
            if not _agree(old.text, new.text, 10 * self._rounding):
                if self._draws_apart(old.line, new.line):
                    return
                reason = f"it printed {_quoted(new)} in place of {_quoted(old)}"
                yield Difference(
                    (index,), reason, len(re.findall(r"\d", old.text.lstrip("-0."))) > 2
                )

    def _words(self, run: Outcome) -> Iterator[_Word]:
        for line in sorted(run.of("printed"), key=lambda it: it.get("rank", 0)):
            for text in _WORD.findall(_INCIDENTAL.sub(" ", line["text"])):
                if self._leeway == "places" and text in _PLACES:
                    yield _Word("", line)
                elif self._leeway != "labels" or "." in text.rstrip("."):
                    yield _Word(text, line)


def compare(
    meant: Outcome, got: Outcome, leeway: Leeway = "none", moved: bool = False
) -> Comparison:
    """With `moved`, work may rightly have moved to a GPU, which draws and rounds in its own way."""
    return _Comparer(meant, got, leeway, moved).compare()


def _distance(meant: list[list[float]], got: list[list[float]]) -> float:
    """The largest change of a parameter, as a share of its size."""
    if len(meant) != len(got):
        return math.inf
    changes = (
        abs(old - new) / max(olds[1], news[1], 1e-30)
        for olds, news in zip(meant, got, strict=True)
        for old, new in zip(olds, news, strict=True)
        if repr(old) != repr(new)
    )
    return max((math.inf if math.isnan(change) else change for change in changes), default=0.0)


def _agree(old: str, new: str, tolerance: float) -> bool:
    if old == new:
        return True
    try:
        one, other = float(old), float(new)
    except ValueError:
        return False
    if "." not in old + new and "e" not in (old + new).lower():
        return one == other
    # The least of changes can tip the last digit, but one of few digits is worth too much.
    digits = max(len(text.partition(".")[2]) if "e" not in text else 0 for text in (old, new))
    last_digit = 1.5 * 10.0**-digits if digits > 2 else 0.0
    return math.isclose(one, other, rel_tol=tolerance, abs_tol=max(last_digit, 1e-7))


def _quoted(word: _Word) -> str:
    text = word.line["text"].strip()
    start = max(0, text.find(word.text) - 30) if len(text) > 70 else 0
    return f"`{shorten(text[start : start + 200], 70, placeholder=' ...')}`"
