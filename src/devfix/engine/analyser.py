"""From Python text to findings: the analysis, then the rules. Runs nothing and imports no torch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from devfix.analysis.devices.paths import same_file
from devfix.analysis.devices.signs import does_work, imports_a_gpu_package, is_program
from devfix.analysis.hover import Description, describe_at
from devfix.analysis.index.project import Project
from devfix.analysis.index.users import users
from devfix.analysis.intent import Program, ProjectIntent
from devfix.analysis.provisos import Provisos
from devfix.analysis.reader import read_file
from devfix.data.code import Code, Span
from devfix.data.facts import Saved
from devfix.data.findings import Finding
from devfix.data.grades import stands
from devfix.engine.surroundings import Surroundings
from devfix.rules import review

__all__ = ["Analyser", "Description", "Examined"]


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
    program: Program | None
    # It is a script or a notebook, and cannot run without a GPU until it is ported.
    is_gpu_only: bool
    # The calls and loops that a limit kept from being followed, with what to say of each.
    cut_short: Mapping[Span, str]


class Analyser:
    def __init__(self, load: Callable[[str], Code | None]) -> None:
        self._project = Project(load)
        # A loader's second reading, kept while neither it nor its savers change.
        self._paired: dict[str, tuple[Examined, list[Saved], Examined]] = {}

    def parse(self, code: Code) -> None:
        """Do now the parsing that `examine` would begin with."""
        self._project.adopt(code)

    def examine(self, code: Code, saves: Sequence[Saved] = ()) -> Examined:
        file = self._project.adopt(code)
        observed, facts, needs_gpu = read_file(self._project, file, saves)
        self._project.trim()
        program = None
        if is_program(file):
            on_cpu = frozenset(site.span for site in observed.uses.run_on_cpu.values())
            read = observed.checkpoints.read
            reloads = frozenset(read[node][0].site.span for node in observed.checkpoints.reloads)
            given_cpu = frozenset(observed.uses.given_cpu)
            program = Program(code.path, needs_gpu, on_cpu, given_cpu, reloads)
        return Examined(
            code.path,
            tuple(review(facts)),
            frozenset(observed.reading.imports - {code.path}),
            tuple(observed.checkpoints.saves),
            frozenset(observed.checkpoints.loads),
            observed.demands.sets_default,
            program,
            needs_gpu and does_work(file) and not imports_a_gpu_package(file),
            observed.reading.cut_short,
        )

    def bearing_on(self, paths: Sequence[str], others: Sequence[str]) -> Iterator[str]:
        """Those of the other files that can show something about these: callers, then savers."""
        related = list(paths)
        for path in users(self._project, paths, others):
            related.append(path)
            yield path
        for mine, theirs in (("load", "save"), ("save", "load")):
            if any(self._calls(path, f"torch.{mine}") for path in related):
                partners = []
                for path in others:
                    if self._calls(path, f"torch.{theirs}"):
                        partners.append(path)
                        yield path
                yield from users(self._project, partners, others)

    def _calls(self, path: str, function: str) -> bool:
        code = self._project.code(path)
        if code is None or not all(part in code.text for part in function.split(".")):
            return False
        file = self._project.file(path)
        return file is not None and file.calls(function)

    def conclude(
        self, examined: Iterable[Examined], surroundings: Surroundings
    ) -> dict[str, list[Finding]]:
        """Each file's findings, with saves paired with loads and with what its project shows."""
        by_root: dict[str, list[Examined]] = {}
        for file in sorted(examined, key=lambda file: file.path):
            by_root.setdefault(surroundings.root_of(file.path), []).append(file)
        found = {}
        for root, files in by_root.items():
            programs = [file.program for file in files if file.program]
            intent = ProjectIntent(self._project, root, partial(surroundings.files, root), programs)
            provisos = self.provisos(root, surroundings)
            for file, findings in self._with_checkpoints(files):
                judged = (each.resting_on(each.basis | intent.basis_for(each)) for each in findings)
                standing = (finding for finding in judged if stands(finding.basis))
                found[file.path] = [each.in_project(provisos.holds) for each in standing]
        return found

    def provisos(self, root: str, surroundings: Surroundings) -> Provisos:
        return Provisos(self._project, root, partial(surroundings.files, root))

    def _with_checkpoints(self, files: list[Examined]) -> Iterator[tuple[Examined, list[Finding]]]:
        saves = [saved for file in files for saved in file.saves]
        loads = {name for file in files for name in file.loads}
        # Whether a saver may change its format depends on who reads the file.
        read = {s.span for s in saves if None in loads or _is_loaded(s, loads)}
        with_default = {path for file in files if file.sets_default_device for path in file.imports}
        for file in files:
            paired = [s for s in saves if _is_loaded(s, file.loads)] if file.loads else []
            findings = (self._with_savers(file, paired) if paired else file).findings
            is_placed = file.path in with_default
            yield file, [f for f in findings if f.span not in read and not (is_placed and f.entry)]

    def _with_savers(self, file: Examined, saves: list[Saved]) -> Examined:
        known = self._paired.get(file.path)
        if known is None or known[0] is not file or known[1] != saves:
            indexed = self._project.file(file.path)
            again = self.examine(indexed.code, saves) if indexed else file
            known = self._paired[file.path] = (file, saves, again)
        return known[2]

    def forget(self, path: str) -> None:
        self._project.forget(path)

    def describe(self, code: Code, offset: int) -> Description | None:
        """Where the tensor or module at `offset` lives, and what put it there."""
        return describe_at(self._project, self._project.adopt(code), offset)


def _is_loaded(saved: Saved, names: Iterable[str | None]) -> bool:
    return saved.name is not None and any(same_file(saved.name, name) for name in names)
