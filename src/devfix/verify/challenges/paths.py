"""One way through the statements that use a value which the rewrite changes."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, replace
from typing import Literal

from devfix.verify.source.visits import Visit

Action = Literal[
    "route",  # a statement of the bug's own snippet
    "run",  # another statement
    "observe",  # a statement that is not run: only what it is given is evaluated
    "define",  # a statement, with its blocks, that gives a name the value it really has
    "clash",  # only the operation at which the bug shows again
    "module",  # an operation on a whole module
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
    # What becomes of all the values that a "observe" names, if the statement itself does not tell.
    destination: str | None = None
    # All that is moved goes to the destination, whether or not the statement names it.
    exposes_all: bool = False
    # For "module", the call, and the statement that registers the buffer.
    call: ast.Call | None = None
    registration: Visit | None = None


@dataclass(frozen=True)
class Path:
    """The steps so far, and the state after them. `moved` and `sources` are as in `Step`."""

    steps: tuple[Step, ...] = ()
    moved: frozenset[str] = frozenset()
    sources: frozenset[str] = frozenset()
    # Names whose values came from a moved one through code that is not run.
    derived_unseen: frozenset[str] = frozenset()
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
        return self.moved | self.sources | self.derived_unseen

    def forgetting(self, names: set[str]) -> Path:
        """After an assignment to `names`."""

        def rest(paths: frozenset[str]) -> frozenset[str]:
            return frozenset(it for it in paths if not any(is_within(it, n) for n in names))

        return replace(
            self,
            moved=rest(self.moved),
            sources=rest(self.sources),
            derived_unseen=rest(self.derived_unseen),
        )


def is_within(path: str, holder: str) -> bool:
    return path == holder or path.startswith(holder + ".")


def representative(paths: list[Path], most: int) -> list[Path]:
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


_ABOUT_MACHINE = re.compile("cuda|gpu|cpu|device|mps", re.IGNORECASE)


def is_about_machine(path: Path) -> bool:
    """Whether the path passes a test that goes only one way on some machine."""
    return any(_ABOUT_MACHINE.search(text) for text, _ in path.decided)


def parse_path(path: str) -> ast.expr:
    return ast.parse(path, mode="eval").body
