"""What one pass knows of the files that it may change."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable
from functools import cached_property

from devfix.analysis.index.syntax import callee_name, last_name
from devfix.analysis.index.users import imported_files
from devfix.analysis.sightings import Sightings
from devfix.data.code import Span
from devfix.data.known import UNKNOWN, Known
from devfix.libraries import portability
from devfix.port.draft import Draft
from devfix.port.outline import Outline
from devfix.port.settings import Settings

# The files in which a Mac is to use its CPU.
OffMps = frozenset[str]


class Snapshot:
    def __init__(
        self, draft: Draft, paths: Iterable[str], scripts: Collection[str], off_mps: OffMps
    ) -> None:
        self.draft, self.scripts, self.off_mps = draft, scripts, off_mps
        self.outlines = {file.code.path: Outline(file) for file in draft.files(paths)}
        self.settings = Settings(self.outlines.values())
        self._sightings = Sightings()
        self._read: set[str] = set()

    @property
    def changeable(self) -> list[Outline]:
        return [it for path, it in self.outlines.items() if self.draft.workspace.files.get(path)]

    def uses_mps(self, outline: Outline) -> bool:
        return outline.path not in self.off_mps

    def call_at(self, span: Span) -> tuple[Outline, ast.Call] | None:
        outline = self.outlines.get(span.path)
        if outline is None:
            return None
        return next(((outline, it) for it in outline.calls if outline.span(it) == span), None)

    def mentions(self, *words: str) -> bool:
        return any(outline.file.mentions(*words) for outline in self.outlines.values())

    def imports_of(self, outline: Outline) -> set[str]:
        return self._imports[outline]

    @cached_property
    def _imports(self) -> dict[Outline, set[str]]:
        project = self.draft.project
        return {it: imported_files(project, it.file) - {it.path} for it in self.outlines.values()}

    def is_imported(self, outline: Outline) -> bool:
        """Whether its functions may run though its main guard has not, as in a spawned process."""
        return (
            outline.path not in self.scripts
            or outline.file.mentions(*portability.SPAWNING_WORDS)
            or any(outline.path in it for it in self._imports.values())
        )

    @cached_property
    def names_other_gpus(self) -> bool:
        """Whether the code has the name or the number of a GPU other than the first."""
        outlines = self.outlines.values()
        moves = (it for each in outlines for it in each.calls if callee_name(it) == "cuda")
        numbers = (it for move in moves for it in move.args[:1] if isinstance(it, ast.Constant))
        texts = (text for it in outlines for text in it.file.whole.strings)
        return any(it.value for it in numbers) or any(
            it.startswith("cuda:") and it != "cuda:0" for it in texts
        )

    def classes_with(self, name: str) -> list[ast.ClassDef]:
        """The project's classes that have such a method of their own."""
        every = (it for classes in self.classes.values() for it in classes)
        return [cls for cls in every if any(getattr(it, "name", "") == name for it in cls.body)]

    def sightings(self, outline: Outline) -> Sightings:
        """Those of all programs, and of this file's own functions."""
        for path in (*self.scripts, outline.path):
            if path in self.outlines and path not in self._read:
                self._read.add(path)
                self._sightings.read(self.draft.project, self.outlines[path].file)
        return self._sightings

    def known(self, outline: Outline, call: ast.Call, part: ast.expr) -> list[Known]:
        """What a part of a call is, each time that the call is made."""
        sites = self.sightings(outline).of(call)
        return [site.view.values().get(part, UNKNOWN) for site in sites] or [UNKNOWN]

    def ancestry(self, cls: ast.ClassDef) -> list[ast.ClassDef]:
        """The class, and those of the project that it inherits from."""
        found = [cls]
        for each in found:
            bases = (it for base in each.bases for it in self.classes.get(last_name(base), ()))
            found += [it for it in bases if it not in found]
        return found

    def heirs(self, cls: ast.ClassDef) -> list[ast.ClassDef]:
        """The class, and those that inherit from it."""
        every = (it for classes in self.classes.values() for it in classes)
        return [it for it in every if cls in self.ancestry(it)]

    def family(self, cls: ast.ClassDef) -> list[ast.ClassDef]:
        return [*self.ancestry(cls), *self.heirs(cls)]

    @cached_property
    def classes(self) -> dict[str, list[ast.ClassDef]]:
        found: dict[str, list[ast.ClassDef]] = {}
        for outline in self.outlines.values():
            for node in outline.nodes:
                if isinstance(node, ast.ClassDef):
                    found.setdefault(node.name, []).append(node)
        return found
