"""The search for stand-ins with which the user's statements run on the baseline."""

from __future__ import annotations

import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, zip_longest
from types import CodeType

import torch

from .machines import FILE_NAME, Machines, Outcome, execute, fresh_names
from .protocol import Job

Choice = tuple[int, ...]

_TRIES = 600
# How many errors that differ only in their numbers are each worth going on from.
_MOST_ALIKE = 2
_PATIENCE = 80
_CPU_SECONDS = 3.0
_SHAPES = ("(2,)", "(2, 2, 2)", "(2, 2, 2, 2)", "(1,)", "(3, 3)", "(2, 3, 3)", "(2, 3, 2, 2)")
_FINISHED = 1 << 30


class Search:
    """Hill climbing: change one stand-in of a try that ran furthest."""

    def __init__(
        self, job: Job, machines: Machines, tries: int = _TRIES, start: Sequence[int] | None = None
    ) -> None:
        self._tries = tries
        self._job = job
        self._machines = machines
        self._body = compile(job.baseline, FILE_NAME, "exec")
        self._header = fresh_names()
        self._seen: set[Choice] = set()
        self._furthest = -2
        self._errors: dict[tuple[int, str], set[str]] = {}
        self._deadline = time.process_time() + _CPU_SECONDS
        # The neighbours yet to try, by how far the try that they come from ran.
        self._frontier: dict[int, deque[Iterator[Choice]]] = {}
        # Choices that leave a tensor empty, and so hide most differences, wait for better ones.
        self._with_empty_tensors: deque[Choice] = deque()
        self._patience = tries
        self._starts = chain([] if start is None else [tuple(start)], self._first_tries())
        self.obstacle = Outcome()

    @property
    def began(self) -> bool:
        """Whether the obstacle lies in the body, and not in the binding of a stand-in."""
        return self._furthest >= 0

    def __iter__(self) -> Iterator[list[int]]:
        with self._machines.baseline():
            exec(self._job.header, self._header)
        while choice := self._next_that_runs():
            yield list(choice[0])

    def _next_that_runs(self) -> tuple[Choice] | None:
        with self._machines.baseline():
            while len(self._seen) < self._tries and time.process_time() < self._deadline:
                if self._with_empty_tensors and len(self._seen) > self._patience:
                    break
                choice = self._untried()
                if choice is None:
                    break
                self._seen.add(choice)
                if self._try(choice):
                    return (choice,)
        return (self._with_empty_tensors.popleft(),) if self._with_empty_tensors else None

    def _untried(self) -> Choice | None:
        for choice in self._starts:
            if choice not in self._seen:
                return choice
        while self._frontier:
            best = max(self._frontier)
            queue = self._frontier[best]
            while queue:
                found = next((near for near in queue[0] if near not in self._seen), None)
                if found is not None:
                    queue.rotate(-1)
                    return found
                queue.popleft()
            del self._frontier[best]
        return None

    def _try(self, choice: Choice) -> bool:
        names = dict(self._header)
        torch.default_generator.manual_seed(0)
        for index, line in enumerate(self._job.bindings(list(choice))):
            if (outcome := execute(_compiled(line), names)).error:
                self._note(choice, outcome, -1, [index])
                return False
        outcome = execute(self._body, names)
        read = [line.lines for line in self._job.stand_ins]
        if outcome.error is None:
            has_empty = any(torch.is_tensor(it) and it.numel() == 0 for it in names.values())
            self._note(choice, outcome, _FINISHED - has_empty, list(range(len(read))))
            if has_empty:
                self._patience = min(self._patience, len(self._seen) + _PATIENCE)
                self._with_empty_tensors.append(choice)
            return not has_empty
        suspects = [index for index, lines in enumerate(read) if outcome.line in lines]
        self._note(choice, outcome, outcome.instruction, suspects)
        return False

    def _note(self, choice: Choice, outcome: Outcome, progress: int, suspects: list[int]) -> None:
        if progress > self._furthest:
            self._furthest, self.obstacle = progress, outcome
        # A try that fails as another did is no new place to go on from.
        alike = self._errors.setdefault((progress, re.sub(r"\b\d+|[, ]", "", str(outcome))), set())
        if len(alike) < _MOST_ALIKE and str(outcome) not in alike:
            alike.add(str(outcome))
            self._frontier.setdefault(progress, deque()).append(self._near(choice, suspects))

    def _near(self, choice: Choice, suspects: list[int]) -> Iterator[Choice]:
        """The choices that differ in one stand-in. Those on the failing line go twice as fast."""
        changes = []
        for index, line in enumerate(self._job.stand_ins):
            pace = 1 if index in suspects else 2
            changes += [
                (rank * pace, index, option) for rank, option in enumerate(_varied(line.sorts))
            ]
        for _, index, option in sorted(changes):
            yield (*choice[:index], option, *choice[index + 1 :])

    def _first_tries(self) -> Iterator[Choice]:
        """The likeliest stand-ins, then the same with all tensors of one shape."""
        sorts = [line.sorts for line in self._job.stand_ins]
        yield tuple(0 for _ in sorts)
        of_layers = [it.partition(" ")[2] for line in sorts for it in line if "module (" in it]
        for shape in dict.fromkeys([*_SHAPES, *of_layers]):
            wanted = [f"{options[0].partition(' ')[0]} {shape}" for options in sorts]
            pairs = zip(sorts, wanted, strict=True)
            yield tuple(options.index(sort) if sort in options else 0 for options, sort in pairs)


def _varied(sorts: list[str]) -> list[int]:
    """The options in an order that reaches each type early, since one of a type tells most."""
    by_type: dict[str, list[int]] = {}
    for index, sort in enumerate(sorts):
        by_type.setdefault(sort.partition(" ")[0], []).append(index)
    likeliest, *rest = by_type.values()
    others = [index for row in zip_longest(*rest) for index in row if index is not None]
    return [index for pair in zip_longest(likeliest, others) for index in pair if index is not None]


@lru_cache(maxsize=4096)
def _compiled(line: str) -> CodeType:
    return compile(line, FILE_NAME, "exec")
