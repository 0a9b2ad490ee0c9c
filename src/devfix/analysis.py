"""From Python text to findings: flow, then the rules. Runs nothing and imports no torch."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from devfix.code import Code
from devfix.facts import Saved
from devfix.findings import Finding
from devfix.flow.checkpoints import same_file
from devfix.flow.hover import Description, describe_at
from devfix.flow.sources import Project
from devfix.flow.survey import survey_file
from devfix.rules import review, without_repeats

__all__ = ["Analyser", "Description", "Examined"]

# Flow recurses through nested expressions and calls alike.
_RECURSION_LIMIT = 12_000


@dataclass(frozen=True)
class Examined:
    """What one file gives before it is compared with the others."""

    path: str
    findings: tuple[Finding, ...]
    # The project files that were read for it.
    imports: frozenset[str]
    saves: tuple[Saved, ...]
    # The names of the files that it loads; None is one of unknown name that may hold objects.
    loads: frozenset[str | None]
    sets_default_device: bool


class Analyser:
    def __init__(self, load: Callable[[str], Code | None]) -> None:
        self._project = Project(load)
        # A loader's second reading, kept while neither it nor its savers change.
        self._paired: dict[str, tuple[Examined, list[Saved], Examined]] = {}
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))

    def parse(self, code: Code) -> None:
        """Do now the parsing that `examine` would begin with."""
        self._project.adopt(code)

    def examine(self, code: Code, saves: Sequence[Saved] = ()) -> Examined:
        survey = survey_file(self._project, self._project.adopt(code), saves)
        self._project.trim()
        return Examined(
            code.path,
            tuple(review(survey.facts)),
            frozenset(survey.imports - {code.path}),
            tuple(survey.saves),
            frozenset(survey.loads),
            survey.sets_default,
        )

    def conclude(self, examined: Iterable[Examined]) -> list[Finding]:
        """Pair saves with loads, and give each bug once."""
        files = sorted(examined, key=lambda file: file.path)
        saves = [saved for file in files for saved in file.saves]
        loads = {name for file in files for name in file.loads}
        # Whether a saver may change its format depends on who reads the file.
        read = {s.span for s in saves if None in loads or _is_loaded(s, loads)}
        with_default = {path for file in files if file.sets_default_device for path in file.imports}
        findings: list[Finding] = []
        for file in files:
            paired = [s for s in saves if _is_loaded(s, file.loads)] if file.loads else []
            if paired:
                file = self._with_savers(file, paired)
            findings.extend(
                finding
                for finding in file.findings
                if finding.span not in read
                and not (file.path in with_default and finding.severity == "warning")
            )
        return without_repeats(findings)

    def _with_savers(self, file: Examined, saves: list[Saved]) -> Examined:
        known = self._paired.get(file.path)
        if known is None or known[0] is not file or known[1] != saves:
            source = self._project.source(file.path)
            again = self.examine(source.code, saves) if source else file
            known = self._paired[file.path] = (file, saves, again)
        return known[2]

    def forget(self, path: str) -> None:
        self._project.forget(path)

    def describe(self, code: Code, offset: int) -> Description | None:
        """Where the tensor or module at `offset` lives, and what put it there."""
        return describe_at(self._project, self._project.adopt(code), offset)


def _is_loaded(saved: Saved, names: Iterable[str | None]) -> bool:
    return saved.name is not None and any(same_file(saved.name, name) for name in names)
