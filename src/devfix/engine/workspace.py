"""The files being checked, and what is known of them. It may live as long as an editor does."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from typing import TYPE_CHECKING

from devfix.config import Settings
from devfix.data.code import Span
from devfix.data.findings import Finding
from devfix.engine.analyser import Analyser, Examined
from devfix.engine.examining import (
    Outcome,
    collecting_once,
    deep_recursion,
    examine,
    internal_error,
)
from devfix.engine.reports import FixReport, Location, Note, Problem, Report
from devfix.engine.store import Store
from devfix.engine.surroundings import Surroundings
from devfix.rules import without_repeats
from devfix.sources import Position, Source, SourceError
from devfix.sources.discovery import is_installed, walk
from devfix.suppression import Directive, directives, silences

if TYPE_CHECKING:
    from devfix.engine.analyser import Description

# Called with the name of a stage, how much of it is done, and its size.
Progress = Callable[[str, int, int], None]

# With less text than this for each, starting workers costs more than they save.
_CHARACTERS_PER_WORKER = 300_000
# Of the files that are read only as evidence. All of a large library may use the one that is named.
_CONTEXT_CHARACTERS = 500_000
_PARTLY_READ = "only the nearest files that use this one were read: check the folder to read all"


class Workspace:
    """Not for use from two threads at once."""

    def __init__(
        self,
        settings: Settings | None = None,
        jobs: int | None = 1,
        progress: Progress = lambda stage, done, total: None,
    ) -> None:
        """With `jobs=None`, the number of processes follows the cores and the amount of code."""
        self.settings = settings or Settings()
        self.progress = progress
        self.store = Store()
        # The files being checked, and for each whether a fix may change it.
        self.files: dict[str, bool] = {}
        self.surroundings = Surroundings(self.files, lambda *path: self.settings.excludes(*path))
        # Files that are not being checked, but that bear on those that are.
        self._context: set[str] = set()
        self._context_for: frozenset[str] = frozenset()
        # For each project in which there was too much of that, a file that is being checked.
        self._partly_read: list[str] = []
        self._jobs = jobs
        self._analyser = Analyser(self.store.load)
        self._aside: Analyser | None = None
        self._outcomes: dict[str, Outcome] = {}
        self._concluded: tuple[tuple[int, ...], list[Finding]] | None = None
        self._problems: list[Problem] = []
        self._directives: dict[str, tuple[Source, list[Directive]]] = {}

    def add(self, paths: Iterable[str | os.PathLike[str]]) -> None:
        """Check these files, and the files under these folders. Raises `SettingsError`."""
        roots = [os.path.abspath(path) for path in paths]
        given = tuple(os.path.join(os.path.realpath(root), "") for root in roots)
        names: dict[str, str] = {}
        for root in roots:
            for path in self._expand(root):
                real = os.path.realpath(path)
                # A file that is reached twice is checked once, under its own name if it can be.
                if real not in names or os.path.islink(names[real]):
                    names[real] = path
        for real, path in names.items():
            self.files[path] = os.path.join(real, "").startswith(given)

    def open(self, source: Source) -> None:
        """Check this text in place of what is on disk at its path."""
        self.files[source.path] = True
        known = self.store.originals.get(source.path)
        if known is None or known.texts != source.texts:
            self.store.originals[source.path] = source
            self._invalidate({source.path})

    def reload(self, path: str) -> None:
        """Read this file from the disk when it is next needed."""
        self.store.originals.pop(path, None)
        self._invalidate({path})

    def remove(self, path: str) -> None:
        """Stop checking this file."""
        self.files.pop(path, None)
        self.reload(path)

    def findings(self) -> list[Finding]:
        """The findings that the settings and the comments let through, in order."""
        return [finding for finding in self.all_findings() if self.wants(finding)]

    def in_project(self, finding: Finding, at_any_risk: bool = False) -> Finding:
        """A finding from a run, with the fix that suits the rest of its project."""
        root = self.surroundings.root_of(finding.span.path)
        with deep_recursion():
            return finding.in_project(
                self._analyser.provisos(root, self.surroundings).holds, at_any_risk
            )

    def hidden(self) -> int:
        """How many possible findings are left out for want of `--possible`."""
        return sum(self.allows(it) and not self.wants(it) for it in self.all_findings())

    def gpu_only_programs(self) -> list[str]:
        """Those of the examined scripts and notebooks that cannot run without a GPU."""
        examined = (self._outcomes[path].examined for path in self.files if path in self._outcomes)
        return sorted(it.path for it in examined if it and it.is_gpu_only)

    def all_findings(self) -> list[Finding]:
        """Suppressed ones included."""
        self._find_context()
        self.examine([*self.files, *sorted(self._context)])
        return self.known_findings()

    def unexamined(self) -> list[str]:
        return [path for path in self.files if path not in self._outcomes]

    def examine(self, paths: Iterable[str], aside: bool = False) -> None:
        """Analyse those of the files that have not been seen as they are now.

        Work done `aside` does not push the imports of the files being edited out of the cache.
        """
        analyser = self._analyser
        if aside:
            analyser = self._aside = self._aside or Analyser(self.store.load)
        new = [path for path in paths if path not in self._outcomes]
        self._outcomes.update(self._examine(analyser, new))
        if self._aside and not self.unexamined():
            self._aside = None

    def known_findings(self) -> list[Finding]:
        """As `all_findings`, from only the files that have been examined."""
        paths = sorted({*self.files, *self._context} & self._outcomes.keys())
        examined = [it for path in paths if (it := self._outcomes[path].examined) is not None]
        state = (*map(id, examined), len(self.files))
        if self._concluded is None or self._concluded[0] != state:
            self._concluded = state, self._conclude(examined)
        return list(self._concluded[1])

    def _conclude(self, examined: list[Examined]) -> list[Finding]:
        with deep_recursion(), collecting_once():
            try:
                by_file = self._analyser.conclude(examined, self.surroundings)
            except Exception:
                # Find the files that cause it, and spare the rest.
                for one in list(examined):
                    try:
                        self._analyser.conclude([one], self.surroundings)
                    except Exception as error:
                        problem = Problem(one.path, internal_error(error))
                        self._outcomes[one.path] = Outcome(None, (problem,))
                        examined.remove(one)
                by_file = self._analyser.conclude(examined, self.surroundings)
        found = [finding for findings in by_file.values() for finding in findings]
        own = {finding.span for path in self.files for finding in by_file.get(path, ())}
        return [it for it in without_repeats(found) if it.span in own or it.span.path in self.files]

    def wants(self, finding: Finding) -> bool:
        is_shown = finding.severity != "possible" or self.settings.shows_possible(finding.span.path)
        return is_shown and self.allows(finding)

    def allows(self, finding: Finding) -> bool:
        """Whether the settings and the comments let it through, whatever its grade."""
        path = finding.span.path
        if path not in self.files and (is_installed(path) or self.settings.excludes(path)):
            return False
        return not self.ignores(finding.rule, finding.span)

    def ignores(self, rule: str, span: Span) -> bool:
        """Whether a setting or a comment turns the rule off there."""
        if not self.settings.enables(rule, span.path):
            return True
        source = self.store.current(span.path)
        if self._directives.get(span.path, (None,))[0] is not source:
            self._directives[span.path] = source, directives(source)
        return silences(self._directives[span.path][1], rule, span)

    def problems(self) -> list[Problem]:
        outcomes = [self._outcomes[path] for path in self.files if path in self._outcomes]
        found = [problem for outcome in outcomes for problem in outcome.problems]
        unique = dict.fromkeys(self._problems + found + self.limits())
        return sorted(unique, key=lambda p: (p.path, p.cell or 0, p.line or 0))

    def limits(self) -> list[Problem]:
        """For each file, the first place in it that a limit kept the analysis from following."""
        examined = (self._outcomes[path].examined for path in self.files if path in self._outcomes)
        places = {span: why for it in examined if it for span, why in it.cut_short.items()}
        remarks = [Problem(path, _PARTLY_READ, fatal=False) for path in self._partly_read]
        for path, group in groupby(sorted(places), lambda span: span.path):
            first, *rest = group
            more = f", nor {len(rest)} more in this file" if rest else ""
            message = f"{places[first]}{more}: a bug may hide there"
            where = self.locate(first)
            remarks.append(Problem(path, message, where.cell, where.line, fatal=False))
        return remarks

    def complain(self, problem: Problem) -> None:
        self._problems.append(problem)

    def failed(self, path: str) -> bool:
        """Whether the file could not be read or parsed when findings were last asked for."""
        return path in self._outcomes and self._outcomes[path].examined is None

    def describe(self, path: str, position: Position) -> Description | None:
        """What is known of the value there. Raises `SyntaxError`."""
        source = self.store.current(path)
        offset = source.offset(position)
        with deep_recursion():
            return None if offset is None else self._analyser.describe(source.code(), offset)

    def locate(self, span: Span) -> Location:
        """Where a span of the text as it was read lies."""
        source = self.store.original(span.path)
        start, end = source.locate(span.start), source.locate(span.end)
        if end.cell != start.cell:
            end = start
        return Location(span.path, start.cell, start.line, start.column, end.line, end.column)

    def report(self, finding: Finding) -> Report:
        location = self.locate(finding.span)
        return Report(
            finding.rule,
            finding.severity,
            finding.message,
            location,
            self.store.original(location.path).line(location.cell, location.line),
            finding.label,
            tuple(Note(self.locate(other.span), other.message) for other in finding.related),
            finding.advice,
            FixReport.of(finding.fix) if finding.fix else None,
            guesses=tuple(sorted(guess.id for guess in finding.basis)),
            within=finding.within,
        )

    def draft(self, drafts: Mapping[str, Source]) -> None:
        """Analyse these in place of the originals, and drop every other draft."""
        old, self.store.drafts = self.store.drafts, dict(drafts)
        self._invalidate({p for p in {*old, *drafts} if old.get(p) is not drafts.get(p)})

    @contextmanager
    def drafting(self) -> Iterator[None]:
        """Drop the drafts at the end, and keep what was known of the originals at the start."""
        outcomes = dict(self._outcomes)
        try:
            yield
        finally:
            self.draft({})
            self._outcomes.update(outcomes)

    def _find_context(self) -> None:
        if self._context_for == self.files.keys():
            return
        self._context_for, self._context = frozenset(self.files), set()
        self._partly_read = []
        by_root: dict[str, list[str]] = {}
        for path in self.files:
            by_root.setdefault(self.surroundings.root_of(path), []).append(path)
        for root, paths in by_root.items():
            if others := self.surroundings.unchecked(root):
                with deep_recursion():
                    self._take_context(paths, self._analyser.bearing_on(paths, others))

    def _take_context(self, paths: list[str], related: Iterable[str]) -> None:
        room = _CONTEXT_CHARACTERS
        for path in related:
            if room < 0:
                self._partly_read.append(min(paths))
                return
            if path not in self._context:
                self._context.add(path)
                room -= len(self.store.current(path).python)

    def _expand(self, root: str) -> Iterable[str]:
        def unreadable(folder: str, error: OSError) -> None:
            self.complain(Problem(folder, f"cannot read: {error.strerror}"))

        if os.path.isdir(root):
            self.settings.exclude_under(root)
            self.surroundings.name(root)
            return walk(root, self.settings.excludes, unreadable)
        self.settings.exclude_under(os.path.dirname(root))
        return [] if self.settings.excludes(root) else [root]

    def _invalidate(self, paths: set[str]) -> None:
        self._concluded = None if paths else self._concluded
        for path in paths:
            self._analyser.forget(path)
            if self._aside:
                self._aside.forget(path)
        self._outcomes = {
            path: outcome
            for path, outcome in self._outcomes.items()
            if path not in paths
            and (outcome.examined is None or paths.isdisjoint(outcome.examined.imports))
        }

    def _examine(self, analyser: Analyser, paths: list[str]) -> Iterator[tuple[str, Outcome]]:
        readable, size = [], 0
        for path in paths:
            try:
                size += self.store.size(path)
                readable.append(path)
            except SourceError as error:
                yield path, Outcome(None, (Problem(path, str(error)),))
        jobs = min(self._jobs or min(_cores(), size // _CHARACTERS_PER_WORKER), len(readable))
        outcomes: Iterable[tuple[str, Outcome]]
        if jobs > 1:
            from devfix.engine.workers import examine_all

            outcomes = examine_all(self.store, readable, jobs)
        else:
            outcomes = ((p, examine(analyser, self.store.current(p))) for p in readable)
        for done, outcome in enumerate(outcomes, 1):
            self.progress("Checking", done, len(readable))
            yield outcome


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
