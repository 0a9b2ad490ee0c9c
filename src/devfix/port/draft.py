"""The ported text, as it grows in memory pass by pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from devfix import rewrite
from devfix.analysis.index.file import File
from devfix.analysis.index.project import Project
from devfix.data.code import Span
from devfix.data.edits import Edit, Patch
from devfix.engine import Location, Workspace
from devfix.engine.drafts import Withheld, by_path, patched
from devfix.engine.store import Codes
from devfix.sources import Source
from devfix.suppression import directives, silences

# Edits that are made together or not at all.
Change = tuple[Edit, ...]

# A comment that silences this rule also keeps `port` from a line.
_RULE = "hardcoded-cuda"
_MOST_PASSES = 12


class Obstacle(NamedTuple):
    """A place that needs a person. Its span is in the text as it was read."""

    span: Span
    reason: str


class State(NamedTuple):
    drafts: dict[str, Source]
    passes: tuple[dict[str, list[Patch]], ...] = ()


class Draft:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.restore(State({}))

    def restore(self, state: State) -> None:
        self.state = state
        self.workspace.draft(state.drafts)
        self.project = Project(self.workspace.store.load)

    def files(self, paths: Iterable[str]) -> list[File]:
        return [file for path in paths if (file := self.project.file(path))]

    def obstacle(self, span: Span, reason: str) -> Obstacle:
        """For a span of the current text."""
        path, start, end = span
        for patches in reversed(self.state.passes):
            start, end = (rewrite.unshift(at, patches.get(path, ())) for at in (start, end))
        return Obstacle(Span(path, start, end), reason)

    def locate(self, obstacle: Obstacle, written: bool) -> Location:
        """Where the user will find it: in the new text if that is `written`."""
        path, start, _ = obstacle.span
        for patches in self.state.passes if written else ():
            start = rewrite.shift(start, patches.get(path, ()))
        store = self.workspace.store
        at = (store.current if written else store.original)(path).locate(start)
        return Location(path, at.cell, at.line, at.column, at.line, at.column)

    def changes(self) -> list[tuple[Source, Source]]:
        pairs = ((self.workspace.store.original(p), new) for p, new in self.state.drafts.items())
        return sorted((it for it in pairs if it[0].texts != it[1].texts), key=lambda it: it[0].path)

    def is_silenced(self, span: Span) -> bool:
        return silences(directives(self.workspace.store.current(span.path)), _RULE, span)

    def apply(self, changes: Iterable[Change]) -> list[Obstacle]:
        """Make one pass. A change that overlaps an earlier one is left for a later pass.

        Gives the changes that cannot be made.
        """
        codes, taken, refused = Codes(self.workspace.store), list[list[Patch]](), []
        for change in dict.fromkeys(changes):
            try:
                if not all(self.workspace.files.get(edit.target.path) for edit in change):
                    raise Withheld("this file is outside the paths given")
                patches = rewrite.patches_for(change, codes)
                patched(self.workspace, patches)
            except (Withheld, rewrite.RewriteError) as error:
                refused.append(self.obstacle(change[0].target, f"cannot be rewritten: {error}"))
                continue
            if patches and not any(rewrite.overlap(patches, other) for other in taken):
                taken.append(patches)
        if every := [patch for patches in taken for patch in patches]:
            drafts = self.state.drafts | patched(self.workspace, every)
            self.restore(State(drafts, (*self.state.passes, by_path(every))))
        return refused

    def settle(self, plan: Callable[[], Iterable[Change]]) -> list[Obstacle]:
        """Plan and apply until nothing changes."""
        refused: list[Obstacle] = []
        for _ in range(_MOST_PASSES):
            before = self.state
            refused = self.apply(plan())
            if self.state is before:
                break
        return refused
