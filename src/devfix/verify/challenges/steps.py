"""One way through the statements that use a value which the rewrite changes."""

from __future__ import annotations

import ast
from dataclasses import dataclass, replace
from typing import Literal

from devfix.verify.source.route import Visit

Action = Literal[
    "route",  # a statement of the bug's own snippet
    "run",  # another statement
    "look",  # a statement that is not run: only what it is given is evaluated
    "define",  # a statement, with its blocks, that gives a name the value it really has
    "clash",  # only the operation at which the bug shows again
    "owner",  # an operation on a whole module
]


@dataclass(frozen=True)
class Step:
    action: Action
    # In the rewritten code.
    visit: Visit
    # The dotted names whose values the rewrite has changed by now.
    moved: frozenset[str] = frozenset()
    # Those that it has not changed, and that may have shared their memory.
    sources: frozenset[str] = frozenset()
    # Sources that a caller or another function holds too.
    held: frozenset[str] = frozenset()
    # What becomes of all the values that a "look" names, if the statement itself does not tell.
    fate: str | None = None
    # The fate is that of all that is moved, whether or not the statement names it.
    everything: bool = False
    # For "owner", the call, and the statement that registers the buffer.
    call: ast.Call | None = None
    registration: Visit | None = None


@dataclass(frozen=True)
class Path:
    steps: tuple[Step, ...] = ()
    moved: frozenset[str] = frozenset()
    sources: frozenset[str] = frozenset()
    # Names whose values came from a moved one through code that is not run.
    clouded: frozenset[str] = frozenset()
    # The index in the route of the last of its statements that was taken.
    at: int = -1
    # The tests that were passed, by their text, each with the way that it went.
    decided: frozenset[tuple[str, bool]] = frozenset()
    # A moved value or a source has been changed in place.
    updated: bool = False
    # It includes an operation that the bug breaks.
    fails: bool = False

    def then(self, step: Step) -> Path:
        return replace(self, steps=(*self.steps, step))

    @property
    def tracked(self) -> frozenset[str]:
        return self.moved | self.sources | self.clouded

    def forgetting(self, names: set[str]) -> Path:
        """After an assignment to `names`."""

        def rest(paths: frozenset[str]) -> frozenset[str]:
            return frozenset(it for it in paths if not any(is_within(it, n) for n in names))

        return replace(
            self, moved=rest(self.moved), sources=rest(self.sources), clouded=rest(self.clouded)
        )


def is_within(path: str, holder: str) -> bool:
    return path == holder or path.startswith(holder + ".")


def most_telling(paths: list[Path], most: int) -> list[Path]:
    """A few of the paths, with as many of the statements as they can have between them.

    The shortest that avoids the failure is among them, since it is the likeliest to have worked.
    """
    left = list(dict.fromkeys(paths))
    if len(left) <= most:
        return left

    def marks(path: Path) -> set[object]:
        statements = {(step.visit.statement, path.fails) for step in path.steps}
        return {*statements, (path.at, path.moved)}

    kept = [min(left, key=lambda path: (path.fails, not path.moved, len(path.steps)))]
    covered = marks(kept[0])
    while len(kept) < most:
        best = max(left, key=lambda path: len(marks(path) - covered))
        if marks(best) <= covered:
            break
        kept.append(best)
        covered |= marks(best)
    return kept
